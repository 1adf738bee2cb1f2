"""Format findings and facts as text, rounded to the precision that they have."""

from gbm_cds.domain.facts import FACT_DEFINITIONS, FactValue
from gbm_cds.domain.findings import Finding, ModelIdentity, Unit
from gbm_cds.domain.sequences import SEQUENCE_TITLES

_TITLES = {name: kind.title for name, kind in FACT_DEFINITIONS.items()} | {
    str(n): t for n, t in SEQUENCE_TITLES.items()
}


def format_quantity(value: float | None, unit: Unit, is_signed: bool = False) -> str:
    if value is None:
        return "not measured"
    separator = "" if unit.startswith("%") else " "
    return _format_number(value, unit, is_signed) + ("" if unit in ("probability", "count") else separator + unit)


def _format_number(value: float, unit: Unit, is_signed: bool) -> str:
    if unit == "probability":
        return "under 1%" if value < 0.005 else "over 99%" if value >= 0.995 else f"{value:.0%}"
    digits = 2 if unit == "%/day" else 0 if unit == "count" or abs(value) >= 10 else 1
    return f"{value:{'+' if is_signed and round(value, digits) else ''}z.{digits}f}"


def format_estimate(finding: Finding) -> str:
    """Return the value of `finding` without its interval; empty for an abstention."""
    if finding.number is not None:
        return format_quantity(finding.number, finding.unit, finding.is_signed)
    return finding.label or format_fact_value(finding.value or "")


def format_bounds(finding: Finding) -> str:
    """Return the interval of `finding` without its unit; empty if it has none."""
    return " to ".join(_format_number(bound, finding.unit, finding.is_signed) for bound in finding.interval or ())


def format_finding_value(finding: Finding) -> str:
    """Return the value with its interval, or the reason why there is none."""
    if finding.value is None:
        return f"not given. {finding.abstained}"
    bounds = " to ".join(format_quantity(bound, finding.unit, finding.is_signed) for bound in finding.interval or ())
    return format_estimate(finding) + (f" (95% interval {bounds})" if bounds else "")


def format_finding_title(finding: Finding) -> str:
    return add_shadow_label(finding.title, in_shadow=finding.in_shadow)


def add_shadow_label(title: str, *, in_shadow: bool) -> str:
    """The mark of a shadow model comes first, so that no limit on length can cut it off."""
    return f"SHADOW, NOT VALIDATED: {title}" if in_shadow else title


def format_contributions(finding: Finding) -> str:
    """Each input's SHAP contribution, largest first."""
    ranked = sorted(finding.contributions.items(), key=lambda entry: -abs(entry[1]))
    return ", ".join(f"{get_fact_title(name)} {round(contribution, 2) + 0.0:+.2f}" for name, contribution in ranked)


def format_model_name(model: ModelIdentity) -> str:
    return f"{model.name.replace('_', ' ').capitalize()}, version {model.version}"


def get_fact_title(name: str) -> str:
    return _TITLES.get(name) or name.replace("_", " ")


def format_fact_value(value: FactValue) -> str:
    return value.replace("_", " ") if isinstance(value, str) else f"{value:g}"
