"""Method C's interval-censored Cox model of malignant transformation after surgery."""

from functools import partial

from gbm_cds.prognosis.malignancy import AFTER_SURGERY
from gbm_cds.training.tabular.malignancy import train_transformation

train = partial(train_transformation, AFTER_SURGERY)
