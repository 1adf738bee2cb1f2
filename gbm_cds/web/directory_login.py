"""Sign-in against LDAP or Active Directory: find the user's entry, bind as it, and map its groups to a role."""

import logging
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gbm_cds.config.ldap import LdapSettings
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.roles import ROLES, UserRole

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
ACTIVE_DIRECTORY_NESTED_MEMBER = "member:1.2.840.113556.1.4.1941:"  # LDAP_MATCHING_RULE_IN_CHAIN


class DirectoryUnavailableError(Exception):
    """The directory could not verify any password."""


@dataclass(frozen=True)
class DirectoryUser:
    name: str  # as the directory spells it
    full_name: str  # family^given
    role: UserRole | None  # None if the user is in none of the mapped groups
    is_verified: bool  # the password was right


class LdapDirectory:
    def __init__(self, settings: LdapSettings, site_root: Path) -> None:
        try:
            import ldap
            import ldap.filter
        except ImportError as error:
            raise InvalidInputError("The [ldap] settings need gbm-cds installed with its `ldap` extra.") from error
        self._settings, self._ldap = settings, ldap
        self._authority = (
            site_root / settings.authority if settings.authority else ssl.get_default_verify_paths().cafile
        )

    def authenticate_user(self, name: str, password: str) -> DirectoryUser | None:
        """Return None if the directory has no entry for `name`, or several."""
        # A bind with an empty password is an anonymous bind, which succeeds (RFC 4513, 5.1.2).
        if not (name and password) or "\0" in name + password:
            return None
        ldap, connection = self._ldap, None
        try:
            connection = self._open_connection()
            if not (entry := self._find_entry(connection, name)):
                return None
            distinguished_name, attributes = entry
            role = self._find_role(connection, distinguished_name)
            try:
                connection.simple_bind_s(distinguished_name, password)
                is_verified = True
            except ldap.INVALID_CREDENTIALS:
                is_verified = False
        except (ldap.LDAPError, ValueError) as error:  # ValueError: `ldap.authority` cannot be loaded
            log.error("The LDAP server can't be used: %s.", type(error).__name__)  # its text may hold the user's name
            raise DirectoryUnavailableError from error
        finally:
            if connection:
                with suppress(ldap.LDAPError):
                    connection.unbind_s()
        values = {attribute.lower(): encoded[0].decode() for attribute, encoded in attributes.items()}
        full_name = f"{values.get('sn', '')}^{values.get('givenname', '')}".rstrip("^")
        return DirectoryUser(values.get(self._settings.login_attribute.lower(), name), full_name, role, is_verified)

    def _open_connection(self) -> Any:
        ldap, settings = self._ldap, self._settings
        connection = ldap.initialize(settings.url)
        connection.timeout = TIMEOUT_SECONDS
        connection.set_option(ldap.OPT_NETWORK_TIMEOUT, TIMEOUT_SECONDS)
        connection.set_option(ldap.OPT_TIMEOUT, TIMEOUT_SECONDS)
        connection.set_option(ldap.OPT_REFERRALS, 0)
        connection.set_option(ldap.OPT_X_TLS_REQUIRE_CERT, ldap.OPT_X_TLS_DEMAND)
        if self._authority:
            connection.set_option(ldap.OPT_X_TLS_CACERTFILE, str(self._authority))
        connection.set_option(ldap.OPT_X_TLS_NEWCTX, 0)  # applies the TLS options, so it must be the last of them
        if settings.url.startswith("ldap://"):
            connection.start_tls_s()
        connection.simple_bind_s(settings.bind_dn, settings.bind_password.get_secret_value())
        return connection

    def _find_entry(self, connection: Any, name: str) -> tuple[str, dict[str, list[bytes]]] | None:
        attribute = self._settings.login_attribute
        query = f"({attribute}={self._ldap.filter.escape_filter_chars(name)})"
        results = connection.search_s(
            self._settings.user_base, self._ldap.SCOPE_SUBTREE, query, [attribute, "sn", "givenName"]
        )
        entries = [entry for entry in results if entry[0]]  # Active Directory adds referrals, which have no name
        return entries[0] if len(entries) == 1 else None

    def _find_role(self, connection: Any, distinguished_name: str) -> UserRole | None:
        """Return the highest role that one of the user's groups has."""
        attributes = [ACTIVE_DIRECTORY_NESTED_MEMBER] if self._settings.active_directory else ["member", "uniqueMember"]
        member = self._ldap.filter.escape_filter_chars(distinguished_name)
        query = f"(|{''.join(f'({attribute}={member})' for attribute in attributes)})"
        for role in reversed(ROLES):
            for group in self._settings.groups.get(role, ()):
                try:
                    if connection.search_s(group, self._ldap.SCOPE_BASE, query, ["1.1"]):
                        return role
                except self._ldap.NO_SUCH_OBJECT:
                    log.warning("ldap.groups.%s names the group %r, which does not exist.", role, group)
        return None
