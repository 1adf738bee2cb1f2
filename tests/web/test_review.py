"""Review actions as far as the store. `test_review_station.py` follows them to the PACS and the EHR."""

from datetime import datetime

import highdicom
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from gbm_cds.demo import hl7_messages
from gbm_cds.domain.findings import Finding
from gbm_cds.domain.review import Review
from gbm_cds.store.reviews import list_review_reasons
from gbm_cds.training.evaluation.review_scores import compute_review_metrics
from tests.web.console_site import DAY, REPORTED, UIDS, create_cube_volumes

UID = UIDS["reported"]


@pytest.fixture
def reviewer_console(secured_console):
    assert secured_console.sign_in("rita").ok
    return secured_console


def get_measurement_key(console):
    return console.get(f"/api/studies/{UID}/mri").json()["measurement_key"]


def read_correction_positions(console):
    """Return the segment labels of the stored SEG, and the LPS position of each voxel of its first segment."""
    (instance,) = [instance for instance in console.store.images.list_instances(UID) if instance.segments]
    volume = highdicom.seg.segread(instance.path).get_volume()
    indices = np.argwhere(volume.array[..., 0])
    positions = volume.map_indices_to_reference(indices) if len(indices) else np.empty((0, 3))
    return [segment.label for segment in instance.segments], {*map(tuple, positions.round().tolist())}


def test_an_acceptance_names_the_reviewer_and_holds_for_that_report_only(reviewer_console):
    assert reviewer_console.post_action("reported", "accept", report_number=1, response_rating="stable_disease").ok
    review = reviewer_console.store.reviews.get_acceptance(UID, 1)
    assert (review.reviewer, review.reviewer_name, review.response_rating) == (
        "rita",
        "SIMULATED^Rita",
        "stable_disease",
    )
    assert abs((datetime.now().astimezone() - review.reviewed_at).total_seconds()) < 600
    assert reviewer_console.store.reviews.get_acceptance(UID, 2) is None
    assert not reviewer_console.get_row("reported").settled


def test_a_decision_that_cannot_apply_is_refused_and_changes_nothing(reviewer_console):
    before, key = reviewer_console.store.studies.list_studies(), get_measurement_key(reviewer_console)
    brush = {"measurement_key": key, "sequence": "flair"}
    for study, action, body, status, words in (
        ("reported", "accept", {"report_number": 2}, 409, "report 1 is current"),
        ("reported", "accept", {"report_number": 1, "response_rating": "fine"}, 400, "`response_rating`"),
        ("declined", "accept", {"report_number": 1}, 409, "no current report"),
        ("reported", "reject", {"report_number": 1, "reason": " "}, 400, "`reason`"),
        ("reported", "remove-lesion", {"measurement_key": "older", "lesion_number": 1}, 409, "has changed"),
        ("reported", "remove-lesion", {"measurement_key": key, "lesion_number": 2}, 400, "`lesion_number`"),
        ("declined", "remove-lesion", {"measurement_key": key, "lesion_number": 1}, 409, "no outline"),
        ("reported", "correct-outline", brush | {"runs": []}, 400, "unchanged"),
        ("reported", "correct-outline", brush | {"runs": [[14336, 1, 1]]}, 400, "beyond"),
        ("reported", "correct-outline", brush | {"runs": [[0, 1, 9]]}, 400, "`runs`"),
        ("reported", "correct-outline", brush | {"runs": [[0, 1, 1]], "sequence": "t2"}, 400, "No region"),
        ("declined", "baseline", {"is_baseline": True}, 409, "Only a measured MRI"),
        ("reported", "baseline", {"is_baseline": False}, 409, "Nobody has set"),
    ):
        response = reviewer_console.post_action(study, action, **body)
        assert (response.status_code, words in response.json()["error"]) == (status, True), (action, response.text)
    assert reviewer_console.store.studies.list_studies() == before


def test_a_report_cannot_be_accepted_anonymously_or_while_it_may_change(console):
    assert console.post_action("reported", "accept", report_number=1).status_code == 403
    console.post_action("reported", "facts", patient_id=REPORTED.id, name="karnofsky", value=70)
    assert "still at work" in console.post_action("reported", "reject", report_number=1, reason="Wrong.").text


def test_a_brush_stroke_is_stored_as_a_seg_at_the_painted_position(reviewer_console):
    labels = nibabel.Nifti1Image.from_bytes(reviewer_console.get(f"/api/studies/{UID}/mri/flair/labels.nii").content)
    painted = (3, 5, 1)
    runs = [[int(np.ravel_multi_index(painted, labels.shape, order="F")), 1, 1]]
    body = {"measurement_key": get_measurement_key(reviewer_console), "sequence": "flair", "runs": runs}
    assert reviewer_console.post_action("reported", "correct-outline", **body).ok
    cube = {(4 * x, 4 * y, 8 * z) for x in range(18, 26) for y in range(8, 16) for z in (7, 8)}
    position = tuple(nibabel.affines.apply_affine(labels.affine, painted) * [-1, -1, 1])
    assert read_correction_positions(reviewer_console) == (["Whole tumour"], cube | {position})
    assert reviewer_console.post_action("reported", "correct-outline", **body).status_code == 409


def test_a_correction_lifts_a_rejection_but_not_an_administrators_withdrawal(reviewer_console):
    removal = {"measurement_key": get_measurement_key(reviewer_console), "lesion_number": 1}
    reviewer_console.store.studies.request_withdrawal(UID, "Wrong patient.", "ada")
    assert reviewer_console.post_action("reported", "remove-lesion", **removal).status_code == 409
    reviewer_console.store.studies.request_rerun(UID, "ada")
    reviewer_console.measure_study(UID, *create_cube_volumes())
    reviewer_console.set_state(UID, "reported", "Report 1 is current.")
    removal["measurement_key"] = get_measurement_key(reviewer_console)
    assert reviewer_console.post_action("reported", "reject", report_number=1, reason="An artefact.").ok
    assert reviewer_console.get_row("reported").withdrawn == "Rejected on review: An artefact."
    assert reviewer_console.post_action("reported", "remove-lesion", **removal).ok
    assert reviewer_console.get_row("reported").withdrawn is None
    assert read_correction_positions(reviewer_console) == (["Whole tumour"], set())


def test_the_baseline_is_set_and_taken_back(reviewer_console):
    for is_baseline, expected in ((True, [str(DAY)]), (False, [])):
        assert reviewer_console.post_action("reported", "baseline", is_baseline=is_baseline).ok
        study = reviewer_console.get_study("reported")
        assert study["review"]["is_chosen_baseline"] == is_baseline
        assert [fact["value"] for fact in study["chart"]["history"] if fact["name"] == "baseline_date"] == expected


def test_the_review_view_holds_conflicts_and_held_studies(console):
    def list_queue():
        page = console.get("/api/studies?view=review").json()
        assert page["needing_review"] == len(page["studies"])
        return {study["study_uid"]: study["review_reasons"] for study in page["studies"]}

    assert list_queue() == {UIDS["held"]: []}
    for result in ("Methylated", "Unmethylated"):
        console.store_message(hl7_messages.build_mgmt_message(REPORTED, DAY.replace(day=1 + len(result) // 2), result))
    console.issue_report(UID, *create_cube_volumes())
    assert list_queue() == {UIDS["held"]: [], UID: ["conflict"]}


def test_a_doubtful_segmentation_is_queued_for_review(console):
    console.issue_report(UID, *create_cube_volumes(), uncertain_ml=2, notes=("Doubtful.",))
    assert console.get_study("reported")["review"]["reasons"] == ["check_images"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"name": "response_category", "value": "preliminary_progression"}, ["progression"]),
        ({"name": "response_category", "value": "progressive_disease"}, ["progression"]),
        ({"name": "response_category", "value": "stable_disease"}, []),
        ({"name": "new_lesion_count", "value": 1}, ["new_lesion"]),
        ({"name": "new_lesion_count", "value": 0}, []),
    ],
)
def test_which_findings_need_a_person(console, fields, expected):
    report = console.store.reports.get_latest_report(UID).report
    report = report.model_copy(update={"findings": (Finding.model_construct(**fields),)})
    assert list_review_reasons(report, awaits_acceptance=False) == expected
    assert list_review_reasons(report, awaits_acceptance=True) == [*expected, "awaiting_acceptance"]


@pytest.mark.slow
def test_reviews_become_the_segmenters_local_figures(serve):
    """Three segmentations are accepted, and five are corrected to half their size: a Dice of 2/3."""
    console, (volume, labels) = serve(empty=True), create_cube_volumes()
    halved = sitk.Image(labels)
    halved[:, :, 8] = 0
    review = Review(reviewer="rita", reviewer_name="R", organization="O", reviewed_at=datetime.now(), report_number=1)
    for number in range(8):
        uid = f"2.25.{number + 1}"
        console.receive_series(uid, REPORTED.model_copy(update={"id": f"SIM-{number}"}), volume)
        console.measure_study(uid, volume, labels)
        if number < 3:
            assert console.store.reviews.accept_report(console.store.studies.get_study(uid), review, "rita")
            continue
        console.store.reviews.record_correction(console.store.studies.get_study(uid), "Corrected.", "rita")
        console.receive_series(uid, REPORTED.model_copy(update={"id": f"SIM-{number}"}), volume, "t2")  # another key
        console.measure_study(uid, volume, halved, corrected_regions=("whole",))
    accepted, dice = compute_review_metrics("simulated", console.store)
    assert (accepted.value, accepted.patients) == (0.375, 8)
    assert accepted.interval == pytest.approx((0.1368, 0.6943), abs=1e-4)  # Wilson's, for 3 of 8
    assert (dice.value, dice.patients) == (pytest.approx(2 / 3, abs=1e-4), 5)
    assert compute_review_metrics("site-1", console.store) == []
