"""One look-up for attributes that classic images hold at the top and enhanced images hold by frame."""

from itertools import product
from typing import Any

# Where a Legacy Converted image keeps its sources' attributes that have no functional group (PS3.3 C.7.6.16.2.25).
CONVERTED_GROUPS = ("UnassignedPerFrameConvertedAttributesSequence", "UnassignedSharedConvertedAttributesSequence")


def get_frame_value(header: Any, frame: int | None, group: str, keyword: str) -> Any:
    """Return the frame's own value of `keyword`, else the shared one, else the top-level one (PS3.3 C.7.6.16).

    `group` is the functional group's sequence, or empty for an attribute that belongs to none.
    """
    if frame is not None:
        shared = header.get("SharedFunctionalGroupsSequence") or ()
        per_frame = header.PerFrameFunctionalGroupsSequence[frame - 1]
        for groups, name in product((per_frame, *shared), filter(None, (group, *CONVERTED_GROUPS))):
            if (items := groups.get(name)) and keyword in items[0]:
                return items[0].get(keyword)
    return header.get(keyword)
