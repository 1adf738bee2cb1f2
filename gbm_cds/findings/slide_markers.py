"""Findings from a slide measurement and a patient's facts: eligibility, and the fusion of method A."""

import hashlib
from collections.abc import Mapping, Sequence

from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.findings import Finding, ModelIdentity, Report
from gbm_cds.domain.formatting import format_estimate, format_fact_value, get_fact_title
from gbm_cds.domain.slide import SlideMeasurement
from gbm_cds.findings.assessor import Assessor, FindingDefinition
from gbm_cds.findings.context import AssessmentContext
from gbm_cds.findings.survival import define_prognosis
from gbm_cds.prognosis.predictions import PredictionTarget
from gbm_cds.slide.inference.catalog import CODELETION, FUSED, GRADE, IDH, MGMT, SURVIVAL, TITLES, VOTE_CUT_OFF

Facts = Mapping[str, FactValue]

CLINICAL_SURVIVAL = "long_survival_clinical"
CONDITIONAL_NOTE = "This holds only if this is a diffuse glioma."
# The fact that each prediction targets, and the value that it calls positive.
PREDICTION_TARGETS: dict[str, tuple[str, FactValue]] = {
    GRADE: ("grade", 4),
    IDH: ("idh", "mutant"),
    CODELETION: ("codeletion_1p19q", "codeleted"),
    MGMT: ("mgmt", "methylated"),
}


MARKER_TITLES = {
    GRADE: "grade 4",
    IDH: "IDH mutation",
    CODELETION: "1p/19q codeletion if IDH-mutant",
    MGMT: "MGMT methylation",
}


def _write_marker_headline(findings: Sequence[Finding], report: Report) -> str:
    """Describe the predicted markers, except those that have a laboratory result."""
    if descriptions := [
        f"{MARKER_TITLES[finding.name]} ({format_estimate(finding)})"
        for finding in findings
        if finding.value is not None and PREDICTION_TARGETS[finding.name][0] not in report.facts
    ]:
        return (
            f"Predicted from the slide, if this is a diffuse glioma: {', '.join(descriptions)}. That is no test result."
        )
    reason = next((finding.abstained for finding in findings if finding.name == GRADE), None)
    return f"Nothing is predicted from the slide. {reason}" if reason else ""


class SlideMarkerAssessor(Assessor):
    definitions = (
        *(
            FindingDefinition(
                name, TITLES[name], "marker", "probability", headline_rank=40, write_headline=_write_marker_headline
            )
            for name in MARKER_TITLES
        ),
        *(define_prognosis(PredictionTarget(name, TITLES[name])) for name in (SURVIVAL, FUSED)),
    )
    order = 60  # the fusion needs the clinical prognosis

    def assess_case(self, context: AssessmentContext) -> list[Finding]:
        if not ((analysis := context.case.slide_study) and analysis.slides):
            return []
        measurement = analysis.slides.measurement
        if context.models.newest_first:  # only the newest model version's prediction of each finding counts
            newest = {prediction.finding: prediction for prediction in measurement.predictions}
            measurement = measurement.model_copy(update={"predictions": tuple(newest.values())})
        age_exclusion = context.eligibility.get_age_exclusion(context.facts)
        clinical = list(context.findings.values())
        return assess_slide_markers(measurement, context.facts, clinical, context.include_shadow, age_exclusion)

    def describe_disagreements(self, context: AssessmentContext) -> list[str]:
        return describe_slide_disagreements(list(context.findings.values()), context.facts)


def assess_slide_markers(
    measurement: SlideMeasurement,
    facts: Facts,
    clinical: Sequence[Finding],
    include_shadow: bool,
    age_exclusion_reason: str = "",
) -> list[Finding]:
    prognosis = next((finding for finding in clinical if finding.name == CLINICAL_SURVIVAL), None)
    exclusion_reason = age_exclusion_reason or _get_exclusion_reason(facts)
    exclusion_reasons = {
        GRADE: exclusion_reason,
        IDH: exclusion_reason,
        CODELETION: exclusion_reason or _get_codeletion_exclusion_reason(measurement, facts),
        MGMT: exclusion_reason
        or ("Its model is for IDH-wildtype tumours only." if facts.get("idh") == "mutant" else None),
        SURVIVAL: prognosis.abstained if prognosis else "Its model is for IDH-wildtype glioblastoma only.",
    }
    if not any(prediction.finding == CODELETION for prediction in measurement.predictions):
        del exclusion_reasons[CODELETION]  # a slide measured before that model existed keeps its findings
    findings = []
    for name, reason in exclusion_reasons.items():
        notes = prognosis.notes if prognosis and name == SURVIVAL else ()
        findings.append(
            _create_finding(name, measurement, facts, include_shadow, measurement.abstained or reason, notes)
        )
    return [*findings, _fuse_findings(findings[-1], prognosis)]


def get_recorded_outcome(name: str, facts: Facts) -> bool | None:
    """Return whether the laboratory's result for the target of prediction name is positive, or None if there is no
    result.
    """
    fact, positive = PREDICTION_TARGETS[name]
    return None if facts.get(fact, "indeterminate") == "indeterminate" else facts[fact] == positive


def describe_slide_disagreements(findings: Sequence[Finding], facts: Facts) -> list[str]:
    return [
        f"{finding.title} ({format_estimate(finding)}) disagrees with the record "
        f"({get_fact_title(fact)}: {format_fact_value(facts[fact])}), which stands."
        for finding in findings
        if finding.name in PREDICTION_TARGETS and finding.number is not None and not finding.in_shadow
        if get_recorded_outcome(finding.name, facts) == (finding.number < 0.5)
        for fact in PREDICTION_TARGETS[finding.name][:1]
    ]


def _get_exclusion_reason(facts: Facts) -> str | None:
    if facts.get("diagnosis") == "h3_altered_glioma" or facts.get("h3") == "mutant":
        return "No model covers H3-altered gliomas."
    if facts.get("diagnosis") == "circumscribed_glioma" or facts.get("grade") == 1:
        return "No model covers circumscribed or grade 1 gliomas."
    return None


def _get_codeletion_exclusion_reason(measurement: SlideMeasurement, facts: Facts) -> str | None:
    """The model applies if the laboratory found an IDH mutation or, without a result, the slide predicts one."""
    if (is_mutant := get_recorded_outcome(IDH, facts)) is None:
        is_mutant = any(
            prediction.finding == IDH and prediction.model.in_service and (prediction.probability or 0) >= 0.5
            for prediction in measurement.predictions
        )
    return None if is_mutant else "Its model is for tumours that are known or predicted to be IDH-mutant."


def _create_finding(
    name: str,
    measurement: SlideMeasurement,
    facts: Facts,
    include_shadow: bool,
    exclusion_reason: str | None,
    notes: Sequence[str],
) -> Finding:
    predictions = [prediction for prediction in measurement.predictions if prediction.finding == name]
    reportable = [prediction for prediction in predictions if prediction.model.in_service] or (
        predictions if include_shadow else []
    )
    if exclusion_reason or not reportable:
        unavailable_reason = (
            "Its model is in shadow, and not yet in service at this site." if predictions else "It has no model here."
        )
        return _create_abstention(name, exclusion_reason or unavailable_reason)
    prediction = reportable[-1]
    if prediction.probability is None:
        return _create_abstention(name, prediction.abstained)
    cautions = _list_cautions(name, facts)
    if name == MGMT and prediction.model.in_service and prediction.score is not None:
        side = "above" if prediction.score > VOTE_CUT_OFF else "not above"
        cautions.append(f"The patches' vote, {prediction.score:.2f}, is {side} the cut-off of {VOTE_CUT_OFF}.")
    if prediction.model.in_service and not prediction.covers_laboratories:
        cautions.append("Its interval leaves out how this laboratory's stain and scanner differ from the model's.")
    used_slides = [result for result in measurement.slides if not result.abstained]
    return Finding(
        name=name,
        title=TITLES[name],
        unit="probability",
        value=prediction.probability,
        interval=prediction.interval,
        model=prediction.model,
        inputs={"slides": len(used_slides), "patches": prediction.patches},
        notes=(*cautions, *notes, *prediction.notes),
    )


def _list_cautions(name: str, facts: Facts) -> list[str]:
    cautions = []
    if "diagnosis" not in facts or facts.get("diagnosis_basis") == "working":
        cautions.append(CONDITIONAL_NOTE)
    if name == MGMT and "idh" not in facts:
        cautions.append("It holds only for an IDH-wildtype tumour.")
    if name == CODELETION and "idh" not in facts:
        cautions.append("It holds only for an IDH-mutant tumour.")
    if "recurrence_date" in facts:
        cautions.append("The model learnt from first operations; it doesn't apply to a slide of the recurrence.")
    if name in PREDICTION_TARGETS:
        cautions.append(
            f"A prediction from morphology; it never replaces the {'pathologist' if name == GRADE else 'assay'}."
        )
    return cautions


def _fuse_findings(slide: Finding, clinical: Finding | None) -> Finding:
    if slide.number is None or not clinical or clinical.number is None:
        return _create_abstention(FUSED, slide.abstained)
    assert slide.model and clinical.model and slide.interval and clinical.interval
    parts = {"slide": slide.model, "clinical": clinical.model}
    model = ModelIdentity(
        name=FUSED,
        version="+".join(part.version for part in parts.values()),
        checksum=hashlib.sha256("".join(part.checksum for part in parts.values()).encode()).hexdigest(),
        in_service=all(part.in_service for part in parts.values()),
        performance="the mean of two models, not scored together; "
        + "; ".join(f"{kind} {part.performance}" for kind, part in parts.items()),
    )
    # The mean of the bounds is right if the two errors move together, and too wide otherwise.
    low, high = (
        round((slide_bound + clinical_bound) / 2, 4)
        for slide_bound, clinical_bound in zip(slide.interval, clinical.interval, strict=True)
    )
    return Finding(
        name=FUSED,
        title=TITLES[FUSED],
        unit="probability",
        value=round((slide.number + clinical.number) / 2, 4),
        interval=(low, high),
        model=model,
        inputs={SURVIVAL: slide.number, CLINICAL_SURVIVAL: clinical.number},
        missing=clinical.missing,
        caveats=clinical.caveats,
        notes=slide.notes,
    )


def _create_abstention(name: str, reason: str | None) -> Finding:
    return Finding(name=name, title=TITLES[name], unit="probability", abstained=reason)
