"""A store with queued reports of placeholder files, and no daemon."""

from datetime import UTC, date, datetime

from pydicom.dataset import FileMetaDataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, SegmentationStorage, generate_uid

from gbm_cds.config.settings import Settings
from gbm_cds.delivery import outbox, transports
from gbm_cds.delivery.routes import get_routes, get_withdrawal_routes
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.findings import Report
from gbm_cds.domain.images import Study
from gbm_cds.domain.issued_report import IssuedReport, ResultSeries
from gbm_cds.domain.patient import Patient
from gbm_cds.store.store import Store
from tests.support.service import wait_until

NOW = datetime.now(UTC)


class OutboxSite:
    """A store and the outboxes of its destinations."""

    def __init__(self, directory, **settings):
        self.store, self.settings = Store(directory), Settings(**settings)
        self.outboxes = [
            outbox.Outbox(item, self.store) for item in transports.create_transports(self.settings).values()
        ]

    def issue_report(self, study_uid, patient_id, **fields):
        """Queue a SEG, two PDFs and an ORU whose control ID is `patient_id` and the report's number."""
        self.store.studies.begin_fetch(Study(uid=study_uid, patient=Patient(id=patient_id)))
        chain, directory = self.store.reports.list_reports(study_uid), self.store.files.get_result_directory(study_uid)
        number, files = len(chain) + 1, []
        directory.mkdir(parents=True, exist_ok=True)
        for sop_class in (SegmentationStorage, EncapsulatedPDFStorage, EncapsulatedPDFStorage):
            dataset = create_dataset(SOPClassUID=sop_class, SOPInstanceUID=generate_uid(), PatientID=patient_id)
            dataset.file_meta = FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            files.append(f"{dataset.SOPInstanceUID}.dcm")
            dataset.save_as(directory / files[-1], enforce_file_format=True)
        (directory / f"{number}.hl7").write_text(f"MSH|^~\\&|||||||ORU^R01|{patient_id}-{number}|P|2.5.1\r")
        times = {"issued_at": NOW, "moment": AssessmentTime(today=date.today())}
        report = Report(patient_id=patient_id, study_uid=study_uid, number=number, **times, **fields)
        issued_report = IssuedReport(
            report=report,
            summary="",
            chart=Chart(patient=Patient(id=patient_id)),
            series=[ResultSeries(kind="pdf", basis="", uid="1", files=files)],
            message_file=f"{number}.hl7",
        )
        if report.withdrawn:
            routes = get_withdrawal_routes(issued_report, chain, self.store.deliveries.list_deliveries(study_uid))
        else:
            routes = get_routes(issued_report, self.settings, {"mri"})
        assert self.store.reports.add_report(self.store.studies.get_study(study_uid), issued_report, "", routes)

    def send_until(self, condition):
        def dispatch_and_check():
            for item in self.outboxes:
                item.dispatch_deliveries()
            return condition()

        wait_until(dispatch_and_check, 25)  # less than the timeouts of a peer that doesn't respond

    def list_states(self, study_uid):
        return [row.state for row in self.store.deliveries.list_deliveries(study_uid)]

    def get_error(self, study_uid, index=0):
        return self.store.deliveries.list_deliveries(study_uid)[index].error
