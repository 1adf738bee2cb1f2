"""Performance of a model's stored predictions on the site's own patients."""

import numpy as np

from gbm_cds.config.loader import Configuration
from gbm_cds.findings.slide_markers import PREDICTION_TARGETS, get_recorded_outcome
from gbm_cds.models.card import Metric
from gbm_cds.models.registry import CARD_FILE, SHIPPED_DIRECTORY, ModelVersion
from gbm_cds.prognosis.glioblastoma_curve import MEDIAN_SURVIVAL, MODEL_NAME
from gbm_cds.prognosis.long_survival import is_long_survival
from gbm_cds.prognosis.survival_curve import FIVE_YEARS
from gbm_cds.store.store import Store
from gbm_cds.training.datasets.site_patients import SitePatient, iterate_glioma_patients
from gbm_cds.training.evaluation.concordance import ComparablePairs, create_metric
from gbm_cds.training.evaluation.review_scores import compute_review_metrics
from gbm_cds.training.tabular.cohort import MIN_PATIENTS_PER_OUTCOME

SURVIVAL_FINDINGS = (FIVE_YEARS.name, MEDIAN_SURVIVAL.name)
TOO_FEW = (
    f"Not scored yet: that needs {MIN_PATIENTS_PER_OUTCOME} patients of each outcome, met after the model was made; "
    "or, for the segmenter, a reviewed scan."
)


def compute_local_metrics(model: ModelVersion, store: Store, configuration: Configuration) -> list[Metric]:
    """Score each patient's last prediction, or the first median, which is least conditioned on the outcome.

    A site's model isn't scored on patients whom it may have learnt from.
    """
    if model.card.name == "tumour_volume":
        return compute_review_metrics(model.identity.version, store)
    name, made_at = (
        model.card.name,
        0 if model.directory.parent == SHIPPED_DIRECTORY else (model.directory / CARD_FILE).stat().st_mtime,
    )
    predictions = [
        row
        for row in store.predictions.list_predictions(name, model.identity.version)
        if row.finding in (name, *SURVIVAL_FINDINGS)
    ]
    select_prediction = min if name == MODEL_NAME else max
    by_study = {row.study_uid: row for row in sorted(predictions, key=lambda row: row.id, reverse=name == MODEL_NAME)}
    predicted = [
        (person, select_prediction(patient_predictions, key=lambda row: row.id).value)
        for person in (iterate_glioma_patients(store, configuration.hl7) if predictions else ())
        if (patient_predictions := [by_study[study.uid] for study in person.studies if study.uid in by_study])
        if min(study.images_changed_at for study in person.studies) >= made_at
    ]
    if predictions and predictions[0].finding in SURVIVAL_FINDINGS:
        return _compute_survival_metrics(predicted)
    known = [(label, value) for person, value in predicted if (label := _get_label(name, person)) is not None]
    labels, values = np.array([label for label, _ in known], bool), np.array([value for _, value in known])
    if min(labels.sum(), (~labels).sum()) < MIN_PATIENTS_PER_OUTCOME:
        return []
    gap = create_metric("Predicted minus observed share here", float(values.mean() - labels.mean()), len(labels))
    return [ComparablePairs.from_values(labels).compute_metric("AUC here", values), gap]


def _compute_survival_metrics(predicted: list[tuple[SitePatient, float]]) -> list[Metric]:
    followed = np.array(
        [(*follow_up, value) for person, value in predicted if (follow_up := person.follow_up)]
    ).reshape(-1, 3)
    days, dead, survival_probability = followed.T
    if dead.sum() < MIN_PATIENTS_PER_OUTCOME:
        return []
    return [ComparablePairs.from_deaths(days, dead > 0).compute_metric("C-index here", -survival_probability)]


def _get_label(name: str, person: SitePatient) -> bool | None:
    if name in PREDICTION_TARGETS:
        return get_recorded_outcome(name, person.chart.values)
    return is_long_survival(*followed) if name.startswith("long_survival") and (followed := person.follow_up) else None
