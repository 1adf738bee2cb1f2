"""A model's predictions for held-out patients, with their observed outcomes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class HeldOutPredictions:
    outcome: str
    probabilities: NDArray[np.floating]
    observed: NDArray[np.bool_]
    by_age: NDArray[np.floating] | None = None  # the plain baseline's score
    weights: NDArray[np.floating] | None = None  # where each patient also stands for some who were lost to follow-up
