"""The roles of the console's users. Each role may do all that the roles before it may."""

from typing import Literal, get_args

UserRole = Literal["viewer", "reviewer", "administrator"]
ROLES: tuple[UserRole, ...] = get_args(UserRole)
