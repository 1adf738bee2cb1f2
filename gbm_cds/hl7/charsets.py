"""The character sets of MSH-18 (HL7 table 0211)."""

import codecs
from collections.abc import Sequence

from gbm_cds.domain.errors import InvalidInputError

CODECS = {f"8859/{part}": f"iso8859-{part}" for part in (2, 3, 4, 5, 6, 7, 8, 9, 15)} | {
    "8859/1": "cp1252",  # its superset, which is what Windows senders mean
    "UNICODE UTF-8": "utf-8",
    "UNICODE": "utf-8",
    "UTF-8": "utf-8",
    "ISO IR87": "iso2022_jp_ext",
    "ISO IR159": "iso2022_jp_ext",
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc_kr",
    "BIG-5": "big5",
}
_ASCII_SAMPLE = rb"MSH|^~\&|+-\x41"


def find_codec(name: str) -> str | None:
    """Return the codec for `name`, from table 0211 or IANA's registry, if it writes ASCII as ASCII."""
    try:
        codec = CODECS.get(name.upper()) or codecs.lookup(name).name
        is_ascii_compatible = _ASCII_SAMPLE.decode(codec) == _ASCII_SAMPLE.decode("ascii")
    except LookupError, ValueError:
        return None
    return (CODECS["8859/1"] if codec == "iso8859-1" else codec) if is_ascii_compatible else None


def decode_message(raw: bytes, declared: Sequence[str], default_codec: str) -> tuple[str, str]:
    """Return the text of `raw` and its codec: the last that `declared` (MSH-18) names, or else `default_codec`."""
    names = [name for name in declared if name.upper() not in ("", "ASCII", "US-ASCII", "ISO IR6")]
    codec = find_codec(names[-1]) if names else default_codec
    if not codec and not raw.isascii():
        raise InvalidInputError("MSH-18 names a character set that is not supported.")
    codec = codec or "ascii"
    try:
        return raw.decode(codec), codec
    except UnicodeDecodeError as error:
        remedy = "correct MSH-18" if names else "name its character set in MSH-18, or as `encoding` in rules/hl7.toml"
        raise InvalidInputError(f"Byte {error.start} of the message is not valid {codec}; {remedy}.") from error
