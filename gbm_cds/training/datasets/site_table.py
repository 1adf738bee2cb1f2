"""The site's own patients as the table that a model's trainer takes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.mri import CAVITY, LABELS_FILE
from gbm_cds.domain.stack import Stack
from gbm_cds.findings.context import get_treatment_state
from gbm_cds.pipeline.measurement import FEATURES_DIRECTORY
from gbm_cds.prognosis.malignancy import VELOCITY
from gbm_cds.slide.inference.catalog import TITLES as SLIDE_MODELS
from gbm_cds.spreadsheets.table import Spreadsheet
from gbm_cds.store.store import Store
from gbm_cds.training.datasets.site_patients import SitePatient, iterate_glioma_patients

TrainingRow = dict[str, Any]
OUTCOME_FACTS = ("dead", "death_date", "recurrence_date", "last_contact_date")


def build_site_table(finding: str, store: Store, configuration: Configuration, directory: Path) -> Spreadsheet:
    """Facts are those of first diagnosis, and patients are numbered rather than named. Scans go to `directory`."""
    rows: list[TrainingRow] = []
    for number, person in enumerate(iterate_glioma_patients(store, configuration.hl7), 1):
        facts: TrainingRow = {name: value for name, value in person.chart.values.items() if name not in OUTCOME_FACTS}
        if followed := person.follow_up:
            facts |= {"survival_days": followed[0], "dead": "yes" if followed[1] else "no"}
        rows += [
            {"patient": number} | facts | inputs for inputs in _iterate_model_inputs(finding, person, store, directory)
        ]
    if not rows:
        raise InvalidInputError(f"The site has no patient with a glioma diagnosis and with the inputs of {finding}.")
    return Spreadsheet.from_records(directory / "the site's patients", rows, ("age", "survival_days", "dead"))


def _iterate_model_inputs(finding: str, person: SitePatient, store: Store, directory: Path) -> Iterator[TrainingRow]:
    """One mapping for each of the patient's rows."""
    if finding in SLIDE_MODELS:
        yield from _iterate_first_slides(person, store)
    elif finding == "tumour_volume":
        yield from _export_corrected_scans(person, store, directory)
    else:
        untreated = [
            (analysis.study.day, analysis.mri.measurement)
            for analysis in person.analyses
            if analysis.mri and analysis.mri.measurement.volume_ml
            if get_treatment_state(analysis, person.chart) == "untreated"
        ]
        if finding == VELOCITY.target.name:
            yield from ({"scan_date": day, "volume_ml": scan.volume_ml, **scan.radiomics} for day, scan in untreated)
        else:
            yield dict(untreated[-1][1].radiomics) if untreated else {}


def _iterate_first_slides(person: SitePatient, store: Store) -> Iterator[TrainingRow]:
    from gbm_cds.slide.encoding.slide_reader import get_record_path  # it brings torch

    first = next((analysis for analysis in person.analyses if analysis.slides), None)
    recurrence = person.chart.values.get("recurrence_date")
    if not (first and first.slides) or (
        recurrence and (not first.study.day or get_date_range(str(recurrence))[0] <= first.study.day)
    ):
        return
    features = store.files.get_result_directory(first.study.uid) / FEATURES_DIRECTORY
    records = (get_record_path(features, slide) for slide in first.slides.task.slides)
    yield from ({"slide": record.absolute()} for record in records if record.exists())


def _export_corrected_scans(person: SitePatient, store: Store, directory: Path) -> Iterator[TrainingRow]:
    """Only a segmentation that a person corrected or accepted is a label, and only while its images are stored."""
    import SimpleITK as sitk

    from gbm_cds.mri.io.volumes import read_scan

    for analysis in person.analyses:
        mri = analysis.mri
        if not (mri and mri.measurement.volume_ml and "flair" in mri.task.scans):
            continue
        if not (mri.measurement.is_corrected() or store.reviews.is_segmentation_accepted(analysis.study.uid, mri.key)):
            continue
        if not Path(analysis.sample_path).exists():
            continue
        volumes: dict[str, sitk.Image] = {
            name: read_scan(scan) for name, scan in mri.task.scans.items() if isinstance(scan, Stack)
        }
        labels = sitk.ReadImage(store.files.get_result_directory(analysis.study.uid) / mri.key / LABELS_FILE)
        row: TrainingRow = {}
        for name, volume in {**volumes, "seg": (labels > 0) & (labels != CAVITY)}.items():
            row[name] = f"{mri.key}-{name}.nii"
            sitk.WriteImage(volume, directory / str(row[name]))
        yield row
