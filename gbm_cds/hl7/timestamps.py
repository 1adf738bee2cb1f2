"""HL7's DTM type: YYYY[MM[DD[HH[MM[SS[.S]]]]]][+/-ZZZZ]."""

import re
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

_DTM = re.compile(r"((?:18|19|2\d)\d\d(?:\d\d){0,5})(\.\d{1,6})?(?:([+-])([01]\d):?(\d\d)|(Z))?", re.ASCII)


def parse_date(*timestamps: str) -> str:
    """The first valid stamp as an ISO date, as written and no more precise than it came. Empty if there is none."""
    for timestamp in timestamps:
        if (match := _DTM.fullmatch(timestamp)) and (local_time := _parse_local_time(match[1])):
            return local_time.date().isoformat()[: {4: 4, 6: 7}.get(len(match[1]), 10)]
    return ""


def parse_epoch_seconds(timestamp: str, zone: str) -> float:
    """Seconds by which to order messages from different clocks. A missing or impossible stamp comes first."""
    match = _DTM.fullmatch(timestamp)
    if not match or not (local_time := _parse_local_time(match[1])):
        return float("-inf")
    offset = timedelta(hours=int(match[4] or 0), minutes=int(match[5] or 0)) * (-1 if match[3] == "-" else 1)
    time_zone = timezone(offset) if match[3] or match[6] else ZoneInfo(zone)
    return local_time.replace(tzinfo=time_zone).timestamp() + float(match[2] or 0)


def _parse_local_time(digits: str) -> datetime | None:
    full = digits + "00000101000000"[len(digits) :]
    try:
        return datetime.fromisoformat(f"{full[:8]}T{full[8:]}")
    except ValueError:
        return None
