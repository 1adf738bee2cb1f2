from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import ClusterOption, OptionalSite


def command(
    path: Annotated[
        Path,
        typer.Argument(
            help="A slide (DICOM directory, SVS or its kin), or a directory of NIfTI files with a `seg`.", exists=True
        ),
    ],
    out: Annotated[Path, typer.Option(help="The file to write: HDF5 for a slide, CSV for MRI.", dir_okay=False)],
    encoder: Annotated[str, typer.Option(help="`resnet50`, or any timm model's name or directory.")] = "resnet50",
    patch_px: Annotated[int, typer.Option(min=32, max=1024, help="A patch's side.")] = 256,
    microns_per_pixel: Annotated[float, typer.Option(min=0.1, max=8, help="The patches' scale; 0.5 is 20x.")] = 0.5,
    vahadane: Annotated[bool, typer.Option("--vahadane", help="Normalise the stain.")] = False,
    ink_filter: Annotated[bool, typer.Option(help="Drop inked patches, beyond method A's three filters.")] = True,
    scanned_at: Annotated[
        float | None, typer.Option(min=0.05, help="The microns per pixel of a file that doesn't state them.")
    ] = None,
    site: OptionalSite = None,
    cluster: ClusterOption = None,
) -> None:
    """Write a slide's patch features and positions, or the radiomic features of an outlined MR study."""
    from gbm_cds.api.features import extract_features
    from gbm_cds.cli.progress import track_progress

    features = extract_features(
        path,
        out,
        encoder=encoder,
        patch_px=patch_px,
        microns_per_pixel=microns_per_pixel,
        vahadane=vahadane,
        ink_filter=ink_filter,
        scanned_at=scanned_at,
        site=site,
        cluster=cluster,
        track=track_progress,
    )
    if "removed" not in features.attrs:
        print(f"Wrote {features.shape[1]} features to {out}")
        return
    removed = ", ".join(
        f"{name.replace('_', ' ')} {fraction:.1%}" for name, fraction in features.attrs["removed"].items()
    )
    print(f"Wrote {len(features)} patches of {features.shape[1]} features to {out}. Removed: {removed}.")
