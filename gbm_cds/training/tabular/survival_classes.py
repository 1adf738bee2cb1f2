"""Method A's two classes, and the patients who are in one of them."""

import numpy as np

from gbm_cds.config.site import Site
from gbm_cds.prognosis.long_survival import LONG_MONTHS, LONG_SURVIVAL_TARGET, SHORT_MONTHS, is_long_survival
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from gbm_cds.spreadsheets.table import TableSource
from gbm_cds.training.tabular.cohort import BoolArray, TabularCohort, read_survival_cohort, select_eligible_patients

OUTCOME = "long rather than short survival"


def get_long_survival_labels(cohort: TabularCohort) -> BoolArray:
    return cohort.get_numeric_column("survival_days") >= LONG_MONTHS * DAYS_PER_MONTH


def read_long_and_short_survivors(source: TableSource, site: Site) -> TabularCohort:
    """Leaves out deaths between the two limits, and patients last seen alive before the later one."""
    cohort = select_eligible_patients(read_survival_cohort(source), site, LONG_SURVIVAL_TARGET.name)
    classed = [
        is_long_survival(*outcome) is not None
        for outcome in zip(cohort.get_numeric_column("survival_days"), cohort.dead, strict=True)
    ]
    between = f"Died between {SHORT_MONTHS} and {LONG_MONTHS} months."
    reasons = np.where(cohort.dead, between, f"Last seen alive before {LONG_MONTHS} months.")
    return cohort.exclude_patients(np.where(classed, "", reasons).tolist())


def require_both_classes(cohort: TabularCohort, purpose: str) -> None:
    long = get_long_survival_labels(cohort)
    cohort.require_counts({"long survivors": int(long.sum()), "short survivors": int((~long).sum())}, purpose)
