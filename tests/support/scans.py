"""Small simulated MR studies."""

import secrets
from datetime import date, timedelta
from functools import cache

import numpy as np
import SimpleITK as sitk

from gbm_cds.demo.head_phantom import HeadPhantom, SimulatedTumour
from gbm_cds.demo.scanner import SimulatedVisit, build_mr_series, save_images, simulate_scan
from gbm_cds.domain.patient import Patient

LEFT_FRONTAL = (32, -18, 26)
TODAY = date.today()
# No log or metric may hold either.
PLANTED_NAME, PLANTED_ID = "SIMULATED^Zebulon", "SIMZQ"


def create_patient(**details):
    defaults = {"name": PLANTED_NAME, "birth_date": date(TODAY.year - 60, 1, 1), "sex": "male"}
    return Patient(**{"id": f"{PLANTED_ID}{secrets.token_hex(4)}"} | defaults | details)


def create_visit(patient=None, days_ago=20):
    return SimulatedVisit(patient or create_patient(), TODAY - timedelta(days=days_ago), f"ACC{secrets.token_hex(4)}")


@cache
def create_phantom(radius_mm=24, enhancing=True):
    return HeadPhantom.create_with_tumours(
        *([SimulatedTumour(LEFT_FRONTAL, radius_mm, enhancing)] if radius_mm else [])
    )


def compute_true_volume_ml(radius_mm=24, enhancing=True):
    segmentation = create_phantom(radius_mm, enhancing).get_segmentation()
    return sitk.GetArrayViewFromImage(segmentation).sum() * np.prod(segmentation.GetSpacing()) / 1000


@cache
def simulate_volume(sequence="flair", radius_mm=24, enhancing=True):
    """2 by 2 by 4 mm."""
    return sitk.BinShrink(
        simulate_scan(create_phantom(radius_mm, enhancing), sequence, np.random.default_rng(0)), [2, 2, 1]
    )


def write_series(visit, directory, sequence="flair", image=None, **changes):
    images = list(build_mr_series(simulate_volume(sequence) if image is None else image, sequence, visit))
    for dataset in images:
        dataset.update(changes)
    return save_images(images, directory)


def compute_dice(first_mask, second_mask):
    return (
        2
        * np.sum((first_mask > 0) & (second_mask > 0))
        / (np.count_nonzero(first_mask) + np.count_nonzero(second_mask))
    )
