"""What the one-page report says, as plain data for its template."""

from collections import defaultdict
from typing import Any

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.chart_text import LaboratoryRow, describe_facts, list_laboratory_rows, list_timeline_rows
from gbm_cds.domain.findings import Finding, Report, ReportSection
from gbm_cds.domain.formatting import (
    format_bounds,
    format_estimate,
    format_fact_value,
    format_model_name,
    format_quantity,
    get_fact_title,
)
from gbm_cds.reports.document.lesion_rows import build_lesion_table

ALWAYS_LISTED = ("grade", "idh", "mgmt")
MIN_CONTRIBUTION = 0.005


def build_page_content(report: Report, chart: Chart) -> dict[str, Any]:
    patient, laboratory_rows = chart.patient, list_laboratory_rows(report)
    tested_names = {row.name for row in laboratory_rows}
    laboratory_rows += [
        LaboratoryRow(name, get_fact_title(name), "no result", "") for name in ALWAYS_LISTED if name not in tested_names
    ]
    reported = sorted(
        (candidate for candidate in report.findings if candidate.value is not None),
        key=lambda candidate: candidate.in_shadow,
    )

    def build_rows(*sections: ReportSection) -> list[dict[str, Any]]:
        return [_build_row(finding) for finding in reported if finding.section in sections]

    table = build_lesion_table(report)
    withheld = defaultdict(list)
    for finding in report.findings:
        if finding.abstained:
            withheld[finding.abstained].append(finding.title)
    models = dict.fromkeys(finding.model for finding in reported if finding.model)
    return {
        "disclaimer": report.disclaimer,
        "name": ", ".join(filter(None, chart.name or patient.name.split("=")[0].split("^"))),
        "patient_id": report.patient_id,
        "birth_date": str(patient.birth_date or ""),
        "sex": patient.sex or "",
        "study_date": str(report.study_date or ""),
        "accession": report.accession,
        "number": report.number,
        "issued_at": f"{report.issued_at:%Y-%m-%d %H:%M}",
        "withdrawn": bool(report.withdrawn),
        "conclusion": report.conclusion,
        "changes": report.changes,
        "disagreements": report.disagreements,
        "sizes": [*build_rows("response", "change", "measurement"), *_build_lesion_rows(report)],
        # For a template that sets the follow-up apart. `sizes` holds these rows too.
        "response": build_rows("response"),
        "comparisons": build_rows("change"),
        "measurements": [*build_rows("measurement"), *([] if table else _build_lesion_rows(report))],
        "lesion_table": table and table._asdict() | {"rows": [row._asdict() for row in table.rows]},
        "prognoses": build_rows("prognosis"),
        "predicted": build_rows("marker"),
        "laboratory": [row._asdict() | {"value": row.value} for row in laboratory_rows],
        "facts": describe_facts(report),
        "timeline": [row._asdict() for row in list_timeline_rows(report.timeline)],
        "newest_fact": max((fact.when[:10] for fact in chart.history), default=""),
        "withheld": [{"titles": titles, "reason": reason} for reason, titles in withheld.items()],
        "notes": report.notes,
        "models": [
            {"name": format_model_name(model), "shadow": not model.in_service, "performance": model.performance}
            for model in models
        ],
    }


def _build_row(finding: Finding) -> dict[str, Any]:
    essential_texts = {caveat.text for caveat in finding.caveats if caveat.is_essential}
    ranked = sorted(finding.contributions.items(), key=lambda entry: -abs(entry[1]))
    return {
        "title": finding.title,
        "value": format_estimate(finding),
        "interval": format_bounds(finding),
        "shadow": finding.in_shadow,
        "notes": finding.notes,
        "further_notes": [note for note in finding.notes if note not in essential_texts],
        "missing": [get_fact_title(name) for name in finding.missing],
        "drivers": [
            {"title": f"{get_fact_title(name)}: {format_fact_value(finding.inputs[name])}", "log_odds": weight}
            for name, weight in ranked
            if name in finding.inputs and abs(weight) >= MIN_CONTRIBUTION
        ],
        "hazard_ratios": [
            f"{get_fact_title(term)}: {ratio:.2g} ({low:.2g} to {high:.2g})"
            for term, (ratio, low, high) in finding.hazard_ratios.items()
        ],
    }


def _build_lesion_rows(report: Report) -> list[dict[str, Any]]:
    return [
        {
            "title": f"Lesion {number} ({lesion.side}), {format_quantity(lesion.volume_ml, 'mL')}; axial diameters",
            "value": f"{lesion.long_diameter_mm:.0f} × {format_quantity(lesion.perpendicular_diameter_mm, 'mm')}",
        }
        for number, lesion in enumerate(report.lesions, 1)
    ]
