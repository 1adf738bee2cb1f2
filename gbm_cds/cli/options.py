"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

SiteArgument = Annotated[Path, typer.Argument(metavar="SITE", help="The site's directory.")]
SiteOption = Annotated[Path, typer.Option("--site", help="The site's directory.")]
OptionalSite = Annotated[Path | None, typer.Option("--site", help="Use this site's rules and models.")]
IncludeShadow = Annotated[
    bool, typer.Option("--include-shadow", help="Add the findings of models that lack the evidence to serve.")
]
ClusterOption = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="Do the work on this Dask scheduler.")
]
FindingArgument = Annotated[
    str, typer.Argument(metavar="FINDING", help="The model's name, as `gbm-cds models` lists it.")
]
CohortTable = Annotated[
    Path | None,
    typer.Argument(metavar="[TABLE]", help="A CSV or xlsx file, one patient a row.", exists=True, dir_okay=False),
]
CohortSource = Annotated[
    Literal["table", "store", "idc"],
    typer.Option("--from", help="The TABLE; the site's own patients; or TCGA's slides, with TABLE as their labels."),
]
IdcEndpoint = Annotated[str | None, typer.Option(metavar="URL", help="An S3 endpoint that mirrors the IDC's buckets.")]
Recipe = Annotated[
    str, typer.Option(help="`default`; `paper` for the published settings; `scratch` for a new segmenter.")
]
Steps = Annotated[int | None, typer.Option(min=1, help="Optimiser steps, for a neural network.")]
Seed = Annotated[int, typer.Option(min=0)]
StudyArgument = Annotated[str, typer.Argument(metavar="STUDY", help="A Study Instance UID or an accession number.")]
