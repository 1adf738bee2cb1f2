"""Method C's growth velocities: their spread, their heatmap by factor, and how well they can be predicted."""

from collections.abc import Iterator

import numpy as np

from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.training.evaluation.heatmap import plot_heatmap
from gbm_cds.training.evaluation.page import EvaluationPage, PageSection
from gbm_cds.training.evaluation.pages.sections.cards import build_metrics_section
from gbm_cds.training.evaluation.pages.sections.exclusions import build_exclusions_section
from gbm_cds.training.tabular.cohort import BoolArray
from gbm_cds.training.tabular.feature_selection import STEPS, build_design, list_postoperative_facts
from gbm_cds.training.tabular.scopes import list_common_levels
from gbm_cds.training.tabular.velocities import VelocityCohort, read_velocity_cohort
from gbm_cds.training.trainers import TrainingRequest
from gbm_cds.training.trainers.predicted_growth_velocity import train_on_cohort

MIN_PATIENTS_PER_CELL = 5


def evaluate(request: TrainingRequest) -> EvaluationPage:
    velocity_cohort = read_velocity_cohort(request)
    card, velocities = (
        train_on_cohort(velocity_cohort, request).card,
        [velocity_cohort.velocities[row] for row in velocity_cohort.cohort.rows],
    )
    speeds = np.percentile([velocity.mm_per_year for velocity in velocities], [50, 25, 75])
    rates = np.percentile([velocity.percent_per_day for velocity in velocities], [50, 25, 75])
    return EvaluationPage(
        "Growth velocity of grade 2 or 3 glioma",
        [
            f"{len(velocities)} patients have a velocity after the exclusions.",
            "Mean diameter: median {:.1f} mm/year (quartiles {:.1f} and {:.1f}).".format(*speeds),
            "Volume: median {:.3f}% a day (quartiles {:.3f} and {:.3f}).".format(*rates),
        ],
        [
            *_plot_velocity_by_factor(velocity_cohort),
            PageSection(
                "Prediction",
                f"{card.preprocessing} {card.validation} {card.evidence.reason}",
            ),
            build_metrics_section(card.name, {request.recipe: card}),
            build_exclusions_section({"Patients": velocity_cohort.cohort.left_out}),
        ],
    )


def _plot_velocity_by_factor(velocity_cohort: VelocityCohort) -> Iterator[PageSection]:
    patients = velocity_cohort.cohort.patients
    factors: dict[str, BoolArray] = {}
    for name in build_design((*list_postoperative_facts(paper=False), "diagnosis"), patients).names:
        if name in STEPS:
            values = np.array([facts.get(name) for facts in patients], float)
            median = np.nanmedian(values)
            groups = {f"up to {median:g}": values <= median, f"over {median:g}": values > median}
        else:
            given = np.array([facts.get(name) for facts in patients], object)
            groups = {
                format_fact_value(level): given == level
                for level in sorted(list_common_levels(name, patients), key=str)
            }
        factors |= {f"{get_fact_title(name)} {level}": within for level, within in groups.items()}
    members = np.array([*factors.values()], np.float64).reshape(len(factors), len(patients))
    counts, sums = members @ members.T, members * velocity_cohort.get_mm_per_year(velocity_cohort.cohort) @ members.T
    yield PageSection(
        "Velocity by factor",
        "Each cell is the mean of the patients who have both factors, and the diagonal that of each factor alone. "
        f"A cell of fewer than {MIN_PATIENTS_PER_CELL} patients is blank.",
        picture=plot_heatmap(
            sums / np.where(counts >= MIN_PATIENTS_PER_CELL, counts, np.nan), [*factors], "mm/year", digits=1
        ),
    )
