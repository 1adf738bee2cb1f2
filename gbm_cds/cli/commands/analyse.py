from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import ClusterOption, IncludeShadow, OptionalSite


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="DICOM, HL7, slide or NIfTI files, or directories.")
    ],
    out: Annotated[Path, typer.Option(help="The directory for the results.", file_okay=False)],
    scanned_at: Annotated[
        float | None, typer.Option(min=0.05, help="The microns per pixel of a slide file that doesn't state them.")
    ] = None,
    site: OptionalSite = None,
    include_shadow: IncludeShadow = False,
    cluster: ClusterOption = None,
) -> None:
    """Run the daemon's pipeline on files, with no network."""
    import sys

    from gbm_cds.api.analysis import analyse_paths
    from gbm_cds.cli.progress import track_progress

    reports = analyse_paths(
        paths,
        out,
        site=site,
        include_shadow=include_shadow,
        microns_per_pixel=scanned_at,
        cluster=cluster,
        track=track_progress,
    )
    for reason in reports.declined:
        print(f"A study was passed over. {reason}", file=sys.stderr)
    for report, summary in zip(reports, reports.summaries, strict=True):
        print(f"Patient {report.patient_id or 'not named'}\n{summary}\n")
    print(f"Wrote {out / 'findings.json'}, with the result objects beside it.")
