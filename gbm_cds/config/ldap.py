"""The `[ldap]` table of the settings."""

from pathlib import Path

from pydantic import Field, SecretStr

from gbm_cds.domain.record import Record
from gbm_cds.domain.roles import UserRole


class LdapSettings(Record):
    url: str = Field(pattern=r"^ldaps?://[^\s,/]+/?$")  # ldap:// uses StartTLS
    authority: Path | None = None  # relative to the site directory
    bind_dn: str = ""
    bind_password: SecretStr = SecretStr("")
    user_base: str
    active_directory: bool = False
    name_attribute: str = Field("", pattern=r"^[A-Za-z0-9-]*$")
    groups: dict[UserRole, tuple[str, ...]] = Field(min_length=1)

    @property
    def login_attribute(self) -> str:
        return self.name_attribute or ("sAMAccountName" if self.active_directory else "uid")
