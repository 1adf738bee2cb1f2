"""One simulated patient's course, from surgery to a second surgery, through Orthanc and an EHR."""

from datetime import date

import pytest

from gbm_cds.demo.scenarios import create_glioblastoma_scenario
from tests.orthanc.test_through_orthanc import assert_valid_objects, send_through_orthanc
from tests.support.dicom_tools import iter_content_items
from tests.support.service import get_finding, wait_until

pytestmark = pytest.mark.slow


def get_tracking_uids(results):
    """By lesion label, from the latest SR of diameters."""
    document = max(
        (item for item in results if "diameters" in item.SeriesDescription), key=lambda item: item.SeriesNumber
    )
    items = list(iter_content_items(document))
    labels = [
        item.TextValue
        for item in items
        if item.ValueType == "TEXT" and item.ConceptNameCodeSequence[0].CodeValue == "112039"
    ]
    uids = [
        item.UID
        for item in items
        if item.ValueType == "UIDREF" and item.ConceptNameCodeSequence[0].CodeValue == "112040"
    ]
    return dict(zip(labels, uids, strict=True))


def test_a_course_gives_the_right_chain_of_reports(services, tmp_path):
    scans = []
    for step in create_glioblastoma_scenario(tmp_path, date.today()).steps:
        services.send_messages(*(path.read_bytes() for path in step.messages))
        if step.images:
            send_through_orthanc(services, step.images, step.study_uid)
            scans.append(step.study_uid)
        else:  # pathology reissues the report on the scan before surgery
            wait_until(lambda: "mgmt" in services.wait_for_reports(scans[0])[-1].facts)
            assert get_finding(services.wait_for_reports(scans[0])[-1], "long_survival_clinical").value
    follow_ups = [services.wait_for_reports(study_uid)[-1] for study_uid in scans[1:]]
    expected = ["baseline", "preliminary_progression", "progressive_disease", "baseline"]
    assert [get_finding(report, "response_category").value for report in follow_ups] == expected
    baseline, preliminary, confirmed, reoperated = follow_ups
    assert [get_finding(report, "new_lesion_count").value for report in (preliminary, confirmed)] == [0, 1]
    assert not [finding for report in (baseline, reoperated) for finding in report.findings if finding.unit == "%"]
    assert [scan.study_uid for scan in confirmed.scans if scan.is_baseline] == [baseline.study_uid]

    messages = [message.decode() for message in services.ehr.received if confirmed.study_uid.encode() in message]
    assert "|progressive_disease^progressive disease^99GBMCDS|" in messages[-1]
    assert "|NM|enhancing_change_from_nadir^" in messages[-1]
    earlier_results, results = (services.orthanc.fetch_results(report.study_uid) for report in (preliminary, confirmed))
    earlier_uids, uids = map(get_tracking_uids, (earlier_results, results))
    assert earlier_uids["E1"] == uids["E1"] and set(uids.values()) - set(earlier_uids.values())
    by_kind = [
        next(item for item in results if kind in item.SeriesDescription)
        for kind in ("comparison", "subtraction", "diameters", "measurements")
    ]
    assert_valid_objects(by_kind, tmp_path)
