"""A store filled directly with simulated patients, and the console served on it. No scheduler runs."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import requests
import SimpleITK as sitk
from sqlalchemy import select

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.demo.scanner import SimulatedVisit, build_mr_series, save_images
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.analysis import Case
from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.domain.lesion import Lesion
from gbm_cds.domain.mri import BACKGROUND_FILE, LABELS_FILE, MriMeasurement
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.hl7_mapping.envelope import read_envelope
from gbm_cds.patients.patient_records import load_chart
from gbm_cds.pipeline.analysis import build_analysis
from gbm_cds.pipeline.planning import plan_study
from gbm_cds.store.store import Store
from gbm_cds.store.tables import events
from gbm_cds.web.app import create_app
from gbm_cds.web.server import WebServer

DAY = date.today() - timedelta(days=20)
PASSWORD = "correct horse battery"
# Nothing listens there, and nothing here sends.
PEERS = {"pacs": "PACS@127.0.0.1:4242", "ehr": "127.0.0.1:2576"}
BY_FORMULA = ModelIdentity(
    name="tumour_volume", version="simulated", checksum="0" * 64, in_service=True, performance="A simulated outline"
)
MARKUP = "<script>alert(1)</script>"
UIDS = {name: f"2.25.{number}" for number, name in enumerate(("reported", "held", "mismatched", "declined"), 1)}
REPORTED = Patient(id="SIM-REPORTED", name=f"{MARKUP}^Zebulon'\"", birth_date=date(1961, 3, 14), sex="male")
FIRST = Patient(id="SIM-FIRST", name="SIMULATED^First", birth_date=date(1970, 1, 2), sex="female")
SECOND = Patient(id="SIM-SECOND'\"><b>", name="SIMULATED^Second", birth_date=date(1980, 5, 6), sex="male")
MISMATCHED = Patient(id="SIM-MISMATCHED", name="SIMULATED^Mismatched", birth_date=date(1955, 7, 8), sex="female")
AS_REGISTERED = MISMATCHED.model_copy(update={"birth_date": date(1955, 8, 7)})
DECLINED = Patient(id="SIM-DECLINED", name="SIMULATED^Müller=模擬^患者")
GLIOBLASTOMA = "Brain, left frontal lobe, resection: Glioblastoma, IDH-wildtype, CNS WHO grade 4."


def create_cube_volumes(slices=14):
    """An even grey volume, with a cube of 8 by 8 by 2 voxels to outline."""
    labels = np.zeros((slices, 32, 32), np.uint8)
    labels[slices // 2 : slices // 2 + 2, 8:16, 18:26] = 1
    images = [sitk.GetImageFromArray(voxels) for voxels in (np.full_like(labels, 90), labels)]
    for image in images:
        image.SetSpacing((4, 4, 8))
    return images


@dataclass
class ConsoleSite:
    root: object
    options: dict = field(default_factory=lambda: PEERS)
    ticking: bool = True
    url: str = ""
    transports: dict = field(default_factory=dict)  # the destinations that the health checks call

    def __post_init__(self):
        self.configuration = load_configuration(Site.create(self.root), **self.options)
        self.store = Store(self.root)

    def receive_series(self, uid, patient, volume, sequence="flair", accession=None, day=DAY, **changes):
        images = list(
            build_mr_series(volume, sequence, SimulatedVisit(patient, day, accession or f"ACC{uid[5:]}", uid))
        )
        for image in images:
            image.update(changes)
        for path in save_images(images, self.store.files.incoming):
            self.store.images.save_instance(read_instance(path))

    def store_message(self, message):
        envelope = read_envelope(message, self.configuration.hl7)
        self.store.messages.save_message(
            message, envelope.patient_ids, usable=envelope.usable, merges=False, glioma=True
        )

    def set_state(self, uid, state, detail, settled=True):
        self.store.studies.set_state(self.store.studies.get_study(uid), state, detail, settled=settled)

    def save_analysis(self, uid, measure):
        """Plan the study, and store the analysis whose measurement `measure(task, key)` gives."""
        store, rules, row = self.store, self.configuration.rules, self.store.studies.get_study(uid)
        instances = store.images.list_instances(uid)
        analysis = build_analysis(row.study, instances, plan_study(instances, rules), rules.models, measure)
        store.studies.save_analysis(row, analysis)
        return analysis

    def measure_study(self, uid, backdrop, labels, **changes):
        """Store an analysis with `labels` as the network's segmentation."""
        directory = self.store.files.get_result_directory(uid)

        def write_measurement(task, key):
            (directory / key).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(backdrop, directory / key / BACKGROUND_FILE)
            sitk.WriteImage(labels, directory / key / LABELS_FILE)
            indices = np.argwhere(sitk.GetArrayViewFromImage(labels))
            volume_ml, lesions = len(indices) * np.prod(labels.GetSpacing()) / 1000, ()
            if volume_ml:
                x_mm, y_mm = (np.ptp(indices, axis=0)[:0:-1] + 1) * labels.GetSpacing()[:2]
                size = {"long_diameter_mm": max(x_mm, y_mm), "perpendicular_diameter_mm": min(x_mm, y_mm)}
                centre = labels.TransformContinuousIndexToPhysicalPoint(indices.mean(0)[::-1].tolist())
                lesions = (Lesion(volume_ml=volume_ml, centre=centre, side="left", **size),)
            fields = {"volume_ml": volume_ml, "lesions": lesions, "log_volume_error": 0.1}
            return MriMeasurement(fingerprint="drawn", model=BY_FORMULA, **fields | changes).model_dump_json()

        return self.save_analysis(uid, write_measurement)

    def issue_report(self, uid, backdrop, labels, shadow=None, **changes):
        """Issue and deliver the next report, with `labels` as the network's segmentation."""
        from gbm_cds.delivery.routes import get_routes
        from gbm_cds.pipeline.report_builder import ReportBuilder

        store, analysis = self.store, self.measure_study(uid, backdrop, labels, **changes)
        row, directory = store.studies.get_study(uid), store.files.get_result_directory(uid)
        case = Case(analysis=analysis, chart=load_chart(row.study.patient, store, self.configuration.hl7))
        issue = ReportBuilder(self.configuration, directory, store.reports.get_latest_report(uid)).build_report(
            case, store.files.get_result_directory
        )
        issue = issue.model_copy(update={"shadow": shadow}) if shadow else issue
        assert store.reports.add_report(row, issue, "", get_routes(issue, self.configuration.settings, {"mri"}))
        self.set_state(uid, "reported", f"Report {issue.report.number} is current.")
        for delivery in store.deliveries.list_deliveries(uid):
            if delivery.state == "waiting":
                store.deliveries.mark_delivered(delivery)

    @contextmanager
    def serve_console(self):
        """Always on loopback, whatever `listen` says."""
        server = WebServer("127.0.0.1", 0)
        server.start(create_app(self.configuration, self.store, lambda: self.ticking, self.transports))
        self.url = f"http://127.0.0.1:{server.port}"
        try:
            with requests.Session() as self.client:
                self.client.trust_env = False
                yield self
        finally:
            server.stop()
            self.store.database.engine.dispose()

    def get(self, path, **options):
        return self.client.get(self.url + path, timeout=60, **options)

    def post(self, path, body=None, **options):
        return self.client.post(self.url + path, json=body or {}, timeout=60, **options)

    def get_study(self, name):
        return self.get(f"/api/studies/{UIDS[name]}").json()

    def post_action(self, study, action, **body):
        return self.post(f"/api/studies/{UIDS[study]}/{action}", body)

    def sign_in(self, name, password=PASSWORD):
        return self.post("/api/sign-in", {"name": name, "password": password})

    def get_row(self, name):
        return self.store.studies.get_study(UIDS[name])

    def list_audit_events(self):
        return [
            (event.actor, event.text)
            for event in self.store.database.fetch_rows(
                select(events).where(events.c.actor != "").order_by(events.c.id)
            )
        ]
