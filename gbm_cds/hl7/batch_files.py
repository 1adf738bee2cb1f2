"""Files of messages, as interface engines save them."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE

from gbm_cds.domain.errors import InvalidInputError

_START = re.compile(rb"(?<=[\r\n])(?=MSH[^\w\s])")
_WRAPPING = re.compile(rb"(?<![^\r\n])(?:[FB]HS|[FB]TS)(?:[^\w\s][^\r\n]*)?(?![^\r\n])")


def split_messages(content: bytes) -> list[bytes]:
    """Each message, without batch segments or MLLP framing. Text that is no message is kept, to be refused later."""
    if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        try:
            content = content.decode("utf-16").encode()
        except UnicodeDecodeError as error:
            raise InvalidInputError(f"The file is marked as UTF-16, but byte {error.start} is not valid.") from error
    content = re.sub(rb"[\x0b\x1c]|" + BOM_UTF8 + rb"(?=MSH|[FB]HS)", b"\r", content)
    return [message.strip() + b"\r" for message in _START.split(_WRAPPING.sub(b"", content)) if message.strip()]
