"""The console's local user accounts."""

import fcntl
import hashlib
import hmac
import os
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.record import Record
from gbm_cds.domain.roles import UserRole
from gbm_cds.filesystem.atomic import write_atomically

USERS_FILE = "users.json"
NAME = re.compile(r"\w[\w.@-]{0,63}")
FULL_NAME = re.compile(r"[^\x00-\x1f\\^=]{1,64}")  # one component group of a DICOM person name
MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 12, 256
SCRYPT_COST = (2**14, 8, 5)  # N, r and p: 16 MB, five times over


class UserAccount(Record):
    role: UserRole
    cost: tuple[int, int, int]
    salt: str
    digest: str
    full_name: str = ""  # family^given


_FILE = TypeAdapter(dict[str, UserAccount])


@dataclass(frozen=True)
class UserFile:
    """The file is read each time, so that a change needs no restart."""

    site_root: Path

    def read_accounts(self) -> dict[str, UserAccount]:
        try:
            return _FILE.validate_json((self.site_root / USERS_FILE).read_bytes())
        except FileNotFoundError:
            return {}
        except ValidationError as error:
            raise InvalidInputError(
                f"The site's {USERS_FILE} is damaged; restore it, or delete it and add users."
            ) from error

    def verify_password(self, name: str, password: str) -> UserAccount | None:
        """An unknown name takes as long as a wrong password."""
        user = self.read_accounts().get(name)
        digest = _hash_password(password, user.salt, user.cost) if user else _hash_password(password, "", SCRYPT_COST)
        return user if user and hmac.compare_digest(digest, user.digest) else None

    def add_user(self, name: str, role: UserRole | None, password: str, full_name: str | None = None) -> UserRole:
        """Add or update the user `name`, and return the role. A `role` or `full_name` of None stays as it was."""
        if not NAME.fullmatch(name):
            raise InvalidInputError("A user's name is up to 64 letters, digits and the signs . _ @ -, without spaces.")
        if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
            raise InvalidInputError(f"A password needs {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters.")
        if full_name and not FULL_NAME.fullmatch(full_name):
            raise InvalidInputError(f"--full-name is {full_name!r}; write up to 64 characters as 'Family, Given'.")
        salt = secrets.token_hex(16)
        digest = _hash_password(password, salt, SCRYPT_COST)
        with self._edit_accounts() as users:
            existing = users.get(name)
            if full_name is None:
                person_name = existing.full_name if existing else ""
            else:
                person_name = "^".join(part.strip() for part in full_name.split(",", 1))
            role = role or (existing.role if existing else "viewer")
            users[name] = UserAccount(role=role, cost=SCRYPT_COST, salt=salt, digest=digest, full_name=person_name)
        return role

    def remove_user(self, name: str) -> None:
        with self._edit_accounts() as users:
            if not users.pop(name, None):
                raise InvalidInputError(f"There is no user named {name!r}; see `gbm-cds users list`.")

    @contextmanager
    def _edit_accounts(self) -> Iterator[dict[str, UserAccount]]:
        directory_descriptor = os.open(self.site_root, os.O_RDONLY)
        try:
            fcntl.flock(directory_descriptor, fcntl.LOCK_EX)
            yield (users := self.read_accounts())
            with write_atomically(self.site_root / USERS_FILE) as staging_path:
                staging_path.touch(mode=0o600)
                staging_path.write_bytes(_FILE.dump_json(users, indent=2))
        finally:
            os.close(directory_descriptor)


def _hash_password(password: str, salt: str, cost: tuple[int, int, int]) -> str:
    # A terminal and a browser may spell one accented letter in two ways.
    secret = unicodedata.normalize("NFKC", password).encode(errors="replace")
    n, r, p = cost
    return hashlib.scrypt(secret, salt=salt.encode(), n=n, r=r, p=p).hex()
