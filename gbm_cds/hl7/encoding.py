"""HL7 v2's delimiters and escapes (chapter 2, "Use of escape sequences in text fields")."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

Component = str | tuple[str, ...]  # text, or its subcomponents
FieldValue = str | Sequence[Component]  # text, or its components


class Delimiters(NamedTuple):
    field: str = "|"
    component: str = "^"
    repetition: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"

    def unescape_text(self, text: str, encoding: str) -> str:
        if self.escape not in text:
            return text
        literal = dict(zip("FSRET", self, strict=True))

        def decode_escape(match: re.Match[str]) -> str:
            code = match[1]
            if code[0] == "X":
                return bytes.fromhex(code[1:]).decode(encoding, "replace")
            if code[0] == ".":
                return "\n" if code[1:3] in ("br", "sp", "ce") else " "
            return literal.get(code, "")

        escape_pattern = re.escape(self.escape)
        return re.sub(
            rf"{escape_pattern}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+|\.[a-z]{{2}} ?[-+]?\d*){escape_pattern}",
            decode_escape,
            text,
        )


# Control characters go as hexadecimal: raw, they would end the segment or the MLLP frame.
_ESCAPES = {code: f"\\X{code:02X}\\" for code in range(32)} | {
    ord(delimiter): f"\\{letter}\\" for letter, delimiter in zip("FSRET", Delimiters(), strict=True)
}


def format_segment(name: str, fields: Mapping[int, FieldValue]) -> str:
    """A segment in the standard delimiters, with its terminator, from unescaped fields by their numbers."""
    prefix, first_number = ("MSH|^~\\&", 3) if name == "MSH" else (name, 1)
    formatted_fields = (_format_field(fields.get(number, "")) for number in range(first_number, max(fields) + 1))
    return "|".join((prefix, *formatted_fields)).rstrip("|") + "\r"


def _format_field(field: FieldValue) -> str:
    components = [field] if isinstance(field, str) else field
    return "^".join(map(_format_component, components)).rstrip("^")


def _format_component(component: Component) -> str:
    subcomponents = [component] if isinstance(component, str) else component
    return "&".join(subcomponent.translate(_ESCAPES) for subcomponent in subcomponents).rstrip("&")


def format_timestamp(date_time: datetime) -> str:
    return date_time.strftime("%Y%m%d%H%M%S%z")
