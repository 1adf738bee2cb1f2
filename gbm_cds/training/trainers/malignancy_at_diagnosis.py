"""Method C's logistic model of malignancy at diagnosis."""

from gbm_cds.training.tabular.malignancy import train_at_diagnosis

train = train_at_diagnosis
