"""How the number and description of a result series identify its report."""

FIRST_SERIES_NUMBER = 9000
SERIES_PER_REPORT = 100  # so that series 9203 is the third of report 2


def format_series_prefix(report_number: int) -> str:
    return f"AI v{report_number} "


def parse_report_number(series_number: int, series_description: str) -> int:
    """Return the number of the report that a series belongs to, or 0 if it is not one of our results."""
    report_number = (series_number - FIRST_SERIES_NUMBER) // SERIES_PER_REPORT
    return report_number if series_description.startswith(format_series_prefix(report_number)) else 0
