"""`extract_features`: a slide's patch features, or the radiomic features of a segmented MR study."""

from functools import partial
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from gbm_cds.api.arguments import PathArgument, require_existing_path, resolve_site
from gbm_cds.config.site import Site
from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.domain.validation import describe_validation_error
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.scheduler.cluster import open_parallel_map
from gbm_cds.slide.recipe import Patching
from gbm_cds.spreadsheets.csv_writer import write_csv


def extract_features(
    path: PathArgument,
    output_path: PathArgument | None = None,
    *,
    encoder: str = "resnet50",
    patch_px: int = 256,
    microns_per_pixel: float = 0.5,
    vahadane: bool = False,
    ink_filter: bool = True,
    scanned_at: float | None = None,
    site: PathArgument | None = None,
    cluster: str | None = None,
    track: ProgressTracker = track_silently,
) -> pd.DataFrame:
    """Return the features of `path`, and write them to `output_path` if it is given.

    A directory of NIfTI files with a `seg` gives one row, written as CSV. A slide gives a row for each patch, indexed
    by the `x` and `y` of its corner and written as HDF5; `attrs["removed"]` has the fraction that each filter dropped.
    `microns_per_pixel` is the patches' scale, and `scanned_at` that of a file which doesn't state its own.
    """
    path, target = require_existing_path(path), None if output_path is None else Path(output_path)
    if target and target.exists() and target.samefile(path):
        raise InvalidInputError(f"The output would overwrite {path}; give it another name.")
    if target and not target.parent.is_dir():
        raise InvalidInputError(f"There is no directory {target.parent} to write into.")
    if path.is_dir() and any(path.glob("*.nii*")):
        return _extract_radiomics(path, target, cluster)
    try:
        patching = Patching(
            patch_px=patch_px,
            microns_per_pixel=microns_per_pixel,
            ink_filter=ink_filter,
            vahadane=vahadane,
            encoder=encoder,
        )
    except ValidationError as error:
        raise InvalidInputError(f"Among the options, {describe_validation_error(error)}") from error
    return _extract_patch_features(path, target, patching, resolve_site(site), scanned_at, cluster, track)


def _extract_radiomics(path: Path, target: Path | None, cluster: str | None) -> pd.DataFrame:
    from gbm_cds.mri.measurement.radiomics import extract_directory_features

    with open_parallel_map(cluster) as parallel_map:
        (features,) = parallel_map(extract_directory_features, [path.absolute()])
    if target:
        write_csv(target, [*features], [[*map(str, features.values())]])
    return pd.DataFrame([features])


def _extract_patch_features(
    path: Path,
    target: Path | None,
    patching: Patching,
    site: Site,
    scanned_at: float | None,
    cluster: str | None,
    track: ProgressTracker,
) -> pd.DataFrame:
    from gbm_cds.slide.selection import SlideRules
    from gbm_cds.training.slide.paths import load_slides

    slides = load_slides(path, site.load_rules("slides", SlideRules), scanned_at)
    if len(slides) > 1:
        raise InvalidInputError(f"{path} holds {len(slides)} slides; give the directory of one.")

    # Imported once the input is known to be valid, since they load PyTorch.
    from gbm_cds.slide.encoding.feature_bag import write_bag
    from gbm_cds.slide.encoding.hub import pin_encoder_version
    from gbm_cds.slide.encoding.slide_reader import extract_slide_bag

    patching = patching.model_copy(update={"encoder": pin_encoder_version(patching.encoder)})
    extract_bag = partial(extract_slide_bag, patching=patching, track=track_silently if cluster else track)
    try:
        with open_parallel_map(cluster) as parallel_map:
            (bag,) = parallel_map(extract_bag, slides)
    except Abstention as reason:
        raise InvalidInputError(f"{path} can't be analysed. {reason}") from reason
    if not len(bag.coords):
        side_microns = patching.patch_px * patching.microns_per_pixel
        raise InvalidInputError(f"{path} has no patch of clean tissue {side_microns:g} µm across.")
    if target:
        with write_atomically(target) as staging_path:
            write_bag(bag, patching, staging_path)
    frame = pd.DataFrame(bag.features, pd.MultiIndex.from_arrays(bag.coords.T, names=["x", "y"]), copy=False)
    frame.attrs["removed"] = {name: count / bag.examined_patch_count for name, count in bag.removed.items()}
    return frame
