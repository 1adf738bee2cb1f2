"""A report as an ORU^R01 of HL7 v2.5.1, for the EHR."""

from base64 import b64encode
from collections.abc import Iterator, Sequence

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.codes import APPLICATION, PRIVATE_SCHEME, REPORT_TITLE, UCUM_CODES, derive_chain_id
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.domain.formatting import format_estimate
from gbm_cds.hl7.encoding import FieldValue, format_segment, format_timestamp
from gbm_cds.reports.hl7.order_history import OrderHistory
from gbm_cds.reports.hl7.validation import VERSION, fit_to_datatype, validate_message

ObxFields = dict[int, FieldValue]

_NOT_FOR_PORTALS = "For clinicians only. Do not release to a patient portal."
_SHADOW = "SHADOW MODEL, not validated for use"
# PID-5 is required, and `""` would delete the EHR's name. This is an empty name of type U, unspecified (table 0200).
_UNKNOWN_NAME = ("", "", "", "", "", "", "U")


def write_oru(
    report: Report,
    chart: Chart,
    summary: str,
    control_id: str,
    receiver: tuple[str, str] = ("", ""),
    pdf: bytes = b"",
    history: OrderHistory | None = None,
) -> bytes:
    """Return the validated message. The same arguments give the same bytes, so a retry is recognised.

    A report replaces the earlier ones in `history` as a whole, by its filler number, and per OBX, by retracting each
    observation that it no longer has. The chart's own facts appear only in the summary's text: as discrete values
    they would be filed as new laboratory results.
    """
    history = history or OrderHistory(derive_chain_id(report.study_uid))
    visit = chart.orders.get(report.accession, chart.visit)
    provider, filler = fit_to_datatype(visit.ordering_provider, "XCN"), (history.filler_number, APPLICATION)
    issued = format_timestamp(report.issued_at)
    observed = f"{report.study_date:%Y%m%d}" if report.study_date else issued
    status = _get_result_status(report, history)
    header: dict[int, FieldValue] = {
        3: APPLICATION,
        5: receiver[0],
        6: receiver[1],
        7: issued,
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id,
        11: "P",
        12: VERSION,
        18: "UNICODE UTF-8",
    }
    request: dict[int, FieldValue] = {
        1: "1",
        3: filler,
        4: _create_private_code("glioma_report", REPORT_TITLE),
        7: observed,
        16: provider,
        18: report.accession,
        22: issued,
        25: status,
    }
    common_fields: ObxFields = {11: status, 14: observed}
    if review := report.review:
        reviewer = (review.reviewer, *_split_person_name(review.reviewer_name))
        request[32] = (reviewer, format_timestamp(review.reviewed_at))
        common_fields[16] = reviewer
    observations = [common_fields | observation for observation in _build_observations(report, summary, pdf)]
    observations += _build_retractions(history, observations, "W" if report.withdrawn else "D")
    segments = [
        format_segment("MSH", header),
        format_segment("PID", _build_patient_fields(report, chart)),
        format_segment("PV1", {1: "1", 2: visit.patient_class or "U", 19: fit_to_datatype(visit.number, "CX")}),
        format_segment("ORC", {1: "RE", 3: filler, 12: provider, 28: ("R", "Restricted", "HL70177")}),
        format_segment("OBR", request),
        format_segment("NTE", {1: "1", 3: report.disclaimer}),
        format_segment("NTE", {1: "2", 3: _NOT_FOR_PORTALS}),
        *(format_segment("OBX", {1: str(number)} | fields) for number, fields in enumerate(observations, 1)),
    ]
    validate_message(segments)
    return "".join(segments).encode(errors="replace")


def _get_result_status(report: Report, history: OrderHistory) -> str:
    """Return the code for OBR-25 and OBX-11: only a person's acceptance is final, and C replaces a final result."""
    if history.was_final and (report.review or report.withdrawn):
        return "C"
    return "F" if report.review else "P"


def _build_patient_fields(report: Report, chart: Chart) -> dict[int, FieldValue]:
    patient = chart.patient
    names = (chart.name, _split_person_name(patient.name))
    return {
        1: "1",
        3: fit_to_datatype(chart.identifier, "CX") or (report.patient_id, "", "", report.issuer or patient.issuer),
        5: fit_to_datatype(next((name for name in names if _has_text(name)), _UNKNOWN_NAME), "XPN"),
        7: f"{patient.birth_date:%Y%m%d}" if patient.birth_date else "",
        8: (patient.sex or "")[:1].upper(),
    }


def _split_person_name(dicom_name: str) -> tuple[str, ...]:
    """Return the components of `dicom_name` in HL7's order, in which the suffix precedes the prefix."""
    family, given, middle, prefix, suffix = (*dicom_name.split("=")[0].split("^"), "", "", "", "")[:5]
    return family, given, middle, suffix, prefix


def _has_text(components: Sequence[str]) -> bool:
    return any(component.strip() not in ("", '""') for component in components)


def _build_retractions(history: OrderHistory, observations: Sequence[ObxFields], status: str) -> list[ObxFields]:
    """Return an OBX with `status` (table 0085) and no value for each earlier observation not in `observations`."""
    current_keys = {(fields[3][0], fields.get(4, "")) for fields in observations}
    return [
        {2: earlier.get_text(2), 3: earlier.get_components(3), 4: earlier.get_text(4), 11: status}
        for key, earlier in history.observations.items()
        if key not in current_keys
    ]


def _build_observations(report: Report, summary: str, pdf: bytes) -> Iterator[ObxFields]:
    yield {
        2: "NM",
        3: _create_private_code("report_number", "Report number; replaces all lower"),
        5: str(report.number),
    }
    if report.study_uid:
        yield {2: "ST", 3: _create_private_code("study_uid", "Study instance UID"), 5: report.study_uid}
    for finding in report.findings:
        method = (
            _create_private_code(finding.model.name, f"Model version {finding.model.version}") if finding.model else ""
        )
        for observation in _build_finding_observations(finding):
            yield observation | {17: method}
    # One segment a line is the form of text that every EHR shows, whatever escapes it knows.
    for number, line in enumerate(summary.splitlines(), 1):
        yield {2: "TX", 3: _create_private_code("summary", "Summary"), 4: str(number), 5: line}
    if pdf:
        yield {
            2: "ED",
            3: _create_private_code("page", "One-page report"),
            5: (APPLICATION, "AP", "PDF", "Base64", b64encode(pdf).decode()),
        }


def _build_finding_observations(finding: Finding) -> Iterator[ObxFields]:
    title = f"{finding.title} [{_SHADOW}]" if finding.in_shadow else finding.title
    if finding.value is None:
        yield {2: "TX", 3: _create_private_code(finding.name, title), 5: f"Not given. {finding.abstained}"}
        return
    if isinstance(finding.value, str):
        category = _create_private_code(finding.value, format_estimate(finding))
        yield {2: "CWE", 3: _create_private_code(finding.name, title), 5: category}
        return
    unit = (UCUM_CODES.get(finding.unit, finding.unit), finding.unit, "UCUM")
    yield {2: "NM", 3: _create_private_code(finding.name, title), 5: _format_number(finding.value), 6: unit}
    # Not in OBX-7, where an EHR would show the interval as the normal range.
    for side, bound in zip(("lower", "upper"), finding.interval or (), strict=False):
        yield {
            2: "NM",
            3: _create_private_code(f"{finding.name}_{side}", f"{title}, {side} 95% bound"),
            5: _format_number(bound),
            6: unit,
        }
    if finding.model and finding.in_shadow:
        yield {
            2: "TX",
            3: _create_private_code(f"{finding.name}_evidence", f"{title}, evidence"),
            5: finding.model.performance,
        }


def _create_private_code(name: str, title: str) -> FieldValue:
    return (name, title, PRIVATE_SCHEME)


def _format_number(value: float) -> str:
    """NM allows no exponent."""
    return f"{round(value, 3) + 0.0:.3f}".rstrip("0").rstrip(".")
