"""Routes with which a reviewer accepts or rejects a report, corrects its segmentation, or sets the baseline."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Depends, HTTPException
from pydantic import Field, NonNegativeInt, PositiveInt

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.domain.mri import CAVITY
from gbm_cds.domain.review import RESPONSE_RATINGS, Review
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.patients.fact_entry import create_manual_fact
from gbm_cds.web.dependencies import (
    STALE_MESSAGE,
    ReviewerDependency,
    StudyDetailDependency,
    clean_reason,
    lock_actions,
    require_current_version,
    require_reviewer,
)
from gbm_cds.web.mri_files import MriFiles
from gbm_cds.web.schemas import ActionResponse, ApiModel
from gbm_cds.web.sessions import AuthenticatedUser
from gbm_cds.web.study_detail import StudyDetail

if TYPE_CHECKING:
    from gbm_cds.web.segmentation_edits import RegionMasks

router = APIRouter(
    prefix="/api/studies/{uid:path}",
    dependencies=[Depends(require_reviewer), Depends(lock_actions), Depends(require_current_version)],
)


class DecisionRequest(ApiModel):
    report_number: int = Field(description="The report that the reviewer read")


class AcceptanceRequest(DecisionRequest):
    response_rating: str | None = Field(None, examples=list(RESPONSE_RATINGS))


class RejectionRequest(DecisionRequest):
    reason: str = Field(max_length=500)


class CorrectionRequest(ApiModel):
    measurement_key: str = Field(description="From the viewer's manifest: the segmentation that the reviewer saw")


class LesionRemovalRequest(CorrectionRequest):
    lesion_number: PositiveInt


class BrushRequest(CorrectionRequest):
    sequence: SequenceName
    runs: list[tuple[NonNegativeInt, PositiveInt, Annotated[int, Field(ge=0, le=CAVITY)]]] = Field(
        description="First voxel index, length and label of each run, in the order of the sequence's labels.nii"
    )


class BaselineRequest(ApiModel):
    is_baseline: bool


@router.post("/accept")
def accept_report(body: AcceptanceRequest, detail: StudyDetailDependency, user: ReviewerDependency) -> ActionResponse:
    if not user.signed_in:
        raise HTTPException(403, "An accepted report names its reviewer, so sign in; see `gbm-cds users add`.")
    _require_reviewable_report(body, detail)
    if rating := body.response_rating or None:
        if rating not in RESPONSE_RATINGS:
            raise InvalidInputError(f"`response_rating` is {rating!r}; choose one of {', '.join(RESPONSE_RATINGS)}.")
        if not detail.mri_files:
            raise InvalidInputError("`response_rating` is for an MRI study.")
    assert detail.latest_report
    current_review = detail.latest_report.report.review
    if current_review and current_review.response_rating == rating:
        raise HTTPException(409, f"Report {body.report_number} is already accepted, with this rating.")
    settings = detail.configuration.settings
    review = Review(
        reviewer=user.name,
        reviewer_name=user.full_name or user.name,
        organization=settings.organization or settings.ehr_facility or settings.ae_title,
        reviewed_at=datetime.now().astimezone().replace(microsecond=0),
        report_number=body.report_number,
        response_rating=rating,
    )
    if not detail.store.reviews.accept_report(detail.row, review, user.actor):
        raise HTTPException(409, STALE_MESSAGE)
    return ActionResponse(done=f"Report {body.report_number} is accepted. The verified report is being issued.")


@router.post("/reject")
def reject_report(body: RejectionRequest, detail: StudyDetailDependency, user: ReviewerDependency) -> ActionResponse:
    reason = clean_reason(body.reason)
    _require_reviewable_report(body, detail)
    if not detail.store.reviews.reject_report(detail.row, body.report_number, reason, user.actor):
        raise HTTPException(409, STALE_MESSAGE)
    return ActionResponse(done=f"Report {body.report_number} is rejected, and its results are being withdrawn.")


@router.post("/remove-lesion")
def remove_lesion(
    body: LesionRemovalRequest, detail: StudyDetailDependency, user: ReviewerDependency
) -> ActionResponse:
    from gbm_cds.web import segmentation_edits  # slow to import

    files = _require_correctable_segmentation(body, detail)
    if body.lesion_number > len(lesions := files.mri.measurement.lesions):
        raise InvalidInputError(f"`lesion_number` is {body.lesion_number}, but there are {len(lesions)} lesions.")
    lesion, masks = lesions[body.lesion_number - 1], segmentation_edits.remove_lesion(files, body.lesion_number - 1)
    description = f"Removed lesion {body.lesion_number} ({format_quantity(lesion.volume_ml, 'mL')}, {lesion.side})."
    return _save_correction(detail, files.reference_sequence, masks, description, user)


@router.post("/correct-outline")
def correct_segmentation(body: BrushRequest, detail: StudyDetailDependency, user: ReviewerDependency) -> ActionResponse:
    from gbm_cds.reports.dicom.manual_segmentation import SEGMENT_LABELS
    from gbm_cds.web import segmentation_edits  # slow to import

    files, title = _require_correctable_segmentation(body, detail), SEQUENCE_TITLES[body.sequence]
    if not files.list_editable_regions(body.sequence):
        raise InvalidInputError(f"No region is measured on the {title}, so none can be corrected there.")
    masks = segmentation_edits.apply_brush_runs(files, body.sequence, body.runs)
    regions = ", ".join(SEGMENT_LABELS[region].lower() for region in masks)
    return _save_correction(detail, body.sequence, masks, f"Corrected the outline on the {title}: {regions}.", user)


@router.post("/baseline")
def set_baseline(body: BaselineRequest, detail: StudyDetailDependency, user: ReviewerDependency) -> ActionResponse:
    """Make this scan the baseline of the patient's later scans, up to any later baseline; or undo that."""
    if obstacle := detail.obstacle_to_entering:
        raise HTTPException(409, obstacle)
    if not (detail.mri_files and (day := detail.row.study.day)):
        raise HTTPException(409, "Only a measured MRI study with a date can be the baseline.")
    entered_facts, uid = detail.store.entered_facts, detail.row.uid
    fact = create_manual_fact("baseline_date", str(day), "", user.actor, detail.chart)
    if body.is_baseline:
        entered_facts.save_facts([(detail.chart.patient, fact)], user.actor, uid)
        return ActionResponse(
            done="This scan is now the baseline, up to any later one. Reports that it changes will be reissued."
        )
    if not (patients := detail.list_baseline_entries()):
        raise HTTPException(409, "Nobody has set this scan as the baseline.")
    entered_facts.delete_fact(patients, fact.entry_key, user.actor, uid)
    return ActionResponse(done="The rules choose the baseline again. Reports that it changes will be reissued.")


def _require_correctable_segmentation(body: CorrectionRequest, detail: StudyDetail) -> MriFiles:
    if detail.obstacle_to_correcting:
        raise HTTPException(409, detail.obstacle_to_correcting)
    assert detail.mri_files
    if body.measurement_key != detail.mri_files.mri.key:
        raise HTTPException(409, STALE_MESSAGE)
    return detail.mri_files


def _save_correction(
    detail: StudyDetail, sequence: SequenceName, masks: RegionMasks, description: str, user: AuthenticatedUser
) -> ActionResponse:
    """Store the SEG before lifting a rejection, so that the rejected segmentation is never reported again."""
    from gbm_cds.web.segmentation_edits import write_correction

    assert detail.mri_files
    store = detail.store
    store.images.save_instance(
        write_correction(detail.mri_files.stacks[sequence], masks, user.full_name or user.name, store.files.incoming)
    )
    store.reviews.record_correction(detail.row, description, user.actor)
    return ActionResponse(done=f"{description} The study is being measured again.")


def _require_reviewable_report(body: DecisionRequest, detail: StudyDetail) -> None:
    if detail.obstacle_to_deciding:
        raise HTTPException(409, detail.obstacle_to_deciding)
    assert detail.latest_report
    if body.report_number != (current_number := detail.latest_report.report.number):
        raise HTTPException(409, f"`report_number` is {body.report_number}, but report {current_number} is current.")
