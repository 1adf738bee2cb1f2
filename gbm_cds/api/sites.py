"""`open_site`: reads what a site has stored, also while its daemon runs."""

import getpass
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gbm_cds.api.arguments import PathArgument
from gbm_cds.config.loader import Configuration, load_configuration
from gbm_cds.config.site import Site
from gbm_cds.domain.findings import Report
from gbm_cds.store.store import Store
from gbm_cds.store.study_lookup import find_study

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class SiteReader:
    """Each call is recorded in the audit trail under the operating system's user."""

    configuration: Configuration
    store: Store

    def list_reports(self, study: str) -> list[Report]:
        """Return the reports, oldest first, of the study with UID or accession number `study`."""
        row = find_study(self.store, study)
        self._record_access(row.uid, "The reports were read.")
        return [issued_report.report for issued_report in self.store.reports.list_reports(row.uid)]

    def export_studies(self, *, pseudonymise: bool = False) -> pd.DataFrame:
        """Return one row for each study: its measurements, its patient's facts and its current findings."""
        from gbm_cds.pipeline.export import build_study_table

        table = build_study_table(self.store, self.configuration, pseudonymise)
        self._record_access(None, f"{len(table)} studies were exported{', pseudonymised' * pseudonymise}.")
        return table

    def _record_access(self, study_uid: str | None, description: str) -> None:
        self.store.events.add_event(study_uid, description, f"{getpass.getuser()} (local)")


def open_site(directory: PathArgument) -> SiteReader:
    """Open the existing site in `directory`."""
    configuration = load_configuration(Site.open_existing(Path(directory)))
    return SiteReader(configuration, Store(Path(directory), configuration.settings.database))
