"""Reduce the SRI24 atlas with its LPBA40 regions to the coarse map of lobes that the package ships.

Usage, from the repository's root: python recipes/lobe_atlas.py DATA/mri/atlas
"""

import sys
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from scipy import ndimage, spatial

from gbm_cds.domain.lesion import LOBES, Lobe
from gbm_cds.mri.measurement.lobes import ATLAS_PATH

SPACING_MM = 3
# The cingulate gyrus (121, 122) runs through two lobes, so its voxels go to the nearest of them.
LPBA40_LABELS: dict[Lobe, tuple[int, ...]] = {
    "frontal": tuple(range(21, 35)),
    "parietal": tuple(range(41, 51)),
    "occipital": (*range(61, 69), 89, 90),
    "temporal": (*range(81, 89), 91, 92, 165, 166),
    "insular": (101, 102),
    "deep": tuple(range(161, 165)),
    "cerebellar": (181,),
    "brainstem": (182,),
}


def read_reduced_array(path: Path) -> np.ndarray:
    """Return voxels indexed [z, y, x]. The atlas has 1 mm voxels."""
    return np.asarray(nibabel.load(path).dataobj).squeeze()[::SPACING_MM, ::SPACING_MM, ::SPACING_MM].T


def write_lobe_atlas(directory: Path) -> None:
    regions, tissues = (read_reduced_array(directory / f"{name}.nii.gz") for name in ("lpba40", "tissues"))
    lobes = np.select([np.isin(regions, LPBA40_LABELS[lobe]) for lobe in LOBES], np.arange(1, len(LOBES) + 1))
    # What lies between the basal ganglia of the two sides has no label of its own.
    deep, unlabelled = LOBES.index("deep") + 1, np.argwhere(lobes == 0)
    lobes[*unlabelled[spatial.Delaunay(np.argwhere(lobes == deep)).find_simplex(unlabelled) >= 0].T] = deep
    nearest = ndimage.distance_transform_edt(lobes == 0, return_distances=False, return_indices=True)
    lobes = lobes[*nearest] * ndimage.binary_fill_holes(tissues > 0)
    # Orient by anatomy, as DICOM does: y toward the back, and z toward the top.
    centres = {lobe: ndimage.center_of_mass(lobes == number) for number, lobe in enumerate(LOBES, 1)}
    lobes = lobes[:: 1 if centres["parietal"][0] > centres["cerebellar"][0] else -1]
    lobes = lobes[:, :: 1 if centres["occipital"][1] > centres["frontal"][1] else -1]
    image = sitk.GetImageFromArray(lobes.astype(np.uint8))
    image.SetSpacing([SPACING_MM] * 3)
    sitk.WriteImage(image, ATLAS_PATH, useCompression=True)


if __name__ == "__main__":
    write_lobe_atlas(Path(sys.argv[1]))
