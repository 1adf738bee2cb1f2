"""The checks that turn a bad scan, or a doubtful region, into an abstention."""

import numpy as np
from scipy import ndimage

from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.mri.preprocessing.registration import RegistrationResult
from gbm_cds.mri.preprocessing.resampling import Mask, Voxels, compute_bounding_box

BRAIN_LIMITS_ML = (700, 2800)
# The area on a face of the scanned box, as a fraction of the largest section parallel to that face.
MAX_TRUNCATED_FRACTION = 0.55
MAX_LESION_TRUNCATED_FRACTION = 0.3
MIN_COVERED_FRACTION = 0.85
MIN_MUTUAL_INFORMATION = 0.15
MIN_CERTAINTY = 0.25
UNCERTAIN_PROBABILITY, CERTAIN_PROBABILITY = 0.15, 0.85
# With this much uncertain tissue, "nothing outlined" would mislead.
MAX_UNCERTAIN_ML = 25


def find_brain_fault(brain: Mask, voxel_ml: float) -> str | None:
    """Return why the scan behind the mask `brain` can't be the reference, or None."""
    volume_ml = brain.sum() * voxel_ml
    if not BRAIN_LIMITS_ML[0] <= volume_ml <= BRAIN_LIMITS_ML[1]:
        return f"it doesn't show a whole adult brain ({volume_ml:.0f} mL of brain was found)"
    if compute_truncated_fraction(brain) > MAX_TRUNCATED_FRACTION:
        return "part of the brain lies outside its field of view"
    return None


def find_exclusion_reason(
    result: RegistrationResult, aligned: Voxels, brain: Mask, reference: SequenceName
) -> str | None:
    """Return why a sequence can't be used beside `reference`, or None."""
    if result.mutual_information < MIN_MUTUAL_INFORMATION:
        return f"it could not be aligned with the {SEQUENCE_TITLES[reference]}"
    return "it covers only part of the brain" if (aligned[brain] != 0).mean() < MIN_COVERED_FRACTION else None


def compute_truncated_fraction(mask: Mask) -> float:
    sections = [mask.sum(axis=other_axes) for other_axes in ((1, 2), (0, 2), (0, 1))]
    return float(max(max(areas[0], areas[-1]) / max(areas.max(), 1) for areas in sections))


def is_at_edge(mask: Mask, unscanned: Mask) -> bool:
    """Return whether a large face of the region `mask` touches the `unscanned` part of the brain."""
    box = compute_bounding_box(mask, 1)
    contact_count = np.count_nonzero(ndimage.binary_dilation(mask[box]) & unscanned[box])
    return bool(contact_count > MAX_LESION_TRUNCATED_FRACTION * mask[box].sum(axis=(1, 2)).max())


def compute_certainty(mask: Mask, probability: Voxels) -> float:
    """Return the fraction of `mask`, and of the uncertain tissue joined to it, that the network is certain of."""
    components, _ = ndimage.label((probability > UNCERTAIN_PROBABILITY) | mask)
    return float(np.mean(probability[np.isin(components, np.unique(components[mask]))] > CERTAIN_PROBABILITY))
