"""Suggests a mapping for the facts that a table seems to hold under other headers. Nothing is read by a guess."""

import re
import shlex
from collections.abc import Collection

from gbm_cds.spreadsheets.facts import find_fact_columns, list_unread_headers
from gbm_cds.spreadsheets.table import Spreadsheet, to_snake_case

# The inputs of the survival models, with the words by which their headers are known.
_HEADER_WORDS = {
    "age": "age",
    "sex": "sex|gender",
    "diagnosis": r"(primary|final|tumou?r|pathologic\w*)_diagnosis|(histo[a-z]+|tumou?r)_(sub)?type|histo[a-z]+$",
    "grade": "grade",
    "idh": "idh[12]?",
    "mgmt": "mgmtp?",
    "codeletion_1p19q": "1p_?19q|codel[a-z]*",
    "tert": "tertp?",
    "karnofsky": "kps|karnofsky",
    "resection": "eor|extent_of_resection",
}
# A header with one of these is about another time, or is a measurement beside the result.
_OTHER_MEANING = re.compile(
    r"(^|_)(post[a-z]*|previous|prior|recurr[a-z]+|date|days|method|quantitative|index|percent)(_|$)"
)


def suggest_options(table: Spreadsheet, used_columns: Collection[str] = ()) -> list[str]:
    """Return a `--column` option for each fact that has no column, and whose words an unread header holds."""
    read_facts, options = find_fact_columns(table), []
    headers = [header for header in list_unread_headers(table, used_columns) if "%" not in header]
    for fact, words in _HEADER_WORDS.items():
        matches = [
            header
            for header in headers
            if re.search(rf"(^|_)({words})(_|$)", name := to_snake_case(header)) and not _OTHER_MEANING.search(name)
        ]
        if matches and fact not in read_facts:
            options.append(f"--column {shlex.quote(f'{fact}={min(matches, key=len)}')}")
    return options


def describe_suggestions(table: Spreadsheet, used_columns: Collection[str] = ()) -> str:
    options = suggest_options(table, used_columns)
    return f"Suggested mapping, to check and add to the command: {' '.join(options)}" if options else ""
