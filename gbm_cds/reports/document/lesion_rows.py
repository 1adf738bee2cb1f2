"""A report's lesions in words: one row for each, with its sizes by date."""

from typing import NamedTuple

from gbm_cds.domain.comparison import REGION_TITLES, LesionSize
from gbm_cds.domain.findings import Report
from gbm_cds.domain.formatting import format_quantity

MAX_ROW_COUNT = 8


class LesionRow(NamedTuple):
    label: str
    region: str
    status: str
    is_measurable: bool
    cells: list[str]  # one for each of the table's dates; empty where the lesion is not segmented


class LesionTable(NamedTuple):
    dates: list[str]  # each with its role, such as "2026-03-14 (baseline)"
    rows: list[LesionRow]
    omitted_count: int


def build_lesion_table(report: Report) -> LesionTable | None:
    """Return None unless the report has lesions and an earlier scan to set them against."""
    follow_up = report.follow_up
    if not (follow_up and follow_up.lesions and len(follow_up.days) > 1):
        return None
    roles = {scan.day: ", ".join(scan.roles) for scan in report.scans}
    rows = [
        LesionRow(
            lesion.label,
            REGION_TITLES[lesion.region],
            lesion.status_label,
            lesion.is_measurable,
            [next((_format_size(size) for size in lesion.sizes if size.day == day), "") for day in follow_up.days],
        )
        for lesion in follow_up.lesions
    ]
    dates = [f"{day} ({roles[day]})" if roles[day] else str(day) for day in follow_up.days]
    return LesionTable(dates, rows[:MAX_ROW_COUNT], len(rows[MAX_ROW_COUNT:]))


def _format_size(size: LesionSize) -> str:
    diameters = f"{size.long_diameter_mm:.0f} × {size.perpendicular_diameter_mm:.0f} mm"
    return f"{format_quantity(size.volume_ml, 'mL')}, {diameters}"
