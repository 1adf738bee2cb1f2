"""Findings as the content items of a structured report."""

from collections.abc import Iterable, Sequence
from typing import Any

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from gbm_cds.domain.codes import PRIVATE_SCHEME, PRODUCT, derive_uid
from gbm_cds.domain.findings import Finding, Unit
from gbm_cds.domain.formatting import format_estimate, format_fact_value, format_finding_title, get_fact_title

NO_UNITS = Code("1", "UCUM", "no units")
UNITS: dict[Unit, Code] = {
    "mL": Code("ml", "UCUM", "milliliter"),
    "mm": Code("mm", "UCUM", "millimeter"),
    "mm²": Code("mm2", "UCUM", "square millimeter"),
    "months": Code("mo", "UCUM", "month"),
    "mm/year": Code("mm/a", "UCUM", "millimeter per year"),
    "%": Code("%", "UCUM", "percent"),
    "%/day": Code("%/d", "UCUM", "percent per day"),
    "years": Code("a", "UCUM", "year"),
    "count": NO_UNITS,
    "probability": NO_UNITS,
}


def create_private_code(name: str, meaning: str) -> Code:
    """A concept with no confirmed standard code. A code's meaning holds 64 characters."""
    return Code(name, PRIVATE_SCHEME, meaning if len(meaning) <= 64 else meaning[:61] + "...")


def create_text_item(name: Code, value: str) -> sr.TextContentItem:
    return sr.TextContentItem(name, value, sr.RelationshipTypeValues.CONTAINS)


def create_measurement(name: Code, value: float, unit: Unit, **details: Any) -> sr.Measurement:
    return sr.Measurement(name, round(value, 3 if unit in ("probability", "%/day") else 2), UNITS[unit], **details)


def build_finding_items(finding: Finding) -> list[Dataset]:
    """The value or the reason for none, then its bounds, then all that a reader must know beside it."""
    title = format_finding_title(finding)
    if finding.value is None:
        return [create_text_item(create_private_code(finding.name, title), f"Not given. {finding.abstained}")]
    model = finding.model
    algorithm = model and sr.AlgorithmIdentification(model.name, model.version, [model.performance])
    name = (
        Code(code.value, code.scheme, code.meaning)
        if (code := finding.code)
        else create_private_code(finding.name, title)
    )
    if isinstance(finding.value, str):
        category = create_private_code(finding.value, format_estimate(finding))
        items: list[Dataset] = [sr.CodeContentItem(name, category, sr.RelationshipTypeValues.CONTAINS)]
    else:
        items = [*create_measurement(name, finding.value, finding.unit, algorithm_id=algorithm)]
    for side, bound in zip(("lower", "upper"), finding.interval or (), strict=False):
        items += create_measurement(
            create_private_code(f"{finding.name}_{side}", f"{side.title()} 95% bound: {title}"), bound, finding.unit
        )
    inputs = "; ".join(f"{get_fact_title(name)}: {format_fact_value(value)}" for name, value in finding.inputs.items())
    remarks = [inputs and f"From {inputs}.", *finding.notes]
    return items + [create_text_item(codes.DCM.Comment, f"{title}. {remark}") for remark in remarks if remark]


def build_plain_group(title: str, study_uid: str, items: Iterable[Dataset]) -> sr.MeasurementsAndQualitativeEvaluations:
    tracking = sr.TrackingIdentifier(derive_uid(study_uid, title), title)
    return append_items(sr.MeasurementsAndQualitativeEvaluations(tracking), items)


def append_items[Group: sr.ContentSequence](group: Group, items: Iterable[Dataset]) -> Group:
    group[0].ContentSequence.extend(items)
    return group


def build_measurement_report(
    groups: Sequence[Any],
    procedure: Code,
    subject: sr.SubjectContext | None = None,
    title: Code = codes.DCM.OncologyMeasurementReport,
) -> sr.MeasurementReport:
    """TID 1500, observed by a device.

    The default `title` makes OHIF show the whole tree. Under "Imaging Measurement Report", OHIF
    shows nothing unless every group is a drawing on an image.
    """
    device = sr.DeviceObserverIdentifyingAttributes(derive_uid(PRODUCT), PRODUCT, PRODUCT, PRODUCT)
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device), subject_context=subject
    )
    report = sr.MeasurementReport(context, procedure, groups, title)
    measurements = report[0].ContentSequence[-1]
    for container in (report[0], measurements, *measurements.ContentSequence):
        container.ContinuityOfContent = "SEPARATE"  # or viewers run the values together, without their names
    return report
