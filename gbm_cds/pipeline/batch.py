"""The pipeline on files, without a network or a store, as `gbm-cds analyse` runs it."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.analysis import Analysis, Case, Task
from gbm_cds.domain.codes import derive_chain_id
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import Instance, Study
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.mri import ABNORMAL, CORE, ENHANCING, LABELS_FILE, MriTask
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.progress import MapFunction, ProgressTracker
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SEQUENCES
from gbm_cds.mri.io.nifti_names import classify_nifti_files
from gbm_cds.mri.selection.classification import SequenceRules, classify_description
from gbm_cds.patients.chart_builder import build_chart, list_patients
from gbm_cds.patients.identity import find_identity_conflict, is_chart_patient
from gbm_cds.pipeline.analysis import build_analysis
from gbm_cds.pipeline.batch_inputs import BatchInputs, read_inputs
from gbm_cds.pipeline.measurement import compute_measurement_key, measure_task
from gbm_cds.pipeline.planning import StudyPlan, plan_study
from gbm_cds.pipeline.report_builder import ReportBuilder
from gbm_cds.slide.io.files import create_file_task

# As BraTS numbers them, and as `gbm-cds train` reads them.
BRATS_LABELS = {ABNORMAL: 2, CORE: 1, ENHANCING: 3}


@dataclass(frozen=True)
class BatchResult:
    issued_reports: list[IssuedReport]  # each patient's latest
    declined: list[str]


@dataclass(frozen=True)
class BatchRun:
    configuration: Configuration
    output_directory: Path
    track: ProgressTracker
    spread: MapFunction = map
    microns_per_pixel: float | None = None  # of a slide file, in place of its header's

    def analyse_paths(self, paths: Sequence[Path]) -> BatchResult:
        inputs = read_inputs(paths, self.configuration.hl7, self.track, skip=self.output_directory)
        plans = list(self._plan_studies(inputs))
        declined = [" ".join(study_plan.declined) for *_, study_plan in plans if not study_plan.tasks]
        if plans and len(declined) == len(plans):
            raise InvalidInputError(declined[0])
        self.output_directory.mkdir(parents=True, exist_ok=True)
        analyses = self._measure_studies([planned for planned in plans if planned[2].tasks])
        latest, directories = (
            {},
            {analysis.study.uid: self._get_study_directory(analysis.study) for analysis in analyses},
        )
        for case in self._build_cases(analyses, inputs.messages):
            issued_report = ReportBuilder(
                self.configuration, self._get_study_directory(case.analysis.study)
            ).build_report(case, directories.__getitem__)
            assert issued_report
            latest[_get_patient_key(case)] = issued_report
        reports = [issued_report.report.model_dump(mode="json", exclude_none=True) for issued_report in latest.values()]
        (self.output_directory / "findings.json").write_text(
            json.dumps(reports, indent=2, ensure_ascii=False) + "\n", encoding="utf-8"
        )
        return BatchResult(list(latest.values()), declined)

    def _plan_studies(self, inputs: BatchInputs) -> Iterator[tuple[Study, list[Instance], StudyPlan]]:
        for by_uid in inputs.studies.values():
            instances = list(by_uid.values())
            problem = find_identity_conflict(instances, self.configuration.hl7)
            yield (
                instances[0].study,
                instances,
                StudyPlan(declined=(problem,)) if problem else plan_study(instances, self.configuration.rules),
            )
        tasks: list[Task] = (
            [_build_nifti_task(inputs.nifti, self.configuration.rules.sequences)] if inputs.nifti else []
        )
        if len(inputs.slide_files) > 1:
            raise InvalidInputError(
                f"{inputs.slide_files[0]} and {inputs.slide_files[1]} name no patient; give one at a time."
            )
        if tasks := [*tasks, *(create_file_task(path, self.microns_per_pixel) for path in inputs.slide_files)]:
            yield Study(uid="", patient=self._get_single_patient(inputs)), [], StudyPlan(tuple(tasks))

    def _get_single_patient(self, inputs: BatchInputs) -> Patient:
        """NIfTI and slide files name nobody, so they go with the one patient of the HL7 files beside them."""
        patients = list_patients(inputs.messages, self.configuration.hl7)
        if len(patients) > 1 or inputs.studies:
            raise InvalidInputError(
                "NIfTI and slide files name no patient; give them alone, or with one patient's HL7 files."
            )
        return patients[0] if patients else Patient(id="")

    def _measure_studies(self, plans: Sequence[tuple[Study, list[Instance], StudyPlan]]) -> list[Analysis]:
        registry = self.configuration.rules.models
        jobs = {
            key: (task, registry, self._get_study_directory(study).absolute() / key)
            for study, _, study_plan in plans
            for task in study_plan.tasks
            for key in [compute_measurement_key(task, registry)]
        }
        for study, *_ in plans:  # nothing of an earlier run may pass for this one's
            shutil.rmtree(self._get_study_directory(study), ignore_errors=True)
        results = self.spread(measure_task, *zip(*jobs.values(), strict=True)) if jobs else iter(())
        measured = {key: next(results).model_dump_json() for key in self.track(list(jobs), "Measuring")}
        analyses = [build_analysis(*planned, registry, lambda _, key: measured[key]) for planned in plans]
        for analysis in analyses:
            if analysis.mri and not analysis.study.uid:
                labels_file = self._get_study_directory(analysis.study) / analysis.mri.key / LABELS_FILE
                measurement = analysis.mri.measurement
                self._write_nifti(
                    labels_file, bool(measurement.part_volumes_ml) or "core" in measurement.labelled_regions
                )
        return analyses

    def _write_nifti(self, labels_file: Path, has_parts: bool) -> None:
        target = self.output_directory / "segmentation.nii.gz"
        target.unlink(missing_ok=True)
        if labels_file.exists():
            labels = sitk.ReadImage(labels_file)
            sitk.WriteImage(sitk.ChangeLabel(labels, BRATS_LABELS) if has_parts else labels, target)

    def _build_cases(self, analyses: list[Analysis], messages: list[bytes]) -> list[Case]:
        """Oldest first. A patient with messages alone gets a case with no images."""
        rules = self.configuration.hl7
        single_study_cases = [
            Case(analysis=analysis, chart=build_chart(analysis.study.patient, messages, rules))
            for analysis in sorted(analyses, key=lambda analysis: analysis.sort_key)
        ]
        namesakes = {analysis.study.patient for analysis in analyses}

        def is_case_patient(case: Case, patient: Patient) -> bool:
            return bool(patient.id) and is_chart_patient(case.chart, patient, rules, namesakes)

        cases = []
        for case in single_study_cases:
            related = (
                related_case.analysis
                for related_case in single_study_cases
                if related_case is not case and is_case_patient(case, related_case.chart.patient)
            )
            cases.append(case.model_copy(update={"others": tuple(related)}))
        for patient in list_patients(messages, rules):
            if not any(is_case_patient(case, patient) for case in single_study_cases):
                chart = build_chart(patient, messages, rules)
                cases.append(Case(analysis=Analysis(study=Study(uid="", patient=patient)), chart=chart))
        return cases

    def _get_study_directory(self, study: Study) -> Path:
        return self.output_directory / derive_chain_id(study.uid or study.patient.model_dump_json())


def _get_patient_key(case: Case) -> frozenset[Study]:
    """Return the studies of the patient of `case`, which are the same for each of that patient's cases."""
    return frozenset(analysis.study for analysis in (case.analysis, *case.others))


def _build_nifti_task(files: list[Path], rules: SequenceRules) -> MriTask:
    paths_by_name = classify_nifti_files(files, partial(classify_description, rules=rules))
    if paths_by_name.keys().isdisjoint(("flair", "t1c")):
        raise InvalidInputError(
            f"{files[0].parent} has no T2-weighted FLAIR and no T1 with contrast; "
            "name their files flair.nii.gz and t1c.nii.gz."
        )
    return MriTask(
        scans={name: str(paths_by_name[name].absolute()) for name in SEQUENCES if name in paths_by_name},
        notes=tuple(f"No {SEQUENCE_TITLES[name]} was given." for name in SEQUENCES if name not in paths_by_name),
    )
