"""A model card as text."""

from gbm_cds.models.registry import ModelVersion


def format_model_headline(model: ModelVersion) -> str:
    identity = model.identity
    return f"{identity.name} {identity.version}, {'in service' if model.in_service else 'in shadow'}"


def format_model_card(model: ModelVersion) -> str:
    card = model.card
    sections = {
        "For": [card.intended_patients],
        "Preprocessing": [card.preprocessing],
        "Trained on": [f"{source.name}. {source.credit}. Terms: {source.terms}." for source in card.training_data],
        "Validation": [card.validation],
        "Performance": [str(metric) for metric in card.performance],
        "Evidence": [card.evidence.reason],
        "Limits": list(card.limits),
    }
    body = ["\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
    return "\n".join([format_model_headline(model), card.title, "", *body])
