"""Retrieval of studies from the PACS. A prior study is measured like any other, and gets no report."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from gbm_cds.config.loader import Configuration
from gbm_cds.config.settings import Settings
from gbm_cds.dicom.dicomweb import DicomwebArchiveClient
from gbm_cds.dicom.query import DimseArchiveClient
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.dicom.retrieval import ArchiveClient, find_patient_studies, retrieve_study
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.identity import is_same_patient
from gbm_cds.domain.images import Instance, Study
from gbm_cds.store.store import Store


def create_archive_client(settings: Settings, receiver: InstanceReceiver) -> ArchiveClient | None:
    """Return the client for the archive that `settings` name, if any."""
    source = settings.earlier_studies
    if source.url:
        return DicomwebArchiveClient(source.url, source.authorization, settings.tls, receiver)
    if settings.pacs:
        return DimseArchiveClient(settings.ae_title, settings.pacs, receiver, use_move=source.uses_move)
    return None


@dataclass(frozen=True)
class PriorStudyFetcher:
    configuration: Configuration
    store: Store
    receiver: InstanceReceiver

    @property
    def is_enabled(self) -> bool:
        """Whether the daemon retrieves studies on its own initiative."""
        settings = self.configuration.settings
        return settings.has_archive_source and settings.earlier_studies.retrieve != "off"

    @property
    def client(self) -> ArchiveClient:
        client = create_archive_client(self.configuration.settings, self.receiver)
        assert client
        return client

    def fetch_prior_studies(self, study: Study) -> str:
        """Retrieve the MR studies that precede `study`: the oldest and the most recent, up to the configured count."""
        max_count = self.configuration.settings.earlier_studies.most
        if self.is_enabled and study.day and study.patient.id:
            prior_studies = [
                candidate
                for candidate in self.query_studies(study.patient.id, "MR")
                if candidate.day and candidate.day < study.day
                # Many archives return no issuer; that of the images is compared before they join a report.
                if is_same_patient(candidate.patient, study.patient, self.configuration.hl7)
            ]
            selected = prior_studies[:1] + prior_studies[max(1, len(prior_studies) - max_count + 1) :]
            # Evaluated lazily, so that nothing more is retrieved once the patient has been erased.
            self.fetch_studies(
                prior for prior in selected if self.needs_retrieval(prior) and not self.store.files.is_erased(study.uid)
            )
        return ""

    def restore_images(self, study_uid: str) -> str:
        """Retrieve the objects of `study_uid` that the store lacks."""
        retrieve_study(self.client, study_uid, partial(self.store.images.list_instances, study_uid))
        return ""

    def query_studies(self, patient_id: str, modality: str) -> list[Study]:
        """Return the PACS studies of `patient_id` and `modality` that the routing rules would analyse, oldest first."""
        studies = find_patient_studies(self.client, patient_id, modality)
        return [study for study in studies if self.is_routed(study, modality)]

    def is_routed(self, study: Study, modality: str) -> bool:
        instance = Instance(uid="", sop_class="", series_uid="", modality=modality, study=study)
        return bool(self.configuration.rules.routing.find_route(instance).analysis)

    def needs_retrieval(self, study: Study) -> bool:
        row = self.store.studies.get_study(study.uid)
        return not row or bool(row.fetching_until)

    def fetch_studies(self, studies: Iterable[Study], for_report: bool = False) -> None:
        """Retrieve each of `studies`, then raise the last failure, if any. A partial study is not analysed."""
        failure = None
        for study in studies:
            self.store.studies.begin_fetch(study, for_report)
            try:
                self.restore_images(study.uid)
            except DeliveryError as error:
                self.store.studies.abandon_fetch(study.uid, f"The study could not be retrieved completely: {error}.")
                failure = error
            else:
                self.store.studies.end_fetch(study.uid)
        if failure:
            raise failure
