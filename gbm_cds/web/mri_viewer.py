"""The MRI viewer's manifest, and the routes that serve its volumes."""

import gzip
from datetime import date
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from gbm_cds.domain.comparison import Matrix
from gbm_cds.domain.images import Vector
from gbm_cds.domain.lesion import Lesion
from gbm_cds.domain.mri import ABNORMAL, CAVITY, CORE, ENHANCING
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.store.studies import StudyRow
from gbm_cds.web.dependencies import StudyDetailDependency, ViewerDependency, audit_read, require_viewer
from gbm_cds.web.mri_files import MriFiles
from gbm_cds.web.rendering import build_study_path
from gbm_cds.web.schemas import ApiModel
from gbm_cds.web.study_detail import StudyDetail, get_analysis_kind

READ_DESCRIPTION = "Viewed the images."
router = APIRouter(
    prefix="/api/studies/{uid:path}/mri", dependencies=[Depends(require_viewer), audit_read(READ_DESCRIPTION)]
)
REGION_PENS = {"whole": ABNORMAL, "core": CORE, "enhancing": ENHANCING, "cavity": CAVITY}


class ViewerRegion(ApiModel):
    label: int
    title: str
    colour: tuple[int, int, int]


class ViewerSequence(ApiModel):
    name: SequenceName
    title: str
    caption: str
    image_url: str
    labels_url: str | None
    editable_labels: tuple[int, ...] = ()


class ViewerEarlierScan(ApiModel):
    study_uid: str
    title: str
    sequences_url: str


class MriManifest(ApiModel):
    study_date: date | None
    measurement_key: str
    abstained: str | None
    has_originals: bool
    preview_url: str | None
    start_position: Vector | None
    sequences: list[ViewerSequence]
    regions: list[ViewerRegion]
    lesions: tuple[Lesion, ...]
    earlier_scans: list[ViewerEarlierScan]


# The colours of the overlays that the PACS gets, from the Okabe-Ito palette.
REGIONS = [
    ViewerRegion(label=ABNORMAL, title="FLAIR abnormality", colour=(240, 228, 66)),
    ViewerRegion(label=CORE, title="Core", colour=(86, 180, 233)),
    ViewerRegion(label=ENHANCING, title="Enhancing", colour=(213, 94, 0)),
    ViewerRegion(label=CAVITY, title="Cavity", colour=(0, 158, 115)),
]


def build_manifest(detail: StudyDetail) -> MriManifest | None:
    if not (files := detail.mri_files):
        return None
    measurement, base_url = files.mri.measurement, _build_base_url(detail)
    has_originals = all(map(files.has_original, files.stacks))
    has_labels = any(map(files.find_labels, files.sequences))
    return MriManifest(
        study_date=detail.row.study.day,
        measurement_key=files.mri.key,
        abstained=measurement.abstained,
        has_originals=has_originals,
        preview_url=f"{base_url}/preview.jpg" if has_originals else None,
        start_position=_get_start_position(files),
        sequences=[_describe_sequence(files, name, name, base_url) for name in files.sequences],
        regions=REGIONS if has_labels else [],
        lesions=measurement.lesions,
        earlier_scans=[
            ViewerEarlierScan(
                study_uid=row.uid,
                title=_format_scan_title(detail, row),
                sequences_url=f"{base_url}/earlier?{urlencode({'earlier': row.uid})}",
            )
            for row in _list_earlier_scans(detail)
        ],
    )


@router.get("")
def get_manifest(detail: StudyDetailDependency) -> MriManifest:
    _require_files(detail)
    manifest = build_manifest(detail)
    assert manifest
    return manifest


@router.get("/earlier")
def list_earlier_sequences(earlier: str, detail: StudyDetailDependency) -> list[ViewerSequence]:
    """Return, for each sequence of this study, the volume of the study `earlier` to show beside it."""
    files, earlier_files = _require_files(detail), _require_earlier_files(detail, earlier)
    suffix = "" if _get_transform(detail, earlier) else ", NOT REGISTERED: positions may differ"
    base_url, query = _build_base_url(detail), f"?{urlencode({'earlier': earlier})}"
    return [
        _describe_sequence(earlier_files, _match_sequence(earlier_files, name), name, base_url, query, suffix)
        for name in files.sequences
    ]


@router.get("/preview.jpg", response_class=Response)
def get_preview(detail: StudyDetailDependency) -> Response:
    """Return one slice, which the page shows while the viewer loads."""
    from gbm_cds.web.mri_volumes import render_preview  # SimpleITK is slow to import

    files = _require_files(detail)
    if not (files.sequences and files.has_original(files.sequences[0])):
        raise HTTPException(404, "The study's images have been removed from here.")
    return Response(
        render_preview(files.stacks[files.sequences[0]], _get_start_position(files)), media_type="image/jpeg"
    )


@router.get("/{sequence}/{content}.nii", response_class=Response)
def get_volume(
    sequence: SequenceName,
    content: Literal["image", "labels"],
    request: Request,
    detail: StudyDetailDependency,
    user: ViewerDependency,
    earlier: str | None = None,
) -> Response:
    """Return a NIfTI volume on the grid of `sequence`. With `earlier`, it is that study's, resampled."""
    from gbm_cds.mri.comparison.registration import convert_to_transform
    from gbm_cds.web import mri_volumes  # SimpleITK is slow to import

    files, is_label = _require_files(detail), content == "labels"
    if sequence not in files.sequences:
        raise HTTPException(404, f"The study has no {SEQUENCE_TITLES[sequence]} here.")
    current = source = mri_volumes.MriVolumes(files)
    source_sequence, transform = sequence, None
    if earlier:
        source = mri_volumes.MriVolumes(_require_earlier_files(detail, earlier))
        source_sequence = _match_sequence(source.files, sequence)
        detail.store.access_log.record_access([earlier], READ_DESCRIPTION, user.actor)
        if matrix := _get_transform(detail, earlier):
            transform = convert_to_transform(matrix)
        else:
            transform = mri_volumes.align_centres(current.read_grid(sequence), source.read_grid(source_sequence))
    if is_label and not source.files.find_labels(source_sequence):
        raise HTTPException(404, f"The {SEQUENCE_TITLES[source_sequence]} has no outline.")
    image = source.read_labels(source_sequence) if is_label else source.read_image(source_sequence)
    if earlier or is_label:
        image = mri_volumes.resample_to_grid(image, current.read_grid(sequence), transform, is_label=is_label)
    body = mri_volumes.encode_nifti(image, is_label=is_label)
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(body, media_type="application/octet-stream")
    return Response(gzip.compress(body, 1), media_type="application/octet-stream", headers={"Content-Encoding": "gzip"})


def _build_base_url(detail: StudyDetail) -> str:
    return f"/api{build_study_path(detail.row.uid)}/mri"


def _get_start_position(files: MriFiles) -> Vector | None:
    return next((lesion.centre for lesion in files.mri.measurement.lesions), None)


def _describe_sequence(
    files: MriFiles, name: SequenceName, grid_name: SequenceName, base_url: str, query: str = "", suffix: str = ""
) -> ViewerSequence:
    is_registered = name == files.reference_sequence or files.find_copy(name)
    has_labels = bool(files.find_labels(name))
    remarks = (
        SEQUENCE_TITLES[name],
        "" if files.has_original(name) else "stored 8-bit copy",
        "" if is_registered else "at the scanner's position",
        "" if has_labels else "no outline",
    )
    return ViewerSequence(
        name=grid_name,
        title=SEQUENCE_TITLES[name],
        caption=", ".join(filter(None, remarks)) + suffix,
        image_url=f"{base_url}/{grid_name}/image.nii{query}",
        labels_url=f"{base_url}/{grid_name}/labels.nii{query}" if has_labels else None,
        editable_labels=() if query else tuple(REGION_PENS[region] for region in files.list_editable_regions(name)),
    )


def _list_earlier_scans(detail: StudyDetail) -> list[StudyRow]:
    """Return the patient's earlier measured MRI studies, latest first."""
    rows = [
        row for row in detail.related_studies if row.is_earlier_than(detail.row) and get_analysis_kind(row) == "mri"
    ]
    return sorted(rows, key=lambda row: row.study.day or date.min, reverse=True)


def _format_scan_title(detail: StudyDetail, row: StudyRow) -> str:
    scan = detail.get_charted_scan(row.uid)
    return ", ".join([str(row.study.day), *(scan.roles if scan else ())])


def _get_transform(detail: StudyDetail, earlier_uid: str) -> Matrix | None:
    scan = detail.get_charted_scan(earlier_uid)
    return scan.transform if scan else None


def _match_sequence(files: MriFiles, name: SequenceName) -> SequenceName:
    return name if name in files.sequences else files.sequences[0]


def _require_files(detail: StudyDetail) -> MriFiles:
    if not detail.mri_files:
        raise HTTPException(404, "The study has no measured MRI.")
    return detail.mri_files


def _require_earlier_files(detail: StudyDetail, study_uid: str) -> MriFiles:
    row = next((row for row in _list_earlier_scans(detail) if row.uid == study_uid), None)
    if not (row and (files := StudyDetail(row, detail.store, detail.configuration).mri_files)):
        raise HTTPException(404, "`earlier` is no earlier MRI of this patient.")
    if not files.sequences:
        raise HTTPException(404, "The earlier study's images have been removed from here; send it again.")
    return files
