"""A report's differences from the previous report: first their causes, then each finding that changed."""

from collections.abc import Iterator

from gbm_cds.domain.chart_text import list_laboratory_rows, list_timeline_rows
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.formatting import format_estimate, format_fact_value, format_finding_title, get_fact_title
from gbm_cds.domain.sources import SourceStudies, SourceStudy

UNEXPLAINED_CAUSE = "The study was assessed again"


def describe_changes(
    before: Report, after: Report, sources_before: SourceStudies, sources_after: SourceStudies
) -> tuple[str, ...]:
    if before.withdrawn:
        return ()
    causes = [
        *_describe_segmentation_change(before, after, sources_before, sources_after),
        *_describe_sources(sources_before, sources_after, before),
        *_describe_facts(before, after),
        *_describe_timeline(before, after),
    ]
    findings = list(_describe_findings(before, after))
    return (*(causes or ([UNEXPLAINED_CAUSE] if findings else [])), *findings)


def _describe_segmentation_change(
    before: Report, after: Report, sources_before: SourceStudies, sources_after: SourceStudies
) -> Iterator[str]:
    def get_study_fingerprints(report: Report, sources: SourceStudies) -> set[str]:
        return set(report.outlines) - {fingerprint for source in sources for fingerprint in source.fingerprints}

    if get_study_fingerprints(before, sources_before) != get_study_fingerprints(after, sources_after):
        yield "This study's images or outline changed"


def _describe_sources(before: SourceStudies, after: SourceStudies, previous: Report) -> Iterator[str]:
    def format_study(source: SourceStudy) -> str:
        return f"The study of {source.day or 'unknown date'}"

    earlier = {source.uid: source for source in before}
    unrecorded_days = {scan.day for scan in previous.scans if not scan.study_uid}  # used by an earlier release
    for source in after:
        if source.uid not in earlier and source.day not in unrecorded_days:
            yield f"{format_study(source)} was added"
        elif source != earlier.get(source.uid, source):
            yield f"{format_study(source)} was corrected"
    current_uids = {source.uid for source in after}
    yield from (f"{format_study(source)} is no longer used" for source in before if source.uid not in current_uids)


def _describe_facts(before: Report, after: Report) -> Iterator[str]:
    for name in {**after.facts, **before.facts}:
        is_replaced_by_date = name == "treatment" and name not in after.facts
        if before.facts.get(name) != after.facts.get(name) and not is_replaced_by_date:
            was = f" (was {format_fact_value(before.facts[name])})" if name in before.facts else ""
            yield f"{get_fact_title(name)}: {format_fact_value(after.facts.get(name, 'unknown'))}{was}"
    # A result for the first specimen is among the facts already.
    known_rows = list_laboratory_rows(before)
    for row in list_laboratory_rows(after) if before.markers else ():
        if row not in known_rows and before.facts.get(row.name) == after.facts.get(row.name):
            yield f"{row.title}: {row.value}"


def _describe_timeline(before: Report, after: Report) -> Iterator[str]:
    rows_before, rows_after = (list_timeline_rows(report.timeline) for report in (before, after))
    changed_values = {str(value) for name, value in after.facts.items() if before.facts.get(name) != value}
    added = [row for row in rows_after if row not in rows_before]
    yield from (f"{row.date}: {row.text}" for row in added if row.date not in changed_values)
    if not added:
        yield from (f"No longer in the chart: {row.date}, {row.text}" for row in rows_before if row not in rows_after)
    if before.timeline.baseline_dates != after.timeline.baseline_dates:
        yield "A person changed the baseline"


def _describe_findings(before: Report, after: Report) -> Iterator[str]:
    """A change that is too small to print is left out, and so are the findings of shadow models."""
    earlier, current = (
        {finding.name: finding for finding in report.findings if not finding.in_shadow} for report in (before, after)
    )
    for name, finding in (earlier | current).items():
        old_text, new_text = _format_value(earlier.get(name)), _format_value(current.get(name))
        if old_text != new_text:
            yield f"{format_finding_title(finding)}: {new_text} (was {old_text})"


def _format_value(finding: Finding | None) -> str:
    return (format_estimate(finding) if finding else "") or "not given"
