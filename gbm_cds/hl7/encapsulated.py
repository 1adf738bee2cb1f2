"""The text of a document in an OBX of type ED (encapsulated data): plain text, RTF, HTML or PDF."""

import base64
import io
import logging
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.message import Hl7Segment

MAX_PDF_PAGE_COUNT = 50
MAX_MARKUP_BYTES = 4 * 2**20  # of an RTF or HTML document, or of a PDF's page descriptions once inflated
_PDF_SIGNATURE = b"%PDF-"
_BASE64_PDF_SIGNATURE = "JVBER"
_PLAIN_TEXT_TYPES = {"", "text", "tx", "ft", "txt", "plain"}

# pypdf's warnings quote the document, and logs hold no report text.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def is_encapsulated(segment: Hl7Segment) -> bool:
    return segment.name == "OBX" and segment.get_text(2).upper() == "ED"


def group_document_pieces(segments: Iterable[Hl7Segment]) -> list[list[Hl7Segment]]:
    """Return each segment in a list of its own, except that the pieces of one PDF share a list."""
    groups: list[list[Hl7Segment]] = []
    open_document = None
    for segment in segments:
        if not is_encapsulated(segment):
            groups.append([segment])
            open_document = None
            continue
        *types, data = _split_field(segment)
        document, starts_pdf = (segment.get_text(3), *types), data.startswith(_BASE64_PDF_SIGNATURE)
        if document == open_document and not starts_pdf:
            groups[-1].append(segment)
        else:
            groups.append([segment])
            open_document = document if starts_pdf else None
    return groups


def extract_document_text(segments: Sequence[Hl7Segment]) -> str:
    """Return the text of the document in OBX-5 of segments, which are its pieces in order.

    Raises InvalidInputError, with the reason, if it has none that can be read.
    """
    media_type, subtype, encoding, _ = _split_field(segments[0])
    data = "".join(_split_field(segment)[3] for segment in segments)
    codec = segments[0].encoding
    try:
        if encoding == "base64":
            content = b"".join(base64.b64decode(f"{piece}==") for piece in re.split("=+", data))
        elif encoding == "hex":
            content = bytes.fromhex(data)
        elif encoding in ("a", ""):
            content = data.encode(codec)
        else:
            raise InvalidInputError("OBX-5.4 names an encoding other than A, Hex and Base64")
    except ValueError as error:
        raise InvalidInputError(f"its data are not valid {encoding}") from error
    text = _convert_to_text(content, subtype or media_type, codec)
    if not text.strip():
        raise InvalidInputError("it holds no text, and may be a scanned image")
    return text


def _split_field(segment: Hl7Segment) -> tuple[str, str, str, str]:
    """Return the type, subtype and encoding of OBX-5, in lower case, and its data."""
    _, media_type, subtype, encoding, data = (
        *segment.get_free_text(5).split(segment.delimiters.component, 4),
        *[""] * 4,
    )[:5]
    return media_type.lower(), subtype.lower(), encoding.lower(), data


@lru_cache(maxsize=8)  # a chart is rebuilt from its messages at every change
def _convert_to_text(content: bytes, subtype: str, codec: str) -> str:
    if content.startswith(_PDF_SIGNATURE):
        return _extract_pdf_text(content)
    is_rtf, is_html = content.startswith(b"{\\rtf"), "htm" in subtype
    if not (is_rtf or is_html or subtype.rpartition("/")[2] in _PLAIN_TEXT_TYPES):
        raise InvalidInputError("it is not a text, RTF, HTML or PDF document")
    if len(content) > MAX_MARKUP_BYTES:
        raise InvalidInputError(f"it is larger than {MAX_MARKUP_BYTES} bytes")
    try:
        text = content.decode("latin-1" if is_rtf else codec)
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"it is not in the message's character set, {codec}") from error
    if is_rtf:
        return _extract_rtf_text(text)
    return _extract_html_text(text) if is_html else text.removeprefix("\ufeff")


def _extract_rtf_text(document: str) -> str:
    from striprtf.striprtf import rtf_to_text

    if re.search(r"\\(?:striked?1?|deleted)(?![a-z\d])", document):
        raise InvalidInputError("it has struck-out text, which would be read as if it stood")
    try:
        return str(rtf_to_text(document))
    except (ValueError, LookupError, OverflowError) as error:
        raise InvalidInputError("it is not valid RTF") from error


def _extract_html_text(document: str) -> str:
    from inscriptis import get_text

    if re.search(r"(?i)<(?:s|del|strike)[ >]|line-through", document):
        raise InvalidInputError("it has struck-out text, which would be read as if it stood")
    return str(get_text(document))


def _extract_pdf_text(content: bytes) -> str:
    from pypdf import PdfReader

    texts, markup_bytes = [], 0
    try:
        pages = PdfReader(io.BytesIO(content)).pages
        if len(pages) > MAX_PDF_PAGE_COUNT:
            raise InvalidInputError(f"it has more than {MAX_PDF_PAGE_COUNT} pages")
        for page in pages:
            markup_bytes += len(stream.get_data()) if (stream := page.get_contents()) is not None else 0
            if markup_bytes > MAX_MARKUP_BYTES:
                raise InvalidInputError(f"its pages inflate to more than {MAX_MARKUP_BYTES} bytes")
            texts.append(page.extract_text())
    except InvalidInputError:
        raise
    except Exception as error:  # only pypdf runs here, and on a damaged file it raises built-in errors of any type
        raise InvalidInputError("the PDF is damaged or encrypted") from error
    return "\n".join(texts)
