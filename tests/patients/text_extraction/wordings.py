"""Tables of wordings with the facts that each states, and their score. Run it to print the figures.

A row is `expected :: where :: text`, with `¶` for a line break. `where` is `pathology`, `order`, `note`, `imaging`, or
else the name of a laboratory test. `?name=value` is true, but too loosely put to count as missed. `-` is no fact.
"""

from dataclasses import dataclass
from pathlib import Path

from tests.support import hl7_feed

# They follow from the message, or from any diagnosis, and not from the wording.
_IMPLIED = ("sex", "diagnosis_basis", "age")
_OF_THE_SPECIMEN = {f"{event}_date=2026-03-02" for event in ("diagnosis", "surgery")}


@dataclass(frozen=True)
class Wording:
    report_kind: str
    text: str
    stated: frozenset[str]
    allowed: frozenset[str]

    def extract_facts(self):
        carriers = {
            "pathology": hl7_feed.build_pathology_report,
            "order": hl7_feed.build_order,
            "note": hl7_feed.build_note,
            "imaging": lambda text: hl7_feed.build_result(
                "MRB^MRI brain", *hl7_feed.build_narrative("IMP^Impression", text)
            ),
        }
        test = f"T1^{self.report_kind}"
        carrier = carriers.get(
            self.report_kind, lambda text: hl7_feed.build_result(test, *hl7_feed.build_narrative(test, text))
        )
        values = hl7_feed.build_test_chart(carrier(self.text)).values
        return {f"{name}={value}" for name, value in values.items() if name not in _IMPLIED} - _OF_THE_SPECIMEN


def load_wordings(name):
    rows = []
    for row in (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines():
        if row and not row.startswith("#"):
            expected, report_kind, text = row.split(" :: ")
            facts = set(expected.split()) - {"-"}
            stated = frozenset(fact for fact in facts if fact[0] != "?")
            rows.append(
                Wording(report_kind, text.replace("¶", "\n"), stated, frozenset(fact.lstrip("?") for fact in facts))
            )
    return rows


def score_wordings(rows):
    """The rows with a wrong fact, those with a missed one, and how many state any."""
    read = [(row, row.extract_facts()) for row in rows]
    wrong = [(row.text, facts - row.allowed) for row, facts in read if facts - row.allowed]
    missed = [(row.text, row.stated - facts) for row, facts in read if row.stated - facts]
    return wrong, missed, sum(bool(row.stated) for row in rows)


if __name__ == "__main__":
    for path in sorted(Path(__file__).parent.glob("wordings_*.txt")):
        wrong, missed, clear = score_wordings(rows := load_wordings(path.name))
        print(f"{path.name}: {len(rows)} wordings, {len(wrong)} wrong, {clear - len(missed)} of {clear} read in full")
        for kind, errors in (("wrong", wrong), ("missed", missed)):
            for text, facts in errors:
                print(f"  {kind} {sorted(facts)}: {text!r}")
