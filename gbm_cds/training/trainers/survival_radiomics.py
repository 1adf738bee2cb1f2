"""Method C's Cox model (f): survival from radiomics alone."""

from functools import partial

from gbm_cds.prognosis.survival_curve import RADIOMICS
from gbm_cds.training.tabular.survival_curves import train_curve

train = partial(train_curve, RADIOMICS)
