"""Resolves the name that a user gives a study."""

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow


def find_study(store: Store, name: str) -> StudyRow:
    """Return the one study whose UID or accession number is `name`."""
    rows = store.studies.find_studies(name)
    if len(rows) != 1 or not name:
        raise InvalidInputError(
            f"{len(rows) or 'No'} studies have the UID or accession number {name!r}; see `gbm-cds status`."
        )
    return rows[0]
