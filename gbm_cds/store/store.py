"""Everything that a site has received, worked out and sent."""

from pathlib import Path

from sqlalchemy.engine import URL

from gbm_cds.store.access_log import AccessLog
from gbm_cds.store.commitments import CommitmentRepository
from gbm_cds.store.database import Database
from gbm_cds.store.deliveries import DeliveryRepository
from gbm_cds.store.entered_facts import EnteredFactRepository
from gbm_cds.store.events import EventRepository
from gbm_cds.store.files import StoreLayout, create_directory
from gbm_cds.store.images import ImageRepository
from gbm_cds.store.jobs import JobRepository
from gbm_cds.store.messages import MessageRepository
from gbm_cds.store.predictions import PredictionRepository
from gbm_cds.store.reports import ReportRepository
from gbm_cds.store.restore import RestoreRepository
from gbm_cds.store.reviews import ReviewRepository
from gbm_cds.store.studies import StudyRepository

STORE_DIRECTORY, SQLITE_FILE = "store", "gbm-cds.sqlite"


class Store:
    def __init__(self, site_root: Path, database_url: str = "") -> None:
        self.files = StoreLayout(site_root / STORE_DIRECTORY)
        create_directory(self.files.incoming)
        self.database = Database(database_url or URL.create("sqlite", database=str(self.files.root / SQLITE_FILE)))
        self.studies = StudyRepository(self.database, self.files)
        self.images = ImageRepository(self.database, self.files)
        self.messages = MessageRepository(self.database)
        self.entered_facts = EnteredFactRepository(self.database, self.messages)
        self.jobs = JobRepository(self.database)
        self.reports = ReportRepository(self.database)
        self.predictions = PredictionRepository(self.database)
        self.deliveries = DeliveryRepository(self.database)
        self.reviews = ReviewRepository(self.database)
        self.access_log = AccessLog(self.database)
        self.commitments = CommitmentRepository(self.database)
        self.restore = RestoreRepository(self.database, self.files)
        self.events = EventRepository(self.database)
