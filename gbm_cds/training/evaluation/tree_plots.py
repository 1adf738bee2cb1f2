"""Method A's plots that explain its XGBoost model."""

import json
import warnings
from collections.abc import Iterator
from itertools import count
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
import shap
import xgboost
from matplotlib.axes import Axes

from gbm_cds.domain.formatting import get_fact_title
from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.page import PageSection, create_axes
from gbm_cds.training.tabular.cohort import BoolArray

LOG_ODDS = "log odds of long survival"


def plot_explanations(booster: xgboost.Booster, inputs: pd.DataFrame, long: BoolArray) -> Iterator[PageSection]:
    # SHAP's own tree reader fails on native categories; XGBoost computes the same values.
    matrix = xgboost.DMatrix(inputs, enable_categorical=True)
    yield PageSection(
        "Gain ranking", "This and what follows are of one fit to all patients.", picture=_plot_gains(booster)
    )
    yield PageSection(
        "First tree", f"A leaf holds what it adds to the {LOG_ODDS}.", picture=_plot_first_tree(booster, inputs)
    )
    yield PageSection(
        "SHAP summary",
        "One dot a patient. Grey is unknown, or a class of an input that has more than two.",
        picture=_plot_shap_summary(booster.predict(matrix, pred_contribs=True)[:, :-1], inputs),
    )
    if "sex" in inputs:
        age, sex = map(inputs.columns.get_loc, ("age", "sex"))
        # XGBoost halves each interaction between the two sides of the diagonal.
        interaction = 2 * booster.predict(matrix, pred_interactions=True)[:, age, sex]
        yield PageSection("Interaction of age and sex", picture=_plot_age_by_sex(interaction, inputs, long))


def _plot_gains(booster: xgboost.Booster) -> Axes:
    gains, axes = pd.Series(booster.get_score(importance_type="gain"), dtype=float).sort_values(), create_axes()
    axes.barh([get_fact_title(str(name)) for name in gains.index], gains)
    axes.set_xlabel("Mean gain of a split")
    return axes


def _plot_first_tree(booster: xgboost.Booster, inputs: pd.DataFrame) -> Axes:
    dump = booster.get_dump(dump_format="json")[0]
    axes, rows = create_axes(13, 0.5 + 0.6 * dump.count('"leaf"')), count()

    def draw_node(node: dict[str, Any], depth: int) -> float:
        if "leaf" in node:
            row, text, colour = float(next(rows)), f"{node['leaf']:+.3f}", "#d8ecd8" if node["leaf"] > 0 else "#f6dcd8"
        else:
            below = {child["nodeid"]: draw_node(child, depth + 1) for child in node["children"]}
            row, text, colour = sum(below.values()) / 2, _format_split(node, inputs), "#e6ecf5"
            for side in ("yes", "no"):
                end = below[node[side]]
                unknown = node[side] == node["missing"] and inputs[node["split"]].isna().any()
                axes.plot([depth, depth, depth + 1], [row, end, end], color="grey", linewidth=0.8)
                shift, align = (-0.04, "bottom") if end < row else (0.06, "top")
                axes.text(depth + 0.04, end + shift, side + " or unknown" * bool(unknown), fontsize=7, va=align)
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "none"}
        axes.text(depth, row, text, ha="center", va="center", fontsize=7.5, bbox=box)
        return row

    draw_node(json.loads(dump), 0)
    axes.invert_yaxis()
    axes.set_axis_off()
    return axes


def _format_split(node: dict[str, Any], inputs: pd.DataFrame) -> str:
    title, condition = get_fact_title(node["split"]), node["split_condition"]
    if not isinstance(condition, list):
        return fill(f"{title} < {condition:.3g}?", 20)
    return fill(f"{title}: {' or '.join(inputs[node['split']].cat.categories[condition])}?", 20)


def _plot_shap_summary(values: Floats, inputs: pd.DataFrame) -> Axes:
    shades, titles = [], []
    for name, column in inputs.items():
        title = get_fact_title(str(name))
        if column.dtype == "category":
            classes = column.cat.remove_unused_categories().cat.categories
            title += f" (red: {classes[1]})" if len(classes) == 2 else ""
            column = column.astype(object).map({classes[0]: 0, classes[1]: 1} if len(classes) == 2 else {})
        shades.append(column.to_numpy(float))
        titles.append(title)
    axes = create_axes(7.5, 1 + 0.4 * len(titles))
    explanation = shap.Explanation(values, data=np.column_stack(shades), feature_names=titles)
    np.random.seed(0)  # SHAP scatters the dots with the global generator
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of each input that is all grey
        shap.plots.beeswarm(explanation, max_display=len(titles), ax=axes, plot_size=None, show=False)
    axes.set_xlabel(f"SHAP value, in {LOG_ODDS}")
    return axes


def _plot_age_by_sex(interaction: Floats, inputs: pd.DataFrame, long: BoolArray) -> Axes:
    axes = create_axes()
    for sex, colour in (("female", "tab:blue"), ("male", "tab:orange")):
        for survival, lived, face in (("long", long, colour), ("short", ~long, "none")):
            shown = (inputs["sex"] == sex).to_numpy() & lived
            label = f"{sex}, {survival} survival"
            axes.scatter(inputs["age"][shown], interaction[shown], 18, edgecolor=colour, facecolor=face, label=label)
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="Age", ylabel=f"SHAP interaction, in {LOG_ODDS}")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return axes
