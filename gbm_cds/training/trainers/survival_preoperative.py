"""Method C's Cox model (a): survival from pre-operative facts."""

from functools import partial

from gbm_cds.prognosis.survival_curve import PREOPERATIVE
from gbm_cds.training.tabular.survival_curves import train_curve

train = partial(train_curve, PREOPERATIVE)
