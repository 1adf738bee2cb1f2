"""A store that is filled without a daemon."""

from datetime import date

from gbm_cds.domain.analysis import Analysis, MeasuredMri
from gbm_cds.domain.images import Study
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.hl7.message import parse_message
from gbm_cds.patients.stored_messages import save_message
from gbm_cds.store.store import Store
from gbm_cds.store.studies import build_study_values
from gbm_cds.store.tables import studies
from tests.support.hl7_feed import PATIENT, RULES


class PatientStore(Store):
    def add_messages(self, *messages, rules=RULES):
        for raw in messages:
            save_message(self, rules, raw, parse_message(raw, rules))

    def add_study(self, uid, patient=PATIENT, day=date(2026, 3, 1), accession=""):
        study = Study(uid=uid, patient=patient, day=day, accession=accession)
        mri = MeasuredMri(key="key", task=MriTask(scans={}), measurement=MriMeasurement(fingerprint=uid))
        analysis = Analysis(study=study, mri=mri).model_dump_json()
        values = build_study_values(study, wanted=True, settled=True, analysis=analysis)
        self.database.execute_statement(studies.insert().values(values))

    def settle_studies(self):
        self.database.execute_statement(studies.update().values(settled=True))
