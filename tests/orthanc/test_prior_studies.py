"""A report follows the patient's other studies, in Orthanc and in the EHR."""

import re
from dataclasses import replace

import pytest
from pydicom import dcmread

from gbm_cds.demo import hl7_messages
from tests.orthanc.test_through_orthanc import send_through_orthanc
from tests.support.dicom_tools import iter_content_items
from tests.support.orthanc import start_orthanc_services
from tests.support.scans import create_patient, create_visit, write_series

pytestmark = pytest.mark.slow


def test_late_misfiled_and_withdrawn_priors_reissue_the_current_report(tmp_path):
    current = create_visit()
    misfiled, withdrawn = (create_visit(current.patient, days_ago) for days_ago in (400, 200))
    with start_orthanc_services(tmp_path) as service:

        def get_charted_days():
            report = service.wait_for_reports(current.study_uid)[-1]
            days = [scan.day for scan in report.scans]
            message = [raw for raw in service.ehr.received if current.study_uid.encode() in raw][-1].decode()
            results = service.orthanc.fetch_results(current.study_uid)
            document = max(
                (item for item in results if "measurements" in item.SeriesDescription),
                key=lambda item: item.SeriesNumber,
            )
            assert document.SeriesDescription.startswith(f"AI v{report.number} ")
            document_text = "\r".join(item.get("TextValue", "") for item in iter_content_items(document))
            for text in (message, document_text):
                findings_text = re.sub(r"Changed since[^\r]*", "", text)  # that line names a removed study
                assert all((str(prior.day) in findings_text) == (prior.day in days) for prior in (misfiled, withdrawn))
            return days

        service.send_messages(hl7_messages.build_pathology_message(current.patient, current.day, "Glioblastoma"))
        send_through_orthanc(service, write_series(current, tmp_path / "current"), current.study_uid)
        assert get_charted_days() == [current.day]

        misfiled_paths = write_series(misfiled, tmp_path / "misfiled")
        late_paths = [*misfiled_paths, *write_series(withdrawn, tmp_path / "withdrawn")]
        send_through_orthanc(service, late_paths, withdrawn.study_uid)
        assert get_charted_days() == [misfiled.day, withdrawn.day, current.day]
        sources = service.store.reports.get_latest_report(current.study_uid).sources
        assert [source.uid for source in sources] == [misfiled.study_uid, withdrawn.study_uid]

        header = replace(misfiled, patient=create_patient()).build_header()
        for path in misfiled_paths:
            image = dcmread(path)
            image.update(header)
            image.save_as(path)
        send_through_orthanc(service, misfiled_paths, misfiled.study_uid)
        assert get_charted_days() == [withdrawn.day, current.day]

        service.store.studies.request_withdrawal(withdrawn.study_uid, "Motion.", "a tester")
        assert get_charted_days() == [current.day]
        assert "KO" in {item.Modality for item in service.orthanc.fetch_results(withdrawn.study_uid)}
