from enum import StrEnum
from typing import Annotated

import typer

from gbm_cds.cli.options import SiteArgument

command = typer.Typer(help="Add, remove and list the console's users.", rich_markup_mode=None, no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME", help="What the user signs in as.")]


class RoleChoice(StrEnum):
    viewer = "viewer"
    reviewer = "reviewer"
    administrator = "administrator"


@command.command()
def add(
    site: SiteArgument,
    name: Name,
    role: Annotated[RoleChoice | None, typer.Option(help="By default the user's present role, or viewer.")] = None,
    full_name: Annotated[str | None, typer.Option(help="'Family, Given', for the reports that they accept.")] = None,
) -> None:
    """Add a user, or give one a new password. The password is asked for, or read from standard input."""
    import sys

    from gbm_cds.cli.store_access import record_audit_event
    from gbm_cds.config.site import Site
    from gbm_cds.web.users import UserFile

    Site.open_existing(site)
    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    assigned_role = UserFile(site).add_user(name, role.value if role else None, password, full_name)
    record_audit_event(site, f"Set the password of {name}, with the role {assigned_role}.")


@command.command()
def remove(site: SiteArgument, name: Name) -> None:
    """Remove a user, who is signed out at once."""
    from gbm_cds.cli.store_access import record_audit_event
    from gbm_cds.config.site import Site
    from gbm_cds.web.users import UserFile

    Site.open_existing(site)
    users = UserFile(site)
    users.remove_user(name)
    record_audit_event(site, f"Removed the user {name}.")
    if not users.read_accounts():
        print("No user is left, so without [ldap] a console on loopback is open to anyone on this machine.")


@command.command("list")
def list_users(site: SiteArgument) -> None:
    """Print each user and role."""
    from gbm_cds.config.site import Site
    from gbm_cds.web.users import UserFile

    Site.open_existing(site)
    print(
        "\n".join(f"{user.role:<14} {name}" for name, user in sorted(UserFile(site).read_accounts().items()))
        or "No users."
    )
