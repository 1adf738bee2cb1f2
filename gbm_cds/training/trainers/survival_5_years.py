"""Method C's Cox model (c): survival from post-operative facts."""

from functools import partial

from gbm_cds.prognosis.survival_curve import POSTOPERATIVE
from gbm_cds.training.tabular.survival_curves import train_curve

train = partial(train_curve, POSTOPERATIVE)
