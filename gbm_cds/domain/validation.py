"""Words a pydantic validation error for the user."""

from pydantic import ValidationError
from pydantic_core import ErrorDetails


def describe_validation_error(error: ValidationError) -> str:
    return describe_error_details(error.errors()[0], "the file")


def describe_error_details(details: ErrorDetails, root_name: str) -> str:
    """`root_name` stands for the key if the whole input is invalid."""
    key = ".".join(map(str, details["loc"])) or root_name
    if details["type"] == "extra_forbidden":
        nesting_hint = ", and that it stands above the first [table] or in the right one" * (len(details["loc"]) > 1)
        return f"`{key}` is not a known key; check its spelling{nesting_hint}."
    message = details["msg"].removeprefix("Value error, ").rstrip(".")
    return f"`{key}` is wrong: {message[0].lower()}{message[1:]}."
