"""Method C's Cox model (d): survival from post-operative facts, stratified by IDH."""

from functools import partial

from gbm_cds.prognosis.survival_curve import BY_IDH
from gbm_cds.training.tabular.survival_curves import train_curve

train = partial(train_curve, BY_IDH)
