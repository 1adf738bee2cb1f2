"""Build an ACK in original or enhanced mode (HL7 v2 chapter 2, "Message processing rules")."""

import re
import secrets
from datetime import UTC, datetime
from enum import Enum

from gbm_cds.domain.codes import APPLICATION
from gbm_cds.hl7.encoding import format_segment, format_timestamp
from gbm_cds.hl7.message import Hl7Segment


class ReceiveStatus(Enum):
    """The application and the accept acknowledgement codes (table 0008), and the error's code (table 0357)."""

    STORED = ("AA", "CA", ())
    MALFORMED = ("AE", "CR", ("102", "Data type error", "HL70357"))
    NOT_STORED = ("AR", "CE", ("207", "Application internal error", "HL70357"))


def build_acknowledgement(header: Hl7Segment, status: ReceiveStatus, cause: str = "") -> bytes | None:
    """The one answer that MSH-15 and MSH-16 ask for, if any.

    A sender that asks for both kinds gets the accept acknowledgement alone: most read one answer for each message, and
    would take a second as the answer to their next.
    """
    application_code, accept_code, error = status.value
    accept, application = header.get_text(15).upper(), header.get_text(16).upper()
    suppressing_modes = ("NE", "ER" if status is ReceiveStatus.STORED else "SU")
    if header.get_text(9) == "ACK":
        return None
    if accept in ("AL", "ER", "SU") and accept not in suppressing_modes:
        code = accept_code
    elif application not in suppressing_modes and (application or accept not in suppressing_modes):
        code = application_code
    elif not accept:
        code = accept_code
    else:
        return None
    version = header.get_text(12) if re.fullmatch(r"2(\.\d){1,2}", header.get_text(12)) else "2.5.1"
    fields = {
        3: APPLICATION,
        4: header.get_components(6),
        5: header.get_components(3),
        6: header.get_components(4),
        7: format_timestamp(datetime.now(UTC)),
        9: ("ACK", header.get_text(9, 2), "ACK" if version > "2.3" else ""),
        10: secrets.token_hex(10),
        11: header.get_text(11) or "P",
        12: version,
        18: header.get_text(18),
    }
    response = format_segment("MSH", fields) + format_segment("MSA", {1: code, 2: header.get_text(10), 3: cause})
    if error and version >= "2.5":
        response += format_segment("ERR", {3: error, 4: "E", 8: cause})
    # The header was read byte for byte, so what is echoed goes back in the sender's own character set.
    return response.encode("latin-1", "replace")
