"""Routes that change a study. Each stores the change with its audit event; the scheduler then acts on it."""

from typing import Literal

from fastapi import APIRouter, Depends, HTTPException
from pydantic import Field, StrictFloat, StrictInt

from gbm_cds.domain.patient import Patient
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.patients.fact_entry import create_manual_fact, require_possible_dates
from gbm_cds.web.dependencies import (
    AdministratorDependency,
    StoreDependency,
    StudyDependency,
    StudyDetailDependency,
    clean_reason,
    lock_actions,
    require_administrator,
    require_current_version,
)
from gbm_cds.web.schemas import ActionResponse, ApiModel
from gbm_cds.web.study_detail import StudyDetail

router = APIRouter(
    prefix="/api/studies/{uid:path}",
    dependencies=[Depends(require_administrator), Depends(lock_actions), Depends(require_current_version)],
)
STALE_PATIENT_MESSAGE = "The study no longer names this patient; load it again."


class WithdrawalRequest(ApiModel):
    reason: str = Field(max_length=500)


class SequenceAssignmentRequest(ApiModel):
    series_uid: str
    sequence: SequenceName | Literal["other", "automatic"]


class PatientChoiceRequest(ApiModel):
    patient: Patient


class PatientConfirmationRequest(ApiModel):
    patient: Patient | None


class FactRequest(ApiModel):
    patient_id: str  # whom the person had in mind, since a study can be sent again under another
    name: str


class FactEntryRequest(FactRequest):
    value: str | StrictInt | StrictFloat
    as_of: str = ""


@router.post("/rerun")
def rerun_study(row: StudyDependency, store: StoreDependency, user: AdministratorDependency) -> ActionResponse:
    store.studies.request_rerun(row.uid, user.actor)
    return ActionResponse(done="The study is queued to be analysed again.")


@router.post("/resend")
def resend_report(row: StudyDependency, store: StoreDependency, user: AdministratorDependency) -> ActionResponse:
    issue = store.reports.get_latest_report(row.uid)
    if not (issue and store.deliveries.resend_report(issue, user.actor)):
        raise HTTPException(409, "No report on this study has been sent yet.")
    return ActionResponse(done=f"Report {issue.report.number} is queued to be sent again.")


@router.post("/withdraw")
def withdraw_results(
    body: WithdrawalRequest, row: StudyDependency, store: StoreDependency, user: AdministratorDependency
) -> ActionResponse:
    reason = clean_reason(body.reason)
    if row.withdrawn:
        raise HTTPException(409, "The results are already withdrawn.")
    store.studies.request_withdrawal(row.uid, reason, user.actor)
    return ActionResponse(done="The withdrawal is queued.")


@router.post("/sequence")
def assign_sequence(
    body: SequenceAssignmentRequest, detail: StudyDetailDependency, user: AdministratorDependency
) -> ActionResponse:
    if not (
        series := next(
            (candidate for candidate in detail.series if candidate.first_instance.series_uid == body.series_uid), None
        )
    ):
        raise HTTPException(409, "The study has no such MR series here; if its images were removed, send it again.")
    sequences = {uid: name for uid, name in detail.row.parsed_corrections.sequences.items() if uid != body.series_uid}
    if body.sequence == "automatic":
        description = f"Left the sequence of {series.title} to the rules."
    else:
        sequences[body.series_uid] = body.sequence
        title = "none of the four sequences" if body.sequence == "other" else SEQUENCE_TITLES[body.sequence]
        description = f"Marked {series.title} as {title}."
    return _save_corrections(detail, description, user.actor, sequences=sequences)


@router.post("/choose-patient")
def choose_patient(
    body: PatientChoiceRequest, detail: StudyDetailDependency, user: AdministratorDependency
) -> ActionResponse:
    if body.patient not in detail.claimants:
        raise HTTPException(
            409, STALE_PATIENT_MESSAGE if detail.claimants else "The study's images don't disagree on the patient."
        )
    description = f"Chose {_format_patient(body.patient)}; images that name anyone else are left out."
    return _save_corrections(detail, description, user.actor, chosen_patient=body.patient)


@router.post("/confirm-patient")
def confirm_patient(
    body: PatientConfirmationRequest, detail: StudyDetailDependency, user: AdministratorDependency
) -> ActionResponse:
    """With no patient, takes a confirmation back."""
    if not body.patient:
        if not (detail.is_confirmed and detail.instances):
            raise HTTPException(409, "There is no confirmation to take back, or the images have been removed.")
        return _save_corrections(detail, "Took back the confirmation of identity.", user.actor, confirmed_patient=None)
    if obstacle := STALE_PATIENT_MESSAGE if body.patient != detail.patient else detail.obstacle_to_confirming:
        raise HTTPException(409, obstacle)
    description = f"Confirmed that {_format_patient(body.patient)} is the HL7 feed's patient of that ID."
    return _save_corrections(detail, description, user.actor, confirmed_patient=body.patient)


@router.post("/facts")
def enter_fact(
    body: FactEntryRequest, detail: StudyDetailDependency, store: StoreDependency, user: AdministratorDependency
) -> ActionResponse:
    fact = create_manual_fact(body.name, body.value, body.as_of, user.actor, detail.chart)
    _require_known_patient(body, detail)
    require_possible_dates(detail.patient, [fact], store, detail.configuration.hl7)
    store.entered_facts.save_facts([(detail.chart.patient, fact)], user.actor, detail.row.uid)
    return ActionResponse(done=f"The fact is entered. {_describe_reissue(detail)}")


@router.post("/remove-fact")
def remove_fact(
    body: FactRequest, detail: StudyDetailDependency, store: StoreDependency, user: AdministratorDependency
) -> ActionResponse:
    _require_known_patient(body, detail)
    if not (filed_under := [patient for patient, fact in detail.entered if fact.entry_key == body.name]):
        raise HTTPException(409, "No such fact was entered or imported. The feed's own are corrected at their source.")
    store.entered_facts.delete_fact(filed_under, body.name, user.actor, detail.row.uid)
    return ActionResponse(done=f"The entry is removed. {_describe_reissue(detail)}")


def _describe_reissue(detail: StudyDetail) -> str:
    """Say which report a changed fact goes to."""
    later = [row for row in detail.related_studies if detail.row.is_earlier_than(row) and row.state == "reported"]
    if not later:
        return "Reports that it changes will be reissued."
    return (
        f"It goes to the patient's current report, on the study of {later[-1].study.day}. "
        "This earlier report is reissued only if a fact that it states has changed."
    )


def _require_known_patient(body: FactRequest, detail: StudyDetail) -> None:
    if obstacle := STALE_PATIENT_MESSAGE if body.patient_id != detail.patient.id else detail.obstacle_to_entering:
        raise HTTPException(409, obstacle)


def _save_corrections(detail: StudyDetail, description: str, actor: str, **change: object) -> ActionResponse:
    detail.store.studies.save_corrections(
        detail.row.uid, detail.row.parsed_corrections.model_copy(update=change), description, actor
    )
    return ActionResponse(done=description)


def _format_patient(patient: Patient) -> str:
    details = (patient.issuer, patient.birth_date and f"born {patient.birth_date}", patient.sex)
    return f"patient {patient.id} ({', '.join(str(detail) for detail in details if detail) or 'no details'})"
