"""Loads and validates a site's settings, rules and templates."""

from dataclasses import dataclass
from typing import Any

from gbm_cds.config.settings import Settings, load_settings
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.findings.rano.rules import ResponseRules
from gbm_cds.mri.selection.classification import SequenceRules
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.pipeline.routing import Routing
from gbm_cds.pipeline.rules import PipelineRules
from gbm_cds.prognosis.eligibility import EligibilityRules
from gbm_cds.reports.document.summary import compile_template
from gbm_cds.slide.selection import SlideRules

SUMMARY_TEMPLATE, PAGE_TEMPLATE = "reports/templates/summary.txt", "reports/templates/report.typ"


@dataclass(frozen=True)
class Configuration:
    site: Site
    settings: Settings
    rules: PipelineRules
    hl7: Hl7Rules
    summary_template: str
    page_template: str


def load_configuration(site: Site, **options: Any) -> Configuration:
    """Load the configuration of `site`; `options` override its settings file."""
    settings = load_settings(site, **options)
    _validate_result_kinds(site, settings)
    rules = PipelineRules(
        site.load_rules("routing", Routing),
        site.load_rules("sequences", SequenceRules),
        site.load_rules("slides", SlideRules),
        site.load_rules("eligibility", EligibilityRules),
        site.load_rules("response", ResponseRules),
        site.models,
        settings.include_shadow,
    )
    template = site.read_text(SUMMARY_TEMPLATE)
    compile_template(template, site.get_path(SUMMARY_TEMPLATE))
    return Configuration(
        site, settings, rules, site.load_rules("hl7", Hl7Rules), template, site.read_text(PAGE_TEMPLATE)
    )


def _validate_result_kinds(site: Site, settings: Settings) -> None:
    if not settings.requested_results:
        return
    from gbm_cds.reports.writers import list_writers  # slow to import, and most sites name no kind

    kinds = {kind for writer in list_writers() for kind in (writer.kind, *writer.related_kinds)}
    if unknown := settings.requested_results - kinds:
        raise InvalidInputError(
            f"In {site.get_path(SETTINGS_FILE)}, `results` or `extra_results` names {min(unknown)!r}; "
            f"choose from {', '.join(sorted(kinds))}."
        )
