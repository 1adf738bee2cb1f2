"""Finds the assessors of this package, runs them, and writes a report's conclusion from their definitions."""

from collections import defaultdict
from functools import cache
from typing import get_args

from gbm_cds.domain.discovery import find_subclasses
from gbm_cds.domain.findings import Finding, Report, ReportSection
from gbm_cds.findings.assessor import Assessor, FindingDefinition
from gbm_cds.findings.context import AssessmentContext


@cache
def discover_assessors() -> tuple[Assessor, ...]:
    """Return one instance of each subclass of `Assessor` in this package's modules, in the order in which they run."""
    classes = find_subclasses("gbm_cds.findings", Assessor)  # type: ignore[type-abstract]
    assessors = [assessor_class() for assessor_class in classes]
    names = [definition.name for assessor in assessors for definition in assessor.definitions]
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"more than one assessor declares {', '.join(duplicates)}")
    return tuple(sorted(assessors, key=lambda assessor: assessor.order))


def get_definitions() -> dict[str, FindingDefinition]:
    return {definition.name: definition for assessor in discover_assessors() for definition in assessor.definitions}


def run_assessors(context: AssessmentContext) -> tuple[list[Finding], list[str]]:
    """Return the findings, by section and then as declared, and the disagreements."""
    disagreements: list[str] = []
    for assessor in discover_assessors():
        definitions = {definition.name: definition for definition in assessor.definitions}
        for finding in assessor.assess_case(context):
            if finding.name not in definitions:
                raise ValueError(f"{type(assessor).__name__} returned {finding.name!r}, which it does not declare")
            context.findings[finding.name] = definitions[finding.name].annotate_finding(finding)
        disagreements += assessor.describe_disagreements(context)
    findings = [context.findings[name] for name in get_definitions() if name in context.findings]
    return sorted(findings, key=lambda finding: get_args(ReportSection).index(finding.section)), disagreements


def build_conclusion(report: Report) -> tuple[str, ...]:
    """Return one sentence for each headline rank. Findings of shadow models are excluded."""
    definitions, findings_by_rank = get_definitions(), defaultdict(list)
    for finding in report.findings:
        if (rank := definitions[finding.name].headline_rank) is not None and not finding.in_shadow:
            findings_by_rank[rank].append(finding)
    headlines = (
        definitions[findings[0].name].write_headline(findings, report)
        for _, findings in sorted(findings_by_rank.items())
    )
    return tuple(filter(None, headlines))
