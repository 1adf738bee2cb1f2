"""The entry point. Each module in `commands/` is one command, named after its file."""

import importlib
import os
import pkgutil
import sys
from typing import Annotated

import typer

from gbm_cds import __version__
from gbm_cds.cli import commands
from gbm_cds.domain.errors import InvalidInputError

app = typer.Typer(
    help="Glioma decision support over DICOM and HL7. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which hold patient data
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"gbm-cds {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


for module in pkgutil.iter_modules(commands.__path__):
    command = importlib.import_module(f"{commands.__name__}.{module.name}").command
    name = module.name.replace("_", "-")
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)


def run_cli() -> None:
    os.umask(0o077)  # what the commands write is patient data
    try:
        app(prog_name="gbm-cds")
    except InvalidInputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if not error.filename:
            raise
        print(f"Can't use {error.filename}: {error.strerror}.", file=sys.stderr)
        sys.exit(2)
