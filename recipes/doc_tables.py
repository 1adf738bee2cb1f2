"""Write the manual's tables that come from the model cards and from the code, between their markers.

Usage: python recipes/doc_tables.py
"""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pydicom.uid import UID

from gbm_cds.dicom import association, listener, query
from gbm_cds.domain.images import INPUT_CLASSES, LABEL_MAP_CLASS, MR_CLASSES
from gbm_cds.models.registry import ModelRegistry, ModelVersion
from gbm_cds.training.evaluation.page import format_metric

DOCS = Path(__file__).parents[1] / "docs"
MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def format_table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    titles = list(header)
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (titles, ["---"] * len(titles), *rows))


def list_shipped_models() -> Iterator[ModelVersion]:
    return (model for name in ModelRegistry().list_names() for model in ModelRegistry().list_versions(name))


def format_cards() -> str:
    return "\n".join(
        f"### `{model.card.name}`, {'in service' if model.in_service else 'in shadow'}\n\n"
        f"{model.card.title}. {model.card.validation}\n\n"
        + format_table(
            ("Figure", "Value (95% CI)", "Patients"),
            ((metric.name, format_metric(metric), metric.patients) for metric in model.card.performance),
        )
        for model in list_shipped_models()
    )


def format_data_sources() -> str:
    sources = dict.fromkeys(source for model in list_shipped_models() for source in model.card.training_data)
    return format_table(("Data", "Credit", "Terms"), ((source.name, source.credit, source.terms) for source in sources))


def format_uids(values: Iterable[str]) -> str:
    names = {LABEL_MAP_CLASS: "Label Map Segmentation Storage"}  # newer than pydicom's dictionary
    return format_table(("Name", "UID"), ((names.get(value, UID(value).name), value) for value in values))


def format_association_limits() -> str:
    limits = {
        "Associations accepted at once": listener.MAX_ASSOCIATIONS,
        "Largest PDU, bytes": association.MAX_PDU_BYTES,
        "Seconds to connect and negotiate": association.CONNECT_TIMEOUT_SECONDS,
        "Seconds for an answer": association.RESPONSE_TIMEOUT_SECONDS,
        "Seconds idle": association.IDLE_TIMEOUT_SECONDS,
    }
    return format_table(("Limit", "Value"), limits.items())


TABLES: dict[str, Callable[[], str]] = {
    "cards": format_cards,
    "data": format_data_sources,
    "analysed": lambda: format_uids(INPUT_CLASSES),
    "syntaxes": lambda: format_uids(listener.list_decodable_syntaxes(MR_CLASSES[0])),
    "queries": lambda: format_uids((query.FIND, query.GET, query.MOVE)),
    "association": format_association_limits,
}


def update_tables(text: str) -> str:
    return MARKED.sub(lambda match: match[1] + TABLES[match[2]]() + match[3], text)


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(update_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
