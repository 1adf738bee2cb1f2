"""Method C's six Cox models: the reduction chain, the fit on lifelines, and the baseline that serving needs."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError, ConvergenceWarning

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.prognosis.cox import MAX_MONTH, BaselineHazard, CoxModel
from gbm_cds.prognosis.design_matrix import RegressionDesign
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.prognosis.survival_curve import RADIOMICS, CoxVariant
from gbm_cds.prognosis.timeline import DAYS_PER_MONTH
from gbm_cds.training.evaluation.intervals import RowIndices
from gbm_cds.training.tabular.cohort import MIN_PATIENTS_PER_OUTCOME, BoolArray, TabularCohort
from gbm_cds.training.tabular.cox_lasso import LassoPath, PartialLikelihood, cross_validate_lasso
from gbm_cds.training.tabular.feature_selection import (
    PATHOLOGY_REQUIRED,
    PREOPERATIVE_FACTS,
    RIDGE,
    Names,
    build_design,
    build_stepwise_design,
    drop_correlated_features,
    list_postoperative_facts,
    screen_facts,
)


def get_required_facts(variant: CoxVariant) -> Names:
    return ("age", *PATHOLOGY_REQUIRED) if variant.pathology else ("age",)


def fit_with_lifelines(terms: Floats, days: Floats, dead: BoolArray, strata: Sequence[str] = ()) -> CoxPHFitter:
    frame = pd.DataFrame(terms).add_prefix("term").assign(days=days, dead=dead)
    if any(strata):
        frame["stratum"] = strata
    try:
        # It warns of levels with no deaths, which the ridge is there for.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitter = CoxPHFitter(penalizer=RIDGE / len(frame), strata=["stratum"] if any(strata) else None)
            return fitter.fit(frame, "days", "dead")
    except ConvergenceError as error:
        raise InvalidInputError(
            f"A Cox model of {dead.sum()} deaths didn't converge; add patients or drop columns."
        ) from error


def compute_follow_up_months(days: Floats) -> int:
    """The last month at which enough patients were still followed."""
    longest = np.sort(days)[-MIN_PATIENTS_PER_OUTCOME] if len(days) >= MIN_PATIENTS_PER_OUTCOME else 0
    return min(MAX_MONTH, int(longest / DAYS_PER_MONTH))


def estimate_baseline_hazard(terms: Floats, coefficients: Floats, days: Floats, dead: BoolArray) -> BaselineHazard:
    likelihood, hazards = PartialLikelihood(days, dead), np.exp(terms @ coefficients)
    at_risk = likelihood.sum_at_risk(hazards)
    jumps = likelihood.deaths / at_risk
    weighted = np.reshape([likelihood.sum_at_risk(hazards * term) for term in terms.T], (-1, len(at_risk))).T
    # A death on the day of diagnosis belongs to the first month, or month 0 would have taken it already.
    reached = np.maximum(likelihood.times, 0.5) <= DAYS_PER_MONTH * np.arange(MAX_MONTH + 1)[:, None]
    return BaselineHazard(
        hazard=np.round(reached @ jumps, 10).tolist(),
        variance=np.round(reached @ (jumps / at_risk), 12).tolist(),
        drift=np.round(reached @ (weighted * (jumps / at_risk)[:, None]), 10).tolist(),
        followed_months=compute_follow_up_months(days),
    )


def fit_cox(
    design: RegressionDesign, cohort: TabularCohort, stratum: str = "", hospitals: RowIndices | None = None
) -> CoxModel:
    """`stratum` names the fact that selects a baseline. `hospitals` stratify the coefficients, but not the baseline."""
    terms, days, dead = design.build_matrix(cohort.patients), cohort.get_numeric_column("survival_days"), cohort.dead
    strata = np.array([str(facts.get(stratum, "")) for facts in cohort.patients])
    fitted = fit_with_lifelines(
        terms, days, dead, (strata if hospitals is None else strata + hospitals.astype(str)).tolist()
    )
    coefficients = fitted.params_.to_numpy(float)
    return CoxModel(
        design=design,
        coefficients=coefficients.tolist(),
        covariance=fitted.variance_matrix_.to_numpy().tolist(),
        stratum=stratum,
        baselines={
            name: estimate_baseline_hazard(
                terms[strata == name], coefficients, days[strata == name], dead[strata == name]
            )
            for name in sorted(set(strata.tolist()))
        },
        followed_months_by_idh={
            str(status): compute_follow_up_months(days[[facts["idh"] == status for facts in cohort.patients]])
            for status in design.scope.levels.get("idh", ())
        },
    )


@dataclass
class FeatureReduction:
    """The chain on one set of training patients. The six models share its steps."""

    cohort: TabularCohort
    features: Names
    paper: bool
    seed: int

    @cached_property
    def uncorrelated(self) -> Names:
        return drop_correlated_features(self.features, self.cohort.patients)

    @cached_property
    def lasso(self) -> LassoPath:
        scores = build_design(self.uncorrelated, self.cohort.patients).build_matrix(self.cohort.patients)
        return cross_validate_lasso(
            scores, self.cohort.get_numeric_column("survival_days"), self.cohort.dead, self.seed
        )

    @cached_property
    def signature(self) -> Names:
        chosen = tuple(
            name for name, is_selected in zip(self.uncorrelated, self.lasso.chosen, strict=True) if is_selected
        )
        return self._select_stepwise(chosen, RADIOMICS).names

    def list_candidates(self, variant: CoxVariant) -> Names:
        facts = list_postoperative_facts(self.paper) if variant.pathology else PREOPERATIVE_FACTS
        return tuple(name for name in screen_facts(facts, self.cohort.patients) if name != variant.stratum)

    def fit(self, variant: CoxVariant) -> CoxModel:
        self.cohort.require_counts({"deaths": int(self.cohort.dead.sum())}, "learn from")
        design = self._select_stepwise(self.list_candidates(variant) if variant.clinical else (), variant)
        if variant.radiomics:
            design = self._select_stepwise((*design.names, *self.signature), variant)
        return fit_cox(design, self.cohort, variant.stratum)

    def _select_stepwise(self, names: Names, variant: CoxVariant) -> RegressionDesign:
        patients, days, dead = self.cohort.patients, self.cohort.get_numeric_column("survival_days"), self.cohort.dead
        strata = [str(facts.get(variant.stratum, "")) for facts in patients]
        return build_stepwise_design(
            names,
            patients,
            get_required_facts(variant),
            lambda terms: fit_with_lifelines(terms, days, dead, strata).log_likelihood_,
        )
