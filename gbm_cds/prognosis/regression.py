"""A linear predictor behind a link: the form in which the malignancy and velocity models are served."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from gbm_cds.domain.record import Record
from gbm_cds.prognosis.design_matrix import RegressionDesign, compute_quadratic_form, to_square_matrix
from gbm_cds.prognosis.eligibility import Facts
from gbm_cds.prognosis.intervals import add_confidence_bounds, apply_logistic
from gbm_cds.prognosis.predictions import DIGITS, Floats


class RegressionModel(Record):
    design: RegressionDesign
    # A Cox model at one horizon is `cloglog`, with the log of the baseline's cumulative hazard as its intercept.
    link: Literal["logit", "cloglog", "identity"]
    coefficients: tuple[float, ...]  # the intercept first
    covariance: tuple[tuple[float, ...], ...]
    residual_variance: float = 0  # so that the interval is one patient's, not the mean's

    def predict_bounded_linear(self, patients: Sequence[Facts]) -> Floats:
        coefficients = np.array(self.coefficients)
        terms, unknown = self.design.build_terms(patients, coefficients[1:])
        terms = add_intercept(terms)
        return add_confidence_bounds(
            terms @ coefficients, compute_quadratic_form(terms, self.covariance) + unknown + self.residual_variance
        )

    def predict_estimates(self, patients: Sequence[Facts]) -> Floats:
        linear = self.predict_bounded_linear(patients)
        if self.link == "cloglog":
            return invert_cloglog(linear)
        return apply_logistic(linear) if self.link == "logit" else linear

    def explain_prediction(self, facts: Facts) -> dict[str, Any]:
        slopes = np.array(self.coefficients[1:])
        if self.link == "cloglog":
            return {
                "hazard_ratios": self.design.compute_ratios(slopes, to_square_matrix(self.covariance).diagonal()[1:])
            }
        if self.link == "identity":
            return {}
        term_contributions, term_inputs = (
            self.design.build_matrix([facts])[0] * slopes,
            np.array(self.design.term_inputs),
        )
        known = [name for name in self.design.names if name not in self.design.get_missing_inputs(facts)]
        return {
            "contributions": {
                name: round(float(term_contributions[term_inputs == name].sum()), DIGITS) for name in known
            }
        }


def add_intercept(terms: Floats) -> Floats:
    return np.column_stack([np.ones(len(terms)), terms])


def invert_cloglog(log_hazard: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(log_hazard))
