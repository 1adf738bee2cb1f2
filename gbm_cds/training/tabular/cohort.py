"""The rows of a training table that are eligible for a model."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np
from numpy.typing import NDArray

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.prognosis.eligibility import EligibilityRules, Facts, add_implied_diagnosis
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.survival_curve import FIVE_YEARS
from gbm_cds.spreadsheets.cells import parse_numbers
from gbm_cds.spreadsheets.facts import FACT_COLUMNS, find_fact_columns
from gbm_cds.spreadsheets.radiomics import parse_patients
from gbm_cds.spreadsheets.table import Spreadsheet, TableSource, read_table
from gbm_cds.training.evaluation.intervals import RowIndices

BoolArray = NDArray[np.bool_]
IDENTIFIERS = ("patient", "patient_id")
LOWER_GRADE_PATIENTS = "Adults with grade 2 or 3 diffuse glioma, at first diagnosis."
# With fewer, neither a fit nor a bootstrap interval means much.
MIN_PATIENTS_PER_OUTCOME = 10


@dataclass(frozen=True)
class TabularCohort:
    table: Spreadsheet
    rows: RowIndices  # row indices in the table
    patients: tuple[Facts, ...]
    left_out: Counter[str] = field(default_factory=Counter)  # by reason
    # Whole columns, read once for all the subsets of a table.
    columns: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: RowIndices | BoolArray) -> TabularCohort:
        indices = np.arange(len(self))[selection]
        return replace(self, rows=self.rows[indices], patients=tuple(self.patients[index] for index in indices))

    def get_text_column(self, column: str) -> NDArray[np.str_]:
        return np.asarray(np.array(self.table.get_column(column), str)[self.rows], str)

    def get_numeric_column(self, column: str) -> Floats:
        """Numbers that can't be negative, and NaN for a blank."""
        if column not in self.columns:
            self.columns[column] = np.array(parse_numbers(self.table, column, (0, inf)), float)
        return self.columns[column][self.rows]

    def exclude_patients(self, reasons: Sequence[str]) -> TabularCohort:
        """Leaves out, and counts, each patient whose reason isn't empty."""
        included = self[np.array([not reason for reason in reasons], bool)]
        return replace(included, left_out=self.left_out + Counter(filter(None, reasons)))

    def filter_patients(self, mask: Sequence[bool] | BoolArray, exclusion_reason: str) -> TabularCohort:
        return self.exclude_patients(["" if is_included else exclusion_reason for is_included in mask])

    def filter_by_known_facts(self, *names: str) -> TabularCohort:
        unknown = [next((name for name in names if name not in facts), "") for facts in self.patients]
        return self.exclude_patients([name and f"There is no value for {name}." for name in unknown])

    @property
    def ages(self) -> Floats:
        return np.array([facts["age"] for facts in self.patients], float)

    @property
    def dead(self) -> BoolArray:
        return np.array([facts["dead"] == "yes" for facts in self.patients], bool)

    def require_counts(
        self, counts: Mapping[str, int | np.integer], purpose: str, min_count: int = MIN_PATIENTS_PER_OUTCOME
    ) -> None:
        for description, count in counts.items():
            if count < min_count:
                raise InvalidInputError(
                    f"{self.table.path} has {count} {description} to {purpose}, "
                    "among the patients that the model is for "
                    f"and whose inputs are known; it needs at least {min_count}."
                )


def read_all_rows(source: TableSource, columns: Collection[str]) -> TabularCohort:
    """Every row of a table that must have `columns`, which may be facts."""
    table = read_table(source, (*FACT_COLUMNS, *columns, *IDENTIFIERS, "hospital", "split"))
    table.require_columns(*(name for name in columns if name not in find_fact_columns(table)))
    return TabularCohort(table, np.arange(len(table)), tuple(map(add_implied_diagnosis, parse_patients(table))))


def select_eligible_patients(
    cohort: TabularCohort, site: Site, model: str, ignoring: Collection[str] = ()
) -> TabularCohort:
    """Those whom the site's rules send to `model`, as if the facts in `ignoring` were unknown."""
    seen = [{name: facts[name] for name in facts if name not in ignoring} for facts in cohort.patients]
    populations = site.load_rules("eligibility", EligibilityRules).assign_populations(seen)
    reasons = [
        "" if population.model == model else population.reason or f"The diagnosis is one for {population.model}."
        for population in populations
    ]
    return cohort.exclude_patients(reasons).filter_by_known_facts("age")


def select_lower_grade_patients(cohort: TabularCohort, site: Site) -> TabularCohort:
    """Molecular glioblastomas stay in: before their markers are known, and often for good, they get these models."""
    return select_eligible_patients(
        cohort, site, FIVE_YEARS.name, ignoring=("tert", "egfr_amplification", "chr7_gain_10_loss")
    )


def read_cohort(source: TableSource, columns: Collection[str]) -> TabularCohort:
    """A table with one row for each patient, so that no patient can be on both sides of a split."""
    cohort = read_all_rows(source, ("age", *columns))
    for column in IDENTIFIERS:
        for name, count in Counter(cohort.table.get_column(column)).items():
            if name and count > 1:
                raise cohort.table.create_cell_error(
                    column, name, f"it is on {count} rows; keep one row for each patient"
                )
    return cohort


def read_survival_cohort(source: TableSource) -> TabularCohort:
    cohort = read_cohort(source, ("survival_days", "dead")).filter_by_known_facts("dead")
    cohort = cohort.filter_patients(
        ~np.isnan(cohort.get_numeric_column("survival_days")), "There is no value for survival_days."
    )
    if len(cohort) >= MIN_PATIENTS_PER_OUTCOME and (longest := cohort.get_numeric_column("survival_days").max()) < 365:
        raise InvalidInputError(
            f"The longest survival_days in {source} is {longest:g}, and every model looks a year or more ahead; "
            "give days, not months or years, or wait for longer follow-up."
        )
    return cohort
