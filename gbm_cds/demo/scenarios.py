"""The demo's two simulated patients, as the files that a hospital would send."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from pydicom.uid import generate_uid

from gbm_cds.demo import hl7_messages
from gbm_cds.demo.head_phantom import HeadPhantom, SimulatedTumour, Vector
from gbm_cds.demo.scanner import SimulatedVisit, write_mr_study
from gbm_cds.demo.tissue_section import write_simulated_section
from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient

GLIOBLASTOMA = "Glioblastoma, IDH-wildtype, CNS WHO grade 4."


@dataclass(frozen=True)
class ScenarioStep:
    """Files that are sent together, and the study whose next report is the response."""

    title: str
    study_uid: str
    images: tuple[Path, ...] = ()
    messages: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Scenario:
    title: str
    steps: tuple[ScenarioStep, ...]
    archive: tuple[list[Path], ...] = ()  # studies that only the PACS has


@dataclass(frozen=True)
class ScenarioWriter:
    """Writes one patient's files to `directory`. A day is counted from `surgery_day`."""

    patient: Patient
    surgery_day: date
    directory: Path

    def get_date(self, day: int) -> date:
        return self.surgery_day + timedelta(days=day)

    def write_mri(self, title: str, day: int, phantom: HeadPhantom, *messages: bytes) -> ScenarioStep:
        visit = SimulatedVisit(self.patient, self.get_date(day), self.get_accession(day))
        images = write_mr_study(phantom, visit, self.directory / f"{visit.day}-mri")
        return ScenarioStep(f"{visit.day} {title}", visit.study_uid, tuple(images), self._save_messages(day, messages))

    def write_messages(self, title: str, day: int, study_uid: str, *messages: bytes) -> ScenarioStep:
        return ScenarioStep(f"{self.get_date(day)} {title}", study_uid, messages=self._save_messages(day, messages))

    def write_slide(self, day: int) -> ScenarioStep:
        accession = f"{self.patient.id}-SM"
        study = Study(
            uid=generate_uid(),
            patient=self.patient,
            day=self.surgery_day,
            accession=accession,
            description="Brain, H&E",
        )
        images = write_simulated_section(self.directory / f"{self.get_date(day)}-slide", study)
        return ScenarioStep(f"{self.get_date(day)} The slide from the operation", study.uid, tuple(images))

    def get_accession(self, day: int) -> str:
        return f"{self.patient.id}-{self.get_date(day):%y%m%d}"

    def build_note(self, day: int, text: str) -> bytes:
        return hl7_messages.build_note_message(self.patient, self.get_date(day), text)

    def build_pathology(self, day: int, text: str) -> bytes:
        return hl7_messages.build_pathology_message(self.patient, self.get_date(day), text)

    def _save_messages(self, day: int, messages: Sequence[bytes]) -> tuple[Path, ...]:
        self.directory.mkdir(parents=True, exist_ok=True)
        paths = [self.directory / f"{self.get_date(day)}-{index}.hl7" for index in range(1, len(messages) + 1)]
        for path, message in zip(paths, messages, strict=True):
            path.write_bytes(message)
        return tuple(paths)


def create_glioblastoma_scenario(directory: Path, today: date) -> Scenario:
    """Surgery, chemoradiation, a baseline, progression inside 12 weeks, its confirmation, and a second surgery."""
    patient = Patient(id="SIM-001", name="SIMULATED^Glioblastoma", birth_date=date(today.year - 61, 3, 14), sex="male")
    writer = ScenarioWriter(patient, today - timedelta(days=240), directory)
    cavity, recurrence, distant = ((34, -24, 26), 14), (32, 4, 26), (-30, 34, 22)

    def draw_recurrence(*tumours: tuple[Vector, float], cavities: Sequence[tuple[Vector, float]] = ()) -> HeadPhantom:
        solid = (SimulatedTumour(centre, radius_mm, necrotic=False) for centre, radius_mm in tumours)
        return HeadPhantom.create_with_tumours(*solid, cavities=(cavity, *cavities))

    start, end = writer.get_date(28), writer.get_date(70)
    first = writer.write_mri(
        "MRI before surgery", -3, HeadPhantom.create_with_tumours(SimulatedTumour((32, -18, 26), 26))
    )
    steps = (
        first,
        writer.write_messages(
            "Pathology and MGMT",
            14,
            first.study_uid,
            writer.build_pathology(0, f"Brain, left frontal lobe, subtotal resection: {GLIOBLASTOMA}"),
            hl7_messages.build_mgmt_message(patient, writer.surgery_day, "Methylated"),
        ),
        writer.write_mri(
            "MRI after radiotherapy",
            98,
            draw_recurrence((recurrence, 15)),
            writer.build_note(28, f"Started radiotherapy on {start}. Started temozolomide on {start}."),
            writer.build_note(70, f"Completed radiotherapy, 60 Gy, on {end}. KPS 90."),
        ),
        writer.write_mri("MRI, 10 weeks after radiotherapy", 140, draw_recurrence((recurrence, 19))),
        writer.write_mri("MRI, 8 weeks later", 196, draw_recurrence((recurrence, 22), (distant, 14))),
        writer.write_mri(
            "MRI after a second surgery",
            212,
            draw_recurrence((distant, 14), cavities=[(recurrence, 15)]),
            writer.build_pathology(210, f"Brain, left frontal lobe, resection: Recurrent {GLIOBLASTOMA}"),
        ),
    )
    return Scenario("SIM-001: a glioblastoma, from surgery to a second surgery", steps)


def create_low_grade_scenario(directory: Path, today: date, with_slide: bool) -> Scenario:
    patient = Patient(id="SIM-002", name="SIMULATED^Low grade", birth_date=date(today.year - 38, 7, 2), sex="female")
    writer = ScenarioWriter(patient, today - timedelta(days=14), directory)

    def draw_tumour(radius_mm: float) -> HeadPhantom:
        return HeadPhantom.create_with_tumours(SimulatedTumour((-34, -22, 24), radius_mm, enhancing=False))

    archive = [
        writer.write_mri("", day, draw_tumour(radius_mm)).images for day, radius_mm in ((-735, 17), (-370, 19.5))
    ]
    order = hl7_messages.build_mri_order_message(
        patient, writer.get_date(-5), writer.get_accession(-5), "Untreated low-grade glioma. Before surgery."
    )
    latest = writer.write_mri("MRI, with two earlier ones in the PACS", -5, draw_tumour(22), order)
    diagnosis = "Brain, right frontal lobe, resection: Astrocytoma, IDH-mutant, CNS WHO grade 2. 1p/19q intact."
    steps = (
        latest,
        *([writer.write_slide(4)] if with_slide else []),
        writer.write_messages("Pathology", 9, latest.study_uid, writer.build_pathology(0, diagnosis)),
    )
    return Scenario("SIM-002: a low-grade glioma, watched for two years", steps, tuple(map(list, archive)))
