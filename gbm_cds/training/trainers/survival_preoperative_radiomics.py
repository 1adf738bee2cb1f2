"""Method C's Cox model (b): survival from pre-operative facts and radiomics."""

from functools import partial

from gbm_cds.prognosis.survival_curve import PREOPERATIVE_RADIOMICS
from gbm_cds.training.tabular.survival_curves import train_curve

train = partial(train_curve, PREOPERATIVE_RADIOMICS)
