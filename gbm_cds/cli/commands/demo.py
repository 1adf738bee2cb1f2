from pathlib import Path
from typing import Annotated

import typer


def command(
    out: Annotated[Path, typer.Option(help="Each run makes a new directory in here.", file_okay=False)] = Path(
        "demo-output"
    ),
    keep: Annotated[bool, typer.Option("--keep", help="Leave the daemon running afterwards.")] = False,
) -> None:
    """Run the daemon on simulated patients, with a stand-in PACS and EHR."""
    import tempfile
    from datetime import datetime

    from gbm_cds.cli.service import run_as_service
    from gbm_cds.demo.runner import run_demo

    out.mkdir(parents=True, exist_ok=True)
    output_directory = out / Path(tempfile.mkdtemp(prefix=f"{datetime.now():%Y%m%d-%H%M%S}-", dir=out)).name
    with run_as_service() as stop_event:
        run_demo(output_directory, stop_event, keep)
