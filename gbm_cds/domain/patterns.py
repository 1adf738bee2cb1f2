"""Regular expressions in rule files, which ignore letter case."""

import re
from typing import Annotated

from pydantic import BeforeValidator


def _compile_pattern(pattern: object) -> object:
    """A list stands for any of its entries, and an empty one matches nothing."""
    if isinstance(pattern, list):
        pattern = "|".join(f"(?:{part})" for part in pattern) or "(?!)"
    try:
        return re.compile(pattern, re.IGNORECASE) if isinstance(pattern, str) else pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error.msg}") from error


Pattern = Annotated[re.Pattern[str], BeforeValidator(_compile_pattern)]
