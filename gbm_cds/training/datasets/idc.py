"""TCGA's diagnostic glioma slides in the NCI Imaging Data Commons, as a training table of stored features."""

import csv
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.slide.encoding.slide_reader import CachedSlideReader
from gbm_cds.slide.inference.catalog import CODELETION, GRADE, IDH, MGMT, SURVIVAL
from gbm_cds.slide.io.files import RECORD_SUFFIX, read_slide_record
from gbm_cds.slide.selection import SlideRules
from gbm_cds.training.datasets.idc_download import download_series
from gbm_cds.training.slide.paths import load_slides
from gbm_cds.training.slide.sampling import SamplingConfig, build_sampling_config
from gbm_cds.training.slide.table import SlidePatient, iter_row_facts, read_rows
from gbm_cds.training.slide.trainer import SlideTarget, label_patients, pin_recipe
from gbm_cds.training.trainers import (
    TrainingRequest,
    long_survival_slide,
    predicted_1p19q_codeleted,
    predicted_grade_4,
    predicted_idh_mutant,
    predicted_mgmt_methylated,
)

COLLECTIONS = ["tcga_gbm", "tcga_lgg"]
DIAGNOSTIC = r"FFPE HE .*\bDX"  # the rest are frozen sections


@dataclass(frozen=True)
class IdcSeries:
    patient: str
    uuid: str  # its key prefix in the bucket
    bucket: str
    megabytes: float


def list_diagnostic_series() -> list[IdcSeries]:
    """From the index that is installed with idc-index, so with no network."""
    try:
        from idc_index_data import IDC_INDEX_PARQUET_FILEPATH
    except ImportError as error:
        raise InvalidInputError(
            "The Imaging Data Commons' index isn't installed; install gbm-cds with its `idc` extra."
        ) from error
    columns = ["PatientID", "crdc_series_uuid", "aws_bucket", "series_size_MB"]
    filters = [("collection_id", "in", COLLECTIONS), ("Modality", "==", "SM")]
    index = pd.read_parquet(IDC_INDEX_PARQUET_FILEPATH, columns=[*columns, "SeriesDescription"], filters=filters)
    chosen = index[index["SeriesDescription"].str.match(DIAGNOSTIC, na=False)]
    return [IdcSeries(*row) for row in sorted(chosen[columns].itertuples(index=False, name=None))]


def build_idc_table(
    labels: Path, finding: str, request: TrainingRequest, endpoint: str | None, announce: Callable[[str], None]
) -> Path:
    """Fetches only the slides of patients with a label for `finding`. The table is written among the checkpoints."""
    target, (table, identifier) = _get_target(finding, request), read_rows(labels)
    recipe = request.site.load_rules("slides", SlideRules).get_recipe(finding, request.recipe)
    if recipe.fine_tune or recipe.selection == "outline":
        raise InvalidInputError(
            f"The recipe {recipe.name!r} needs pixels or outlines, but only features are kept from the IDC."
        )
    barcodes = [cell.upper() for cell in table.get_column(identifier)]
    if duplicates := [barcode for barcode in barcodes if barcode and barcodes.count(barcode) > 1]:
        raise InvalidInputError(f"{labels} has {duplicates[0]} more than once; give each patient one row.")
    offered = list_diagnostic_series()
    known = {series.patient for series in offered}
    patients = [SlidePatient(*row) for row in zip(barcodes, iter_row_facts(table), strict=True) if row[0] in known]
    if not patients:
        raise InvalidInputError(
            f"No {identifier} in {labels} has a diagnostic slide; write barcodes such as TCGA-02-0001."
        )
    labelled_ids = {patient.id for patient, _ in label_patients(target, patients, labels)}
    chosen = [series for series in offered if series.patient in labelled_ids]
    sampling = build_sampling_config(pin_recipe(finding, request).model_copy(update={"variants": 0}), request)
    pending = [
        series
        for series in chosen
        if not (_is_encoded(series, sampling) or _get_rejection_path(series, sampling).exists())
    ]
    announce(
        f"{len(chosen)} diagnostic slides of {len(labelled_ids)} of the table's {len(table)} patients: "
        f"{_format_total_size(chosen)}. "
        f"Still to download: {len(pending)} slides, {_format_total_size(pending)}. "
        "Each is deleted once its features are stored; "
        f"the largest is {_format_total_size([max(chosen, key=lambda series: series.megabytes)])}."
    )
    if not all(
        {"hospital", "diagnosis_date"} & patient.facts.keys() for patient in patients if patient.id in labelled_ids
    ):
        announce("Without a hospital or a diagnosis_date for every patient, the model can't be promoted.")
    done = request.spread(_download_and_encode, [(series, endpoint, sampling) for series in pending])
    for _ in zip(request.track(pending, "Fetching slides"), done, strict=True):
        pass
    stored = [series for series in chosen if _is_encoded(series, sampling)]
    for series in (series for series in chosen if series not in stored):
        refusal = _get_rejection_path(series, sampling)
        reason = refusal.read_text(encoding="utf-8") if refusal.exists() else "The bucket has no file of it."
        announce(f"A slide of {series.patient} is left out. {reason}")
        refusal.unlink(missing_ok=True)  # it served only to resume; another run may have other rules
    column_indices = [
        index for index, name in enumerate(table.names) if name not in ("slide", "outline", "microns_per_pixel")
    ]
    cells = {
        barcode: [line[index] for index in column_indices]
        for barcode, (_, line) in zip(barcodes, table.lines, strict=True)
    }
    path = sampling.checkpoints / f"idc-{finding}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=table.separator or ",")  # which decides what a comma in a number means
        writer.writerow([*(table.headers[index] for index in column_indices), "slide"])
        writer.writerows([*cells[series.patient], _get_record_path(series, sampling)] for series in stored)
    return path


def _get_target(finding: str, request: TrainingRequest) -> SlideTarget:
    targets = {
        GRADE: predicted_grade_4.TARGET,
        IDH: predicted_idh_mutant.TARGET,
        CODELETION: predicted_1p19q_codeleted.TARGET,
        MGMT: predicted_mgmt_methylated.TARGET,
        SURVIVAL: long_survival_slide.build_target(request.site),
    }
    if finding not in targets:
        raise InvalidInputError(
            f"{finding} can't be trained from the IDC's slides; choose one of {', '.join(targets)}."
        )
    return targets[finding]


def _download_and_encode(job: tuple[IdcSeries, str | None, SamplingConfig]) -> None:
    series, endpoint, sampling = job
    directory = sampling.checkpoints / "downloads" / series.uuid
    download_series(series.bucket, series.uuid, directory, endpoint)
    if any(directory.iterdir()) and (reason := _encode_slide(directory, _get_record_path(series, sampling), sampling)):
        _get_rejection_path(series, sampling).write_text(reason, encoding="utf-8")
    shutil.rmtree(directory)


def _encode_slide(directory: Path, record: Path, sampling: SamplingConfig) -> str | None:
    """Returns what is wrong with the slide, if anything is. A fault of the encoder is raised instead."""
    try:
        slide = load_slides(directory, sampling.rules)[0]
    except InvalidInputError as reason:
        return str(reason).replace(str(directory), directory.name)
    with CachedSlideReader(slide, sampling.features) as section:
        try:
            section.load_bags(sampling.patchings)
        except Abstention as reason:
            return str(reason)
        section.save_record(record)
    return None


def _is_encoded(series: IdcSeries, sampling: SamplingConfig) -> bool:
    record = _get_record_path(series, sampling)
    return record.exists() and all(
        map(CachedSlideReader(read_slide_record(record), sampling.features).has_bag, sampling.patchings)
    )


def _get_record_path(series: IdcSeries, sampling: SamplingConfig) -> Path:
    """Among the site's features, so that the next finding downloads nothing again."""
    return sampling.features / f"idc-{series.uuid}{RECORD_SUFFIX}"


def _get_rejection_path(series: IdcSeries, sampling: SamplingConfig) -> Path:
    return sampling.checkpoints / f"{series.uuid}.refused"


def _format_total_size(chosen: list[IdcSeries]) -> str:
    return f"{sum(series.megabytes for series in chosen) / 1000:.1f} GB"
