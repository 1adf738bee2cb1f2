from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import FindingArgument, OptionalSite, SiteOption

command = typer.Typer(help="List, show, install, promote, roll back and recall models.", rich_markup_mode=None)
Version = Annotated[str, typer.Argument(help="As `gbm-cds models` lists it, such as site-2.")]


@command.callback(invoke_without_command=True)
def run_default_command(context: typer.Context, site: OptionalSite = None) -> None:
    if not context.invoked_subcommand:
        list_models(site)


@command.command("list")
def list_models(site: OptionalSite = None) -> None:
    """List every version of every model, as `gbm-cds models` alone does."""
    from gbm_cds.cli.model_cards import format_model_headline
    from gbm_cds.config.site import Site

    registry = Site.open_existing(site).models
    for name in registry.list_names():
        for model in registry.list_versions(name):
            print(f"{format_model_headline(model)}\n  {model.identity.performance}")


@command.command()
def show(name: FindingArgument, site: OptionalSite = None) -> None:
    """Print the card of each version of a model."""
    from gbm_cds.cli.model_cards import format_model_card
    from gbm_cds.config.site import Site

    print("\n\n".join(map(format_model_card, Site.open_existing(site).models.require_versions(name))))


@command.command()
def promote(name: FindingArgument, site: SiteOption) -> None:
    """Put the site's newest version of a model in service, if its evidence allows."""
    from gbm_cds.cli.model_cards import format_model_headline
    from gbm_cds.cli.store_access import record_audit_event
    from gbm_cds.config.site import Site

    record_audit_event(site, f"Promoted {format_model_headline(Site.open_existing(site).models.promote_model(name))}.")


@command.command()
def rollback(name: FindingArgument, site: SiteOption) -> None:
    """Undo the last promotion."""
    from gbm_cds.cli.model_cards import format_model_headline
    from gbm_cds.cli.store_access import record_audit_event
    from gbm_cds.config.site import Site

    model = Site.open_existing(site).models.roll_back_model(name)
    record_audit_event(
        site,
        f"Rolled back to {format_model_headline(model)}." if model else f"Rolled back: no {name} model is in service.",
    )


@command.command()
def install(
    directory: Annotated[Path, typer.Argument(help="One version's directory, with its card.json.")], site: SiteOption
) -> None:
    """Add a model that was trained elsewhere, in shadow."""
    from gbm_cds.cli.model_cards import format_model_headline
    from gbm_cds.cli.store_access import record_audit_event
    from gbm_cds.config.site import Site

    record_audit_event(
        site, f"Installed {format_model_headline(Site.open_existing(site).models.install_model(directory))}."
    )


@command.command()
def score(name: FindingArgument, site: SiteOption) -> None:
    """Score each version's stored predictions against the outcomes that have arrived since."""
    from gbm_cds.cli.model_cards import format_model_headline
    from gbm_cds.cli.store_access import open_store
    from gbm_cds.config.loader import load_configuration
    from gbm_cds.config.site import Site
    from gbm_cds.training.evaluation.local_scores import TOO_FEW, compute_local_metrics

    configuration, store = load_configuration(Site.open_existing(site)), open_store(site)
    for model in configuration.site.models.require_versions(name):
        print(
            format_model_headline(model),
            *list(map(str, compute_local_metrics(model, store, configuration))) or [TOO_FEW],
            sep="\n  ",
        )


@command.command()
def reports(name: FindingArgument, version: Version, site: SiteOption) -> None:
    """List the reports that hold a finding of this version."""
    from gbm_cds.cli.status_text import sanitize_lines
    from gbm_cds.cli.store_access import open_store

    rows = [row for row in open_store(site).predictions.list_predictions(name, version) if row.reported]
    lines = [
        f"{row.study_uid} {row.accession} report {row.number}{'' if row.current else ', replaced'}" for row in rows
    ]
    print(sanitize_lines([*dict.fromkeys(lines)]) or f"No report holds a finding of {name} {version}.")


@command.command()
def recall(
    name: FindingArgument,
    version: Version,
    site: SiteOption,
    reason: Annotated[str, typer.Option(help="It is sent to the PACS and EHR.")],
) -> None:
    """Withdraw every current report that holds a finding of this version. `gbm-cds rerun` reports a study anew."""
    from gbm_cds.cli.store_access import get_actor, open_store, require_reason

    store, reason = open_store(site), require_reason(reason)
    uids = {row.study_uid for row in store.predictions.list_predictions(name, version) if row.reported and row.current}
    for uid in uids:
        store.studies.request_withdrawal(uid, reason, get_actor())
    print(f"The withdrawal of {len(uids)} reports is queued for the daemon.")


@command.command()
def fetch(site: OptionalSite = None) -> None:
    """Download and prepare the slide encoders now, rather than when the first slide arrives."""
    from gbm_cds.config.site import Site
    from gbm_cds.slide.encoding.encoder import load_quantised_encoder
    from gbm_cds.slide.encoding.hub import get_cache_directory
    from gbm_cds.slide.inference.catalog import PREDICTED_FINDINGS, TUMOUR_FILTER, list_slide_models
    from gbm_cds.slide.inference.predictor import load_predictor

    for model in list_slide_models(Site.open_existing(site).models, include_shadow=True):
        if model.card.name in (*PREDICTED_FINDINGS, TUMOUR_FILTER):
            load_quantised_encoder(load_predictor(model).patching.encoder)
    print(f"The slide encoders are ready. For a machine with no internet, copy {get_cache_directory()} to it.")
