"""Sign-in and sessions. A restart of the daemon ends every session."""

import secrets
import threading
import time
from dataclasses import dataclass

from fastapi import HTTPException

from gbm_cds.domain.person_names import normalise_name
from gbm_cds.domain.roles import ROLES, UserRole
from gbm_cds.store.events import EventRepository
from gbm_cds.web.directory_login import DirectoryUnavailableError, LdapDirectory
from gbm_cds.web.users import UserAccount, UserFile

COOKIE = "gbm_cds_session"
SESSION_SECONDS = 8 * 3600
MAX_FAILURES, LOCKED_SECONDS = 5, 300
WRONG_CREDENTIALS_MESSAGE = "The name or the password is wrong."
# An unknown name may be a password typed into the wrong field, so it is not recorded.
UNKNOWN_NAME = "unknown name"


def format_actor(name: str) -> str:
    return f"{name} (console)"


@dataclass(frozen=True)
class AuthenticatedUser:
    name: str
    role: UserRole
    full_name: str = ""  # family^given
    signed_in: bool = True

    @property
    def actor(self) -> str:
        return format_actor(self.name)

    def has_role(self, role: UserRole) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


LOCAL_USER = AuthenticatedUser("local visitor", "administrator", signed_in=False)


@dataclass(frozen=True)
class _Session:
    user: AuthenticatedUser
    account: UserAccount | None  # None for a user of the directory
    ends_at: float


class SignInError(HTTPException):
    def __init__(self, status: int, message: str, name: str, cause: str) -> None:
        super().__init__(status, message)
        self.name, self.cause = name, cause


class SessionManager:
    def __init__(
        self, users: UserFile, directory: LdapDirectory | None, events: EventRepository, on_loopback: bool
    ) -> None:
        self._users, self._directory, self._events, self._on_loopback = users, directory, events, on_loopback
        self._sessions: dict[str, _Session] = {}
        self._attempts: list[tuple[float, tuple[str, str]]] = []
        self._state_lock = threading.Lock()
        # One password at a time bounds the memory that scrypt takes, and the rate of guessing.
        self._hashing_lock = threading.Lock()

    def has_users(self) -> bool:
        return bool(self._users.read_accounts() or self._directory)

    def needs_login(self) -> bool:
        return self.has_users() or not self._on_loopback

    def get_user(self, token: str) -> AuthenticatedUser | None:
        """Return the user of the session `token`. It ends when the local account is removed or changed."""
        session = self._sessions.get(token)
        if session and time.time() < session.ends_at:
            return session.user if self._users.read_accounts().get(session.user.name) == session.account else None
        return None

    def sign_in(self, name: str, password: str, address: str) -> str:
        """Return the new session's token. The attempt is audited, whether or not it succeeds."""
        client = (normalise_name(name), address)  # a directory matches a name in any case
        self._count_attempt(client)
        try:
            user, account = self._authenticate_user(name, password)
        except SignInError as error:
            self._events.add_event(None, f"Failed to sign in from {address}: {error.cause}.", format_actor(error.name))
            raise
        self._events.add_event(None, "Signed in.", user.actor)
        token, now = secrets.token_urlsafe(32), time.time()
        with self._state_lock:
            self._attempts = [attempt for attempt in self._attempts if attempt[1] != client]
            self._sessions = {key: session for key, session in self._sessions.items() if session.ends_at > now}
            self._sessions[token] = _Session(user, account, now + SESSION_SECONDS)
        return token

    def sign_out(self, token: str) -> None:
        with self._state_lock:
            self._sessions.pop(token, None)

    def _count_attempt(self, client: tuple[str, str]) -> None:
        """Count the attempt before the password is checked, so that concurrent requests cannot exceed the limit."""
        with self._state_lock:
            now = time.time()
            self._attempts = [attempt for attempt in self._attempts if attempt[0] > now - LOCKED_SECONDS]
            if sum(attempt[1] == client for attempt in self._attempts) >= MAX_FAILURES:
                raise HTTPException(429, f"Too many wrong passwords; try again in {LOCKED_SECONDS // 60} minutes.")
            self._attempts.append((now, client))

    def _authenticate_user(self, name: str, password: str) -> tuple[AuthenticatedUser, UserAccount | None]:
        """A local account takes precedence, so that it works while the directory is down."""
        with self._hashing_lock:
            account = self._users.verify_password(name, password)
        if account:
            return AuthenticatedUser(name, account.role, account.full_name), account
        local_names = self._users.read_accounts().keys()
        if name in local_names:
            raise SignInError(401, WRONG_CREDENTIALS_MESSAGE, name, "wrong password")
        try:
            entry = self._directory.authenticate_user(name, password) if self._directory else None
        except DirectoryUnavailableError as error:
            message = "The hospital's directory can't be used just now; the daemon's log says why."
            raise SignInError(503, message, UNKNOWN_NAME, "the directory is unavailable") from error
        if not entry or entry.name in local_names:
            raise SignInError(401, WRONG_CREDENTIALS_MESSAGE, UNKNOWN_NAME, "no such user")
        if not entry.is_verified:
            raise SignInError(401, WRONG_CREDENTIALS_MESSAGE, entry.name, "wrong password")
        if not entry.role:
            message = "Your account is in no group that may use the console; ask its administrator."
            raise SignInError(403, message, entry.name, "in no group that has a role")
        return AuthenticatedUser(entry.name, entry.role, entry.full_name), None
