"""Tell the errors that a damaged slide or annotation causes from those that a bug or a library change causes."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.errors import InvalidDicomError

# The codecs raise subclasses of RuntimeError, Pillow raises OSError, and tifffile raises ValueError.
DATA_ERRORS = (ValueError, RuntimeError, EOFError, struct.error, zlib.error, InvalidDicomError)
DATA_ERROR_MODULES = ("wsidicom.errors", "PIL")


@contextmanager
def translate_read_errors(replacement: Exception) -> Iterator[None]:
    """Raise `replacement` in place of an error that damaged data causes. Any other error propagates."""
    try:
        yield
    except Exception as error:
        if _is_data_error(error):
            raise replacement from error
        raise


def _is_data_error(error: Exception) -> bool:
    if isinstance(error, AttributeError):  # only a DICOM attribute that the object lacks
        return isinstance(error.obj, Dataset) and tag_for_keyword(error.name or "") is not None
    if isinstance(error, OSError):  # with an errno it is the file system's
        return error.errno is None and not isinstance(error, FileNotFoundError)
    return isinstance(error, DATA_ERRORS) or type(error).__module__.startswith(DATA_ERROR_MODULES)
