"""Bytes to segments. A field is split and unescaped only when asked for, since most of a feed is never read."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.charsets import decode_message
from gbm_cds.hl7.encoding import Delimiters
from gbm_cds.hl7.wire_rules import WireRules

_BATCH_SEGMENTS = ("FHS", "BHS", "BTS", "FTS")
_BEFORE_HEADER = re.compile(rb"\s*(?:[FB]HS[^\r\n]*\s+)*")
_LINE = re.compile(rb"[^\r\n]*")
_SEGMENT_NAME = re.compile(r"[A-Z][A-Z0-9]{2}")
_DELIMITERS = re.compile(r"MSH([^\w\s])([^\w\s]{4,5}?)\1")


@dataclass(frozen=True, slots=True)
class Hl7Segment:
    """Fields and components count from 1, as the standard does. What is absent, or the null `""`, is empty."""

    line: str = ""
    delimiters: Delimiters = Delimiters()  # noqa: RUF009
    encoding: str = "latin-1"

    @property
    def name(self) -> str:
        return self.line[:3]

    def get_text(self, field: int, component: int = 1) -> str:
        parts = self.get_components(field)
        return parts[component - 1] if component <= len(parts) else ""

    def get_components(self, field: int) -> tuple[str, ...]:
        return next(iter(self.get_repetitions(field)), ())

    def get_repetitions(self, field: int) -> list[tuple[str, ...]]:
        """Each component is given by the first of its subcomponents that holds anything."""
        return [
            tuple(self._get_first_subcomponent(part) for part in repetition.split(self.delimiters.component))
            for repetition in self._get_raw_field(field).split(self.delimiters.repetition)
            if repetition
        ]

    def get_nested_components(self, field: int, repetition: int) -> tuple[str | tuple[str, ...], ...]:
        """Return one repetition, counted from 0, with a tuple for each component that has subcomponents."""
        repetitions = list(filter(None, self._get_raw_field(field).split(self.delimiters.repetition)))
        components = (
            tuple(self._unescape_text(part).strip() for part in component.split(self.delimiters.subcomponent))
            for component in repetitions[repetition].split(self.delimiters.component)
        )
        return tuple(parts if len(parts) > 1 else parts[0] for parts in components)

    def is_null(self, field: int) -> bool:
        """Return whether the field holds `""`, which tells the receiver to delete the value that it has."""
        return self._get_raw_field(field) == '""'

    def get_free_text(self, field: int) -> str:
        """The field as free text, one repetition a line. Senders often leave `^` and `&` in it unescaped."""
        return self._unescape_text(self._get_raw_field(field).replace(self.delimiters.repetition, "\n"))

    def _get_raw_field(self, field: int) -> str:
        index = field - 1 if self.name == "MSH" else field
        fields = self.line.split(self.delimiters.field, index + 1)
        return fields[index] if index < len(fields) else ""

    def _get_first_subcomponent(self, component: str) -> str:
        return self._unescape_text(next(filter(None, component.split(self.delimiters.subcomponent)), "")).strip()

    def _unescape_text(self, text: str) -> str:
        return "" if text == '""' else self.delimiters.unescape_text(text, self.encoding)


@dataclass(frozen=True)
class Hl7Message:
    segments: tuple[Hl7Segment, ...]

    @property
    def header(self) -> Hl7Segment:
        return self.segments[0]

    @property
    def type(self) -> str:
        return self.header.get_text(9)

    @property
    def event(self) -> str:
        return self.header.get_text(9, 2) or find_segment(self.segments, "EVN").get_text(1)

    @property
    def origin(self) -> str:
        return "@".join(filter(None, (self.header.get_text(3), self.header.get_text(4))))


def find_segment(segments: Iterable[Hl7Segment], name: str) -> Hl7Segment:
    return next((segment for segment in segments if segment.name == name), Hl7Segment())


def group_segments(segments: Iterable[Hl7Segment], first_segment_name: str) -> Iterator[list[Hl7Segment]]:
    """Each segment named `first_segment_name`, with those that follow it up to the next."""
    group: list[Hl7Segment] = []
    for segment in segments:
        if segment.name == first_segment_name and group:
            yield group
            group = []
        if segment.name == first_segment_name or group:
            group.append(segment)
    if group:
        yield group


def read_header_leniently(raw: bytes) -> Hl7Segment:
    """MSH as far as it can be made out, byte for byte: enough to choose a character set, or to answer a bad message."""
    line = _LINE.findall(_strip_batch_header(raw)[:4096])[0].decode("latin-1")
    if not line.startswith("MSH") or len(line) < 8:
        return Hl7Segment()
    return Hl7Segment(line, Delimiters(*line[3:8]) if len(set(line[3:8])) == 5 else Delimiters(line[3]))


def parse_message(raw: bytes, rules: WireRules) -> Hl7Message:
    header = read_header_leniently(raw)
    if not header.line:
        raise InvalidInputError("The message does not start with an MSH segment.")
    declared = _DELIMITERS.match(header.line)
    if not declared or len(set(declared[1] + declared[2])) != 1 + len(declared[2]):
        raise InvalidInputError("MSH-2 does not hold four different encoding characters.")
    if not header.get_text(9):
        raise InvalidInputError("MSH-9 names no message type.")
    if not re.match(r"2\.\d", header.get_text(12)):
        raise InvalidInputError("MSH-12 names no version of HL7 v2.")
    default_codec = rules.get_default_encoding(header.get_text(3), header.get_text(4))
    text, encoding = decode_message(
        _strip_batch_header(raw), [names[0] for names in header.get_repetitions(18)], default_codec
    )
    lines = _split_segments(text, header.delimiters.field)
    return Hl7Message(tuple(Hl7Segment(line, header.delimiters, encoding) for line in lines))


def _strip_batch_header(raw: bytes) -> bytes:
    return _BEFORE_HEADER.sub(b"", raw.removeprefix(BOM_UTF8), count=1)


def _split_segments(text: str, separator: str) -> list[str]:
    # A line feed that no segment follows is a line break that the sender left unescaped in a text.
    ends = rf"\r|\n(?=[A-Z][A-Z0-9]{{2}}(?:{re.escape(separator)}|$))"
    lines: list[list[str]] = []
    for piece in re.split(ends, text):
        line = piece.lstrip().rstrip("\n")
        if not line or line[:3] in _BATCH_SEGMENTS:
            continue
        if not _SEGMENT_NAME.match(line) or line[3:4] not in (separator, ""):
            raise InvalidInputError(f"Segment {len(lines) + 1} has no name; a line break in a text may be unescaped.")
        if line.startswith("MSH") and lines:
            raise InvalidInputError("There is a second MSH segment; send one message at a time.")
        if line.startswith("ADD"):
            lines[-1].append(line[4:])
        else:
            lines.append([line])
    return ["".join(pieces) for pieces in lines]
