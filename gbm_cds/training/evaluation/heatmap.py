"""An annotated heatmap of a square matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from gbm_cds.prognosis.predictions import Floats
from gbm_cds.training.evaluation.page import create_axes


def plot_heatmap(values: Floats, titles: Sequence[str], quantity: str, digits: int) -> Axes:
    """NaN stays blank."""
    side = 2 + 0.42 * len(titles)
    axes = create_axes(side + 1.5, side)
    image = axes.imshow(values, cmap="YlOrRd")
    axes.figure.colorbar(image, label=quantity, shrink=0.7)
    axes.set_xticks(range(len(titles)), titles, rotation=45, ha="right")
    axes.set_yticks(range(len(titles)), titles)
    for row, column in np.argwhere(~np.isnan(values)):
        value = values[row, column]
        colour = "white" if np.asarray(image.norm(value)) > 0.65 else "black"
        axes.text(int(column), int(row), f"{value:.{digits}f}", ha="center", va="center", fontsize=8, color=colour)
    return axes
