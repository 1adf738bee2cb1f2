"""The analysis of a study's images, and the case from which a report is built."""

import hashlib
from collections.abc import Sequence
from datetime import date

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.comparison import ComparedScan
from gbm_cds.domain.images import Study
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.domain.record import Record
from gbm_cds.domain.slide import SlideMeasurement, SlideTask

Task = MriTask | SlideTask
# Raise it with any change to the code that alters a comparison, so that cached ones aren't taken for new.
COMPARISON_VERSION = 1


class MeasuredMri(Record):
    key: str  # names the measurement's directory
    task: MriTask
    measurement: MriMeasurement


class MeasuredSlides(Record):
    key: str
    task: SlideTask
    measurement: SlideMeasurement


class Analysis(Record):
    study: Study
    mri: MeasuredMri | None = None
    slides: MeasuredSlides | None = None
    declined: tuple[str, ...] = ()
    sample_path: str = ""  # an image from which results copy the patient and study attributes

    @property
    def kinds(self) -> set[str]:
        return {measured.task.kind for measured in (self.mri, self.slides) if measured}

    @property
    def is_empty(self) -> bool:
        return not self.kinds

    @property
    def sort_key(self) -> tuple[date, str]:
        return self.study.day or date.min, self.study.uid


class Case(Record):
    """One study, with what else is known of its patient."""

    analysis: Analysis
    chart: Chart
    others: tuple[Analysis, ...] = ()
    notes: tuple[str, ...] = ()
    compared_scans: tuple[ComparedScan, ...] = ()  # up to `mri_study`; added before the assessment

    @property
    def mri_study(self) -> Analysis | None:
        """This study if it is an MRI, or else the patient's latest."""
        return (
            self.analysis
            if self.analysis.mri
            else _get_latest_analysis([analysis for analysis in self.others if analysis.mri])
        )

    @property
    def slide_study(self) -> Analysis | None:
        return (
            self.analysis
            if self.analysis.slides
            else _get_latest_analysis([analysis for analysis in self.others if analysis.slides])
        )


def compute_comparison_key(analyses: Sequence[Analysis]) -> str:
    """Name the job and the cache file of the comparison of `analyses`, which are MRI studies oldest first."""
    scans = [(analysis.sort_key, analysis.mri and analysis.mri.key) for analysis in analyses]
    return f"comparison-{hashlib.sha256(repr([COMPARISON_VERSION, *scans]).encode()).hexdigest()[:20]}"


def _get_latest_analysis(analyses: list[Analysis]) -> Analysis | None:
    return max(analyses, key=lambda analysis: analysis.sort_key, default=None)
