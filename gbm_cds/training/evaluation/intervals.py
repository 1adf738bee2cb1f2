"""Bootstrap confidence intervals, resampled by patient."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

RowIndices = NDArray[np.intp]


def bootstrap_interval(
    statistic: Callable[[RowIndices], float], rows: int, seed: int = 0, draws: int = 1000
) -> tuple[float, float]:
    """The 95% percentile interval. A draw on which the statistic is undefined returns NaN, and is passed over."""
    random = np.random.default_rng(seed)
    values = [statistic(random.integers(rows, size=rows)) for _ in range(draws)]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return float(low), float(high)
