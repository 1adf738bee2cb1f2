"""Manual corrections to a study's sequence assignment and patient identity."""

from collections.abc import Sequence
from typing import Literal

from gbm_cds.domain.identity import IssuerRules, is_same_patient
from gbm_cds.domain.images import Instance
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName


class StudyCorrections(Record):
    """Each names what it was made for, and so lapses when the study is sent again under another patient."""

    sequences: dict[str, SequenceName | Literal["other"]] = {}  # by series UID
    # Of images that name several patients, the one whose study it is. The others' images are left out.
    chosen_patient: Patient | None = None
    # The images' patient is the chart's of that ID, though birth date or sex disagree. The chart's then count.
    confirmed_patient: Patient | None = None

    def apply_to_instances(self, instances: Sequence[Instance], rules: IssuerRules) -> list[Instance]:
        chosen_instances = [item for item in instances if _names_patient(item, self.chosen_patient, rules)]
        return [self._correct_instance(item, rules) for item in chosen_instances or instances]

    def _correct_instance(self, instance: Instance, rules: IssuerRules) -> Instance:
        study = instance.study
        if _names_patient(instance, self.confirmed_patient, rules):
            patient = study.patient.model_copy(update={"birth_date": None, "sex": None})
            study = study.model_copy(update={"patient": patient})
        return instance.model_copy(update={"study": study, "assigned": self.sequences.get(instance.series_uid)})


def _names_patient(instance: Instance, patient: Patient | None, rules: IssuerRules) -> bool:
    """A decision holds only for images with the very details that the person saw, however the issuer is spelt."""
    named = instance.study.patient
    return bool(
        patient
        and is_same_patient(named, patient, rules)
        and (named.birth_date, named.sex) == (patient.birth_date, patient.sex)
        and rules.normalise_issuer(named.issuer) == rules.normalise_issuer(patient.issuer)
    )
