"""The segmenter's performance at this site, from what reviewers did with its segmentations."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sqlalchemy import Row

from gbm_cds.domain.mri import LABELS_FILE
from gbm_cds.models.card import Metric
from gbm_cds.store.store import Store
from gbm_cds.training.evaluation.concordance import bootstrap_metric, create_metric

MIN_PATIENTS_FOR_DICE = 5


def compute_review_metrics(model_version: str, store: Store) -> list[Metric]:
    """Score each patient's first reviewed scan, if `model_version` segmented it.

    A site's model learns from reviewed scans, so a patient first reviewed under an earlier version is left out.
    """
    by_study: dict[str, list[Row[Any]]] = defaultdict(list)
    first_studies: dict[str, str] = {}
    for decision in store.reviews.list_segmenter_decisions():
        by_study[decision.study_uid].append(decision)
        first_studies.setdefault(decision.patient_id or decision.study_uid, decision.study_uid)
    reviewed = [by_study[uid] for uid in first_studies.values() if by_study[uid][0].model_version == model_version]
    if not reviewed:
        return []
    accepted_count = sum(map(_is_accepted_unchanged, reviewed))
    low, high = binomtest(accepted_count, len(reviewed)).proportion_ci(method="wilson")
    metrics = [create_metric("Accepted unchanged here", accepted_count / len(reviewed), len(reviewed), (low, high))]
    dice = np.array([score for decisions in reviewed if (score := _compute_dice(decisions[0], store)) is not None])
    if len(dice) >= MIN_PATIENTS_FOR_DICE:
        name = "Whole-tumour Dice against corrections here"
        metrics.append(bootstrap_metric(name, lambda rows: float(dice[rows].mean()), len(dice)))
    return metrics


def _is_accepted_unchanged(decisions: Sequence[Row[Any]]) -> bool:
    return all(decision.decision == "accepted" and decision.measurement_key for decision in decisions)


def _compute_dice(decision: Row[Any], store: Store) -> float | None:
    """Compare the automatic segmentation that `decision` was about with the study's corrected one, if it has one."""
    import SimpleITK as sitk  # slow to import

    from gbm_cds.mri.segmentation.correction import get_region_mask

    row = store.studies.get_study(decision.study_uid)
    mri = row.parsed_analysis.mri if row and row.parsed_analysis else None
    if not (decision.measurement_key and mri and mri.measurement.corrected_regions):
        return None
    directory = store.files.get_result_directory(decision.study_uid)
    automatic, corrected = (
        sitk.ReadImage(directory / key / LABELS_FILE) for key in (decision.measurement_key, mri.key)
    )
    automatic = sitk.Resample(automatic, corrected, sitk.Transform(), sitk.sitkNearestNeighbor)
    first, second = (get_region_mask(sitk.GetArrayViewFromImage(image), "whole") for image in (automatic, corrected))
    total = first.sum() + second.sum()
    return float(2 * (first & second).sum() / total) if total else 1.0
