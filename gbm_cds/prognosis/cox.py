"""A fitted Cox model's survival curves and bands, without lifelines, which takes a second to import."""

from collections.abc import Sequence

import numpy as np

from gbm_cds.domain.record import Record
from gbm_cds.prognosis.design_matrix import RegressionDesign, compute_quadratic_form, to_square_matrix
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.intervals import add_confidence_bounds
from gbm_cds.prognosis.predictions import Floats

MAX_MONTH = 120
# An IDH group borrows the other's baseline, but only up to this multiple of the time that it was itself followed.
MAX_EXTRAPOLATION_FACTOR = 2


class BaselineHazard(Record):
    """Breslow's sums for the average patient, at each month from 0 to `MAX_MONTH`."""

    hazard: tuple[float, ...]
    variance: tuple[float, ...]  # of the hazard, were the coefficients known
    drift: tuple[tuple[float, ...], ...]  # how the hazard falls as each coefficient rises
    followed_months: int  # the last month at which enough patients were still followed


class CoxModel(Record):
    design: RegressionDesign
    coefficients: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    stratum: str = ""  # the fact that chooses the baseline
    baselines: dict[str, BaselineHazard]
    followed_months_by_idh: dict[str, int] = {}
    hospital_variance: float = 0  # of the log hazard between hospitals; it widens every band

    def get_stratum(self, facts: Facts) -> str:
        return str(facts.get(self.stratum, ""))

    def get_followed_months(self, facts: Facts) -> int:
        return self.followed_months_by_idh.get(str(facts.get("idh")), MAX_MONTH)

    def covers_month(self, facts: Facts, survived_months: int, month: int) -> bool:
        """With no death in between, the estimate would be certain survival."""
        baseline = self.baselines[self.get_stratum(facts)]
        last = min(baseline.followed_months, MAX_EXTRAPOLATION_FACTOR * self.get_followed_months(facts))
        return survived_months < month <= last and baseline.hazard[month] > baseline.hazard[survived_months]

    def list_covered_months(self, facts: Facts, survived_months: int, step_months: int = 1) -> list[int]:
        months = range(0, MAX_MONTH + 1, step_months)
        return [month for month in months if self.covers_month(facts, survived_months, month)]

    def compute_contributions(self, facts: Facts) -> dict[str, float]:
        """Return each known input's log hazard ratio against the average training patient."""
        terms = self.design.build_matrix([facts])[0] * self.coefficients
        missing, term_inputs = self.design.get_missing_inputs(facts), np.array(self.design.term_inputs)
        return {name: float(terms[term_inputs == name].sum()) for name in self.design.names if name not in missing}

    def predict_log_hazard_ratios(self, patients: Sequence[Facts]) -> Floats:
        return np.asarray(self.design.build_matrix(patients) @ np.array(self.coefficients))

    @property
    def hazard_ratios(self) -> dict[str, tuple[float, float, float]]:
        return self.design.compute_ratios(np.array(self.coefficients), to_square_matrix(self.covariance).diagonal())

    def predict_survival(self, patients: Sequence[Facts], survived_months: int, months: Sequence[int]) -> Floats:
        """Return months by patients of one stratum, alive at `survived_months`: probability and log-log 95% bounds."""
        baseline, coefficients = self.baselines[self.get_stratum(patients[0])], np.array(self.coefficients)
        terms, unknown = self.design.build_terms(patients, coefficients)
        estimates = []
        for month in months:
            hazard = baseline.hazard[month] - baseline.hazard[survived_months]
            drift = np.subtract(baseline.drift[month], baseline.drift[survived_months]) / hazard
            variance = (baseline.variance[month] - baseline.variance[survived_months]) / hazard**2
            variances = variance + compute_quadratic_form(terms - drift, self.covariance) + unknown
            variances += self.hospital_variance
            estimates.append(add_confidence_bounds(-np.log(hazard) - terms @ coefficients, variances))
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(-np.array(estimates)))
