"""Method C's interval-censored Cox model of malignant transformation before surgery."""

from functools import partial

from gbm_cds.prognosis.malignancy import BEFORE_SURGERY
from gbm_cds.training.tabular.malignancy import train_transformation

train = partial(train_transformation, BEFORE_SURGERY)
