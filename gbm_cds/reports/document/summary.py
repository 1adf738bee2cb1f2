"""The report in words, from a template that a site can edit."""

from functools import lru_cache
from pathlib import Path

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from gbm_cds.domain import formatting
from gbm_cds.domain.chart_text import describe_facts, list_laboratory_rows, list_timeline_rows
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.findings import Report
from gbm_cds.reports.document.lesion_rows import build_lesion_table

_environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
# Sites' templates use these filter names, so they are public.
_environment.filters |= {
    "amount": formatting.format_quantity,
    "outcome": formatting.format_finding_value,
    "title_of": formatting.format_finding_title,
    "fact_title": formatting.get_fact_title,
    "fact_text": formatting.format_fact_value,
    "model_name": formatting.format_model_name,
    "drivers": formatting.format_contributions,
}


@lru_cache(maxsize=2)
def compile_template(source: str, origin: Path | str = "the template") -> Template:
    try:
        return _environment.from_string(source)
    except TemplateSyntaxError as error:
        raise InvalidInputError(f"{origin}, line {error.lineno}: {error.message}") from error


def render_summary(report: Report, template: str) -> str:
    return (
        compile_template(template)
        .render(
            report=report,
            lesion_table=build_lesion_table(report),
            conclusion=report.conclusion,
            laboratory=list_laboratory_rows(report),
            facts=describe_facts(report),
            timeline=list_timeline_rows(report.timeline),
            disclaimer=report.disclaimer,
        )
        .strip()
    )
