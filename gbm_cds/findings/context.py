"""What every assessor is given."""

from dataclasses import dataclass, field
from functools import cached_property

from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.facts import FactValue
from gbm_cds.domain.findings import Finding
from gbm_cds.domain.growth import TreatmentState
from gbm_cds.domain.mri import MriMeasurement
from gbm_cds.findings.rano.course import CourseResponse, PatientCourse, assess_course
from gbm_cds.findings.rano.diagnosis import add_diagnostic_surgery, select_primary_region
from gbm_cds.findings.rano.rules import ResponseRules
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.patients.treatment import get_treatment_state_on
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.prognosis.eligibility import EligibilityRules, has_glioma_diagnosis


@dataclass(frozen=True)
class AssessmentContext:
    case: Case
    facts: dict[str, FactValue]  # at first diagnosis
    moment: AssessmentTime
    eligibility: EligibilityRules
    response_rules: ResponseRules
    models: ModelRegistry
    include_shadow: bool
    findings: dict[str, Finding] = field(default_factory=dict)  # by name; filled as the assessors run

    @property
    def has_glioma(self) -> bool:
        return has_glioma_diagnosis(self.facts)

    @property
    def measurement(self) -> MriMeasurement | None:
        """That of this study if it is an MRI, or else of the patient's latest."""
        analysis = self.case.mri_study
        return analysis.mri.measurement if analysis and analysis.mri else None

    @cached_property
    def treatment_state(self) -> TreatmentState:
        """On the day of `measurement`."""
        return get_treatment_state(self.case.mri_study, self.case.chart) if self.case.mri_study else "unknown"

    @cached_property
    def course(self) -> PatientCourse | None:
        """The compared scans with the treatments around them; None without a glioma and a dated, measured scan."""
        scans, analysis = self.case.compared_scans, self.case.mri_study
        if not (self.has_glioma and scans and analysis and analysis.study.day):
            return None
        timeline = add_diagnostic_surgery(build_treatment_timeline(self.case.chart), self.facts)
        return PatientCourse(scans, timeline, select_primary_region(self.facts), self.treatment_state == "untreated")

    @cached_property
    def course_response(self) -> CourseResponse | None:
        return assess_course(self.course, self.response_rules) if self.course else None


def get_treatment_state(analysis: Analysis, chart: Chart) -> TreatmentState:
    return get_treatment_state_on(analysis.study.day, chart) if analysis.study.day else "unknown"
