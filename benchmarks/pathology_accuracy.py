"""Score the reader of pathology reports on real ones, each sent as an ORU: `python -m benchmarks.pathology_accuracy`.

pathology_labels.csv holds what each report's text states, model-labelled; `a|b` accepts either value. Its reports are
those of a third of the hospitals, drawn as `random.Random(0).sample(sorted(hospitals), 8)`.
"""

import csv
from collections import Counter
from pathlib import Path

from scipy.stats import binomtest

from tests.support.hl7_feed import build_pathology_report, build_test_chart
from tests.support.requirements import require_shared_data

LABELS_PATH = Path(__file__).with_name("pathology_labels.csv")
# These follow from the message, and not from the report's text.
_IMPLIED_FACTS = ("sex", "age", "diagnosis_basis", "diagnosis_date", "surgery_date")


def read_reports() -> dict[str, str]:
    """Return each real report's text by its patient's barcode."""
    with require_shared_data("pathology_reports/reports.csv").open(newline="", encoding="utf-8") as file:
        return {row["patient"]: row["ocr_text"] for row in csv.DictReader(file)}


def extract_values(text: str) -> dict[str, str]:
    escaped = text.replace("\\", "\\E\\").replace("|", "\\F\\").replace("\r", "")
    values = build_test_chart(build_pathology_report(escaped)).values
    return {name: str(value) for name, value in values.items() if name not in _IMPLIED_FACTS}


def score_reports() -> tuple[Counter[str], Counter[str], list[str]]:
    """Return how many reports state each fact, how many of those give it, and every value that is wrong."""
    reports, stated, correct, wrong = read_reports(), Counter[str](), Counter[str](), []
    with LABELS_PATH.open(newline="") as file:
        for labels in csv.DictReader(file):
            patient = labels.pop("patient")
            stated.update(name for name, label in labels.items() if label)
            for name, value in extract_values(reports[patient]).items():
                if value in labels.get(name, "").split("|"):
                    correct[name] += 1
                else:
                    wrong.append(f"{patient}: {name} = {value}")
    return stated, correct, wrong


def format_fraction(count: int, total: int) -> str:
    interval = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count} of {total}, {count / total:.1%} (95% interval {interval.low:.0%} to {interval.high:.0%})"


def print_scores() -> None:
    stated, correct, wrong = score_reports()
    for name, total in stated.items():
        print(f"{name}: {format_fraction(correct[name], total)}")
    print(f"wrong: {format_fraction(len(wrong), correct.total() + len(wrong))}", *wrong, sep="\n  ")


if __name__ == "__main__":
    print_scores()
