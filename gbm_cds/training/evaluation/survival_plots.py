"""Method C's plots of its survival models and of the feature reduction before them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from lifelines import KaplanMeierFitter
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing

from gbm_cds.domain.dates import DAYS_PER_YEAR
from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.heatmap import plot_heatmap
from gbm_cds.training.evaluation.page import PageSection, create_axes
from gbm_cds.training.evaluation.riskset import compute_riskset_auc
from gbm_cds.training.tabular.cohort import TabularCohort
from gbm_cds.training.tabular.cox_fit import FeatureReduction
from gbm_cds.training.tabular.feature_selection import (
    LIMITS,
    STEPS,
    build_design,
    compute_cramers_v,
    list_postoperative_facts,
)
from gbm_cds.training.tabular.scopes import list_common_levels

YEARS = "Years from diagnosis"


def plot_auc_over_time(markers: Mapping[str, Sequence[Floats]], train: TabularCohort, test: TabularCohort) -> Axes:
    panels = Drawing((10, 4)).subplots(1, 2, sharey=True)
    for index, (axes, side, name) in enumerate(zip(panels, (train, test), ("Training", "Test"), strict=True)):
        for title, both in markers.items():
            days, auc, _ = compute_riskset_auc(both[index], side.get_numeric_column("survival_days"), side.dead)
            axes.plot(days / DAYS_PER_YEAR, auc, ".-", markersize=3, linewidth=1, label=title)
        axes.axhline(0.5, color="grey", linestyle=":")
        axes.set(title=name, xlabel=YEARS, xlim=(0, 10), ylim=(0, 1))
    panels[0].set_ylabel("Incident/dynamic AUC")
    panels[1].legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    first: Axes = panels[0]
    return first


def plot_kaplan_meier(cohort: TabularCohort) -> Iterator[PageSection]:
    years = cohort.get_numeric_column("survival_days") / DAYS_PER_YEAR
    for name in ("cortical_architecture", "idh"):
        if len(levels := list_common_levels(name, cohort.patients)) < 2:
            continue
        axes = create_axes()
        for level in levels:
            within = np.array([facts.get(name) == level for facts in cohort.patients])
            curve = KaplanMeierFitter(label=f"{format_fact_value(level)}, {within.sum()} patients")
            curve.fit(years[within], cohort.dead[within]).plot_survival_function(ax=axes, show_censors=False)
        axes.set(xlabel=YEARS, ylabel="Survival", xlim=(0, 10), ylim=(0, 1.02))
        yield PageSection(f"Kaplan–Meier curves: {get_fact_title(name)}", "All patients, with 95% bands.", picture=axes)


def plot_reduction_steps(reduction: FeatureReduction) -> Iterator[PageSection]:
    patients = reduction.cohort.patients
    facts = dict.fromkeys((*list_postoperative_facts(reduction.paper), "diagnosis"))
    names = [name for name in build_design(tuple(facts), patients).names if name not in STEPS]
    if len(names) > 1:
        associations = np.array([[compute_cramers_v(first, second, patients) for second in names] for first in names])
        yield PageSection(
            "Association between clinical facts",
            f"Of two candidates with Cramér's V over {LIMITS.cramers_v}, the later is left out.",
            picture=plot_heatmap(associations, [*map(get_fact_title, names)], "Cramér's V", digits=2),
        )
    if not reduction.features:
        return
    terms = build_design(reduction.features, patients).build_matrix(patients)
    axes = create_axes(6.5, 5)
    image = axes.imshow(np.corrcoef(terms, rowvar=False), cmap="RdBu_r", vmin=-1, vmax=1)
    axes.figure.colorbar(image, label="Pearson's r")
    axes.set(xlabel="Feature, in the table's order")
    yield PageSection(
        "Correlation of radiomic features",
        f"Of {len(reduction.features)} features, the correlation filter left {len(reduction.uncorrelated)}, "
        f"the LASSO {reduction.lasso.chosen.sum()}, and stepwise AIC {len(reduction.signature)}.",
        picture=axes,
    )
    lasso, (left, right) = reduction.lasso, Drawing((10, 3.6), layout="constrained").subplots(1, 2)
    for axes, values, label in (
        (left, lasso.coefficients, "Coefficient"),
        (right, lasso.deviance, "Held-out deviance"),
    ):
        axes.plot(np.log(lasso.penalties), values)
        axes.axvline(np.log(lasso.penalties[lasso.deviance.argmin()]), color="grey", linestyle=":")
        axes.set(xlabel="log λ", ylabel=label)
    yield PageSection("Cox LASSO", "The dotted line is the chosen penalty.", picture=left)
