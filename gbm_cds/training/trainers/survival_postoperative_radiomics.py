"""Method C's Cox model (e): survival from post-operative facts and radiomics."""

from functools import partial

from gbm_cds.prognosis.survival_curve import POSTOPERATIVE_RADIOMICS
from gbm_cds.training.tabular.survival_curves import train_curve

train = partial(train_curve, POSTOPERATIVE_RADIOMICS)
