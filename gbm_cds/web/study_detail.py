"""A study's series, chart and patient identity, as the study page and its actions need them."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic_core import from_json

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.analysis import Analysis
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.corrections import StudyCorrections
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.domain.images import Instance
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.person_names import is_same_name
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.mri.selection.candidates import SeriesCandidate, list_series_candidates, select_best_candidate
from gbm_cds.patients.chart_builder import list_patients
from gbm_cds.patients.identity import find_identity_conflict
from gbm_cds.patients.patient_records import find_related_studies, load_chart, load_chart_and_entries
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow
from gbm_cds.web.mri_files import MriFiles
from gbm_cds.web.schemas import IdentityStatus, PatientImageCount, ReviewStatus, SeriesEntry

ANALYSIS_PREFIX_CHARACTERS = 8192


@dataclass(frozen=True)
class StudyDetail:
    row: StudyRow
    store: Store
    configuration: Configuration

    @cached_property
    def instances(self) -> list[Instance]:
        """As they came. Empty once the images have been removed."""
        return self.store.images.list_instances(self.row.uid)

    @cached_property
    def corrected(self) -> list[Instance]:
        return self.row.parsed_corrections.apply_to_instances(self.instances, self.configuration.hl7)

    @cached_property
    def patient(self) -> Patient:
        """With the corrections, which the study's own record takes up only after its next analysis."""
        recorded, named = self.row.study.patient, [item.study.patient for item in self.corrected if item.path]
        return named[0] if named and recorded not in named else recorded

    @cached_property
    def latest_report(self) -> IssuedReport | None:
        return self.store.reports.get_latest_report(self.row.uid)

    @property
    def version(self) -> str:
        """Changes with everything that an action depends on."""
        return f"{self.row.revision}.{self.store.reports.get_latest_number(self.row.uid)}"

    @cached_property
    def related_studies(self) -> list[StudyRow]:
        """The patient's other studies, by date."""
        if self.needs_choice or self.patient.id != self.row.patient_id:
            return []
        rows = find_related_studies(self.row, self.chart, self.store, self.configuration.hl7)
        return sorted(rows, key=lambda row: (row.study.day or date.min, row.uid))

    @cached_property
    def analysis(self) -> Analysis | None:
        """The latest analysis, unless it was made while the study was another patient's."""
        analysis = self.row.parsed_analysis
        return analysis if analysis and analysis.study.patient.id == self.row.patient_id else None

    @cached_property
    def mri_files(self) -> MriFiles | None:
        mri, files, uid = self.analysis.mri if self.analysis else None, self.store.files, self.row.uid
        return MriFiles(mri, files.get_result_directory(uid), files.get_image_directory(uid)) if mri else None

    def get_slide_file(self, name: str | None) -> Path:
        assert name and self.analysis and self.analysis.slides
        return self.store.files.get_result_directory(self.row.uid) / self.analysis.slides.key / name

    def get_charted_scan(self, study_uid: str) -> ChartedScan | None:
        """Return the current report's entry for the study `study_uid`, with its registration to this study."""
        scans = self.latest_report.report.scans if self.latest_report else ()
        return next((scan for scan in scans if scan.study_uid == study_uid), None)

    @cached_property
    def _chart_and_entries(self) -> tuple[Chart, list[tuple[Patient, Fact]]]:
        return load_chart_and_entries(self.patient, self.store, self.configuration.hl7)

    @property
    def chart(self) -> Chart:
        return self._chart_and_entries[0]

    @property
    def entered(self) -> list[tuple[Patient, Fact]]:
        return self._chart_and_entries[1]

    @cached_property
    def series(self) -> list[SeriesCandidate]:
        return list_series_candidates(self.corrected, self.configuration.rules.sequences)

    @cached_property
    def claimants(self) -> dict[Patient, int]:
        """If the images disagree on whose they are: each patient that they name, with a count of images."""
        if not find_identity_conflict(self.instances, self.configuration.hl7):
            return {}
        return Counter(item.study.patient for item in self.instances if item.path)

    @cached_property
    def needs_choice(self) -> bool:
        return bool(find_identity_conflict(self.corrected, self.configuration.hl7))

    @property
    def disagrees_with_feed(self) -> bool:
        return "demographics" in self.chart.identity_conflicts

    @property
    def is_confirmed(self) -> bool:
        """A confirmation lapses when the study is sent again under another patient."""
        unconfirmed = self.row.parsed_corrections.model_copy(update={"confirmed_patient": None})
        if not (confirmed := self.row.parsed_corrections.confirmed_patient) or not self.instances:
            return bool(confirmed and confirmed.id == self.patient.id)
        return unconfirmed.apply_to_instances(self.instances, self.configuration.hl7) != self.corrected

    @cached_property
    def obstacle_to_confirming(self) -> str | None:
        if self.needs_choice or not self.disagrees_with_feed:
            return "The images and the HL7 feed are not known to disagree on birth date or sex."
        if not self.instances:
            return "The images have been removed from here; send the study again."
        confirmed = StudyCorrections(confirmed_patient=self.patient).apply_to_instances(
            self.corrected, self.configuration.hl7
        )
        charts = (
            load_chart(patient, self.store, self.configuration.hl7) for patient in {i.study.patient for i in confirmed}
        )
        if any("demographics" in chart.identity_conflicts for chart in charts):
            return "The feed's own messages describe several people under this ID; have registration correct them."
        return None

    @property
    def obstacle_to_entering(self) -> str | None:
        """An entered fact is filed under the ID, and would reach whoever else has it."""
        if not self.patient.id:
            return "The study names no patient ID, so no fact can be filed."
        if self.needs_choice or self.disagrees_with_feed:
            return "Settle whose study this is before entering a fact."
        return None

    @property
    def obstacle_to_deciding(self) -> str | None:
        """Why the current report cannot be accepted or rejected."""
        if self.row.withdrawn:
            return "The results are withdrawn."
        if not self.row.settled:
            return "The daemon is still at work on this study, so its report may change."
        if self.row.state != "reported" or not self.latest_report:
            return "The study has no current report."
        return None

    @property
    def obstacle_to_correcting(self) -> str | None:
        """Why the segmentation cannot be corrected."""
        if not (self.mri_files and self.mri_files.find_labels(self.mri_files.reference_sequence)):
            return "The study has no outline to correct."
        if not all(map(self.mri_files.has_original, self.mri_files.stacks)):
            return "The images have been removed from here; send the study again to correct its outline."
        if self.row.analysed_revision != self.row.image_revision or self.needs_choice:
            return "The study's images or corrections have changed, and it is not measured again yet."
        if self.row.withdrawn and not self.store.reviews.is_rejected(self.row):
            return "The results are withdrawn; an administrator's rerun lifts that."
        return None

    def list_baseline_entries(self) -> list[Patient]:
        """Return the patient IDs under which a person set this scan as the baseline."""
        entry = ("baseline_date", str(self.row.study.day))
        return [patient for patient, fact in self.entered if (fact.name, fact.value) == entry]

    def describe_review(self) -> ReviewStatus:
        return ReviewStatus(
            reasons=self.store.reviews.get_review_reasons(self.row.uid),
            is_rejected=self.store.reviews.is_rejected(self.row),
            is_chosen_baseline=bool(self.list_baseline_entries()),
            obstacle_to_deciding=self.obstacle_to_deciding,
            obstacle_to_correcting=self.obstacle_to_correcting,
        )

    def list_series(self) -> list[SeriesEntry]:
        chosen = [select_best_candidate(self.series, name) for name in SEQUENCES]
        counts = Counter(item.series_uid for item in self.corrected)
        return [
            SeriesEntry(
                series_uid=candidate.first_instance.series_uid,
                number=candidate.first_instance.series_number,
                description=candidate.first_instance.series_description,
                images=counts[candidate.first_instance.series_uid],
                sequence=candidate.sequence,
                assigned=candidate.first_instance.assigned,
                guessed=candidate.guessed,
                chosen=any(candidate is selected for selected in chosen),
                problem=candidate.problem,
            )
            for candidate in self.series
        ]

    def describe_identity(self) -> IdentityStatus:
        corrections, disagrees = self.row.parsed_corrections, self.disagrees_with_feed and not self.needs_choice
        messages = self.store.messages.list_usable_messages([self.patient.id]) if disagrees else []
        return IdentityStatus(
            in_images=[PatientImageCount(patient=patient, images=count) for patient, count in self.claimants.items()],
            needs_choice=self.needs_choice,
            chosen=corrections.chosen_patient if corrections.chosen_patient in self.claimants else None,
            disagrees_with_feed=disagrees,
            in_feed=[
                patient for patient in list_patients(messages, self.configuration.hl7) if patient.id == self.patient.id
            ],
            obstacle_to_confirming=self.obstacle_to_confirming,
            confirmed=corrections.confirmed_patient if self.is_confirmed else None,
            other_names=self.list_other_names(),
        )

    def list_other_names(self) -> list[str]:
        """Return the names under this ID, in any study's images or in the feed, that are not this patient's."""
        if self.needs_choice:
            return []
        patients = [
            *(item.study.patient for item in self.corrected),
            *(row.study.patient for row in self.related_studies),
        ]
        names = {patient.name for patient in patients} | {"^".join(self.chart.name[:2])}
        return sorted(name for name in names if not is_same_name(name, self.patient.name))


def get_analysis_kind(row: StudyRow) -> Literal["mri", "slide"] | None:
    """Parse only the start of the analysis, since the whole is hundreds of kilobytes."""
    fields = from_json(row.analysis[:ANALYSIS_PREFIX_CHARACTERS], allow_partial=True) if row.analysis else {}
    return "mri" if fields.get("mri") else "slide" if fields.get("slides") else None
