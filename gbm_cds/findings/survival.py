"""From a patient's facts to prognoses: who gets which model, and when none is given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gbm_cds.domain.dates import AssessmentTime, count_days_between
from gbm_cds.domain.findings import Caveat, Finding, Report
from gbm_cds.findings.assessor import Assessor, FindingDefinition, format_headline
from gbm_cds.findings.context import AssessmentContext
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.prognosis import long_survival, malignancy, survival_curve
from gbm_cds.prognosis.eligibility import EligibilityRules, EligiblePopulation, Facts, add_implied_diagnosis
from gbm_cds.prognosis.glioblastoma_curve import GLIOBLASTOMA_TARGETS, MEDIAN_SURVIVAL, predict_glioblastoma_survival
from gbm_cds.prognosis.predictions import GroupPredictions, ModelSelector, PatientGroup, PredictionTarget
from gbm_cds.prognosis.survival_curve import FIVE_YEARS
from gbm_cds.prognosis.timeline import AT_DIAGNOSIS, SurvivalTimeline, build_survival_timeline

WORKING_DIAGNOSIS = Caveat(
    kind="working_diagnosis", text="This holds only if pathology confirms the working diagnosis.", is_essential=True
)
PROGRESSION_CATEGORIES = ("preliminary_progression", "progressive_disease")
MAX_STAGED_SURGERY_DAYS = 90  # a resection this soon after a biopsy still treats the first diagnosis
PROGNOSIS_RANK = 50
LONG_OR_SHORT_TITLE = "Of similar patients who either live 13 months or more or die within 9, the share who live long"
# The conclusion states the first of these that has a value.
HEADLINE_TITLES = {
    MEDIAN_SURVIVAL.name: f"{MEDIAN_SURVIVAL.title}, among similar patients",
    "long_survival_fused": LONG_OR_SHORT_TITLE,
    "long_survival_clinical": LONG_OR_SHORT_TITLE,
    **{
        target.name: f"{target.title}, among similar patients"
        for target in (survival_curve.TARGETS_BY_MONTH[month] for month in (60, 24, 12))
    },
}


def write_prognosis_headline(findings: Sequence[Finding], report: Report) -> str:
    by_name = {finding.name: finding for finding in findings}
    for name, title in HEADLINE_TITLES.items():
        if name in by_name and by_name[name].value is not None:
            return format_headline(by_name[name], title)
    name = MEDIAN_SURVIVAL.name if MEDIAN_SURVIVAL.name in by_name else FIVE_YEARS.name
    return f"No prognosis is given. {by_name[name].abstained}" if name in by_name else ""


def define_prognosis(target: PredictionTarget) -> FindingDefinition:
    return FindingDefinition(
        target.name,
        target.title,
        "prognosis",
        target.unit,
        headline_rank=PROGNOSIS_RANK,
        write_headline=write_prognosis_headline,
    )


class SurvivalAssessor(Assessor):
    definitions = tuple(
        define_prognosis(target)
        for target in (
            MEDIAN_SURVIVAL,
            *(target for _, target in sorted((GLIOBLASTOMA_TARGETS | survival_curve.TARGETS_BY_MONTH).items())),
            long_survival.LONG_SURVIVAL_TARGET,
            *(malignancy.AT_DIAGNOSIS.target, malignancy.BEFORE_SURGERY.target, malignancy.AFTER_SURGERY.target),
            malignancy.VELOCITY.target,
        )
    )
    order = 50

    def assess_case(self, context: AssessmentContext) -> list[Finding]:
        measurement = context.measurement if context.treatment_state == "untreated" else None
        radiomics = measurement.radiomics if measurement else None
        findings = assess_prognosis(
            context.facts, context.moment, context.eligibility, context.models, context.include_shadow, radiomics
        )
        # The models describe patients from first diagnosis, and would be far too optimistic after progression.
        if evidence := _describe_progression(context):
            reason = f"{evidence}; the models cover first diagnosis only."
            return [
                Finding(
                    name=finding.name, title=finding.title, unit=finding.unit, abstained=finding.abstained or reason
                )
                for finding in findings
            ]
        return findings


def _describe_progression(context: AssessmentContext) -> str:
    """Return what suggests a progression that the chart doesn't record as one; empty if nothing does."""
    response, timeline = context.findings.get("response_category"), build_treatment_timeline(context.case.chart)
    # Growth before the first operation precedes the diagnosis from which the models count.
    is_after_diagnosis = context.treatment_state != "untreated" or context.facts.get("diagnosis_basis") != "pathology"
    if is_after_diagnosis and response and response.value in PROGRESSION_CATEGORIES:
        return "The scan meets a criterion for progression"
    if is_after_diagnosis and (new_lesions := context.findings.get("new_lesion_count")) and new_lesions.value:
        return "The scan shows a new lesion"
    dates = [surgery.date for surgery in timeline.surgeries]
    if dates and count_days_between(dates[0], dates[-1]) > MAX_STAGED_SURGERY_DAYS:
        return f"The patient has had a further surgery ({dates[-1]})"
    if any(course.line > 1 for course in timeline.drug_courses):
        return "The patient has begun a second line of therapy"
    return ""


def assess_prognosis(
    facts: Facts,
    moment: AssessmentTime | None,
    eligibility: EligibilityRules,
    registry: ModelRegistry,
    include_shadow: bool,
    radiomics: Mapping[str, float] | None = None,
) -> list[Finding]:
    """With no `moment`, the patient is a table's row. `radiomics` must come from an untreated scan."""
    patient = {**facts, **{name.lower(): value for name, value in (radiomics or {}).items()}}
    model_selector = ModelSelector(registry, include_shadow)
    if moment is None:
        return [predictions.build_finding(0) for predictions in predict_rows([patient], eligibility, model_selector)]
    return [
        predictions.build_finding(0)
        for predictions in _predict_patients(
            [patient], build_survival_timeline(facts, moment), eligibility, model_selector
        )
        if predictions.is_relevant
    ]


def predict_rows(
    rows: Sequence[Facts], eligibility: EligibilityRules, model_selector: ModelSelector
) -> Iterator[GroupPredictions]:
    return _predict_patients(
        [add_implied_diagnosis(facts) for facts in rows], AT_DIAGNOSIS, eligibility, model_selector
    )


def _predict_patients(
    patients: Sequence[Facts], timeline: SurvivalTimeline, eligibility: EligibilityRules, model_selector: ModelSelector
) -> Iterator[GroupPredictions]:
    populations = eligibility.assign_populations(patients)
    keys = (
        (id(population), facts.get("diagnosis_basis") == "working")
        for population, facts in zip(populations, patients, strict=True)
    )
    for (_, working), group in PatientGroup(range(len(patients)), patients, timeline).split_by(keys).items():
        population = populations[group.rows[0]]
        notes = tuple(note for note in (WORKING_DIAGNOSIS.text if working else "", population.note) if note)
        caveats = (WORKING_DIAGNOSIS,) if working else ()
        yield from _predict_population(population, replace(group, notes=notes, caveats=caveats), model_selector)


def _predict_population(
    population: EligiblePopulation, group: PatientGroup, model_selector: ModelSelector
) -> Iterator[GroupPredictions]:
    is_named_glioblastoma = not population.model and group.patients[0].get("diagnosis") == "glioblastoma"
    has_glioblastoma = is_named_glioblastoma or population.model == long_survival.LONG_SURVIVAL_TARGET.name
    if reason := population.reason or group.timeline.exclusion_reason:
        yield GroupPredictions(
            long_survival.LONG_SURVIVAL_TARGET, group, reason, is_relevant=population.model != FIVE_YEARS.name
        )
        yield GroupPredictions(MEDIAN_SURVIVAL, group, reason, is_relevant=has_glioblastoma)
        yield GroupPredictions(FIVE_YEARS, group, reason, is_relevant=not has_glioblastoma)
    elif has_glioblastoma:
        yield from predict_glioblastoma_survival(group, model_selector)
        yield from long_survival.predict_long_survival(group, model_selector)
        yield GroupPredictions(FIVE_YEARS, group, "It is for grade 2 or 3 glioma, not glioblastoma.", is_relevant=False)
    else:
        for target in (long_survival.LONG_SURVIVAL_TARGET, MEDIAN_SURVIVAL):
            yield GroupPredictions(
                target, group, "This model is for IDH-wildtype glioblastoma only.", is_relevant=False
            )
        yield from survival_curve.predict_survival_curves(group, model_selector)
        yield from malignancy.predict_malignancy_and_growth(group, model_selector)
