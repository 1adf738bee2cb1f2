"""Radiotherapy, drug therapy and steroid doses in one sentence of a clinician's note."""

import re
from collections.abc import Iterator, Sequence

from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.dates import DateMention, find_dates
from gbm_cds.patients.text_extraction.vocabulary import SteroidRule, Vocabulary

_CLAUSE_BOUNDARY = re.compile(r";|\b(?:followed by|then|but|however)\b", re.IGNORECASE)
# What follows gives a reason or a setting, and the main clause's date is not its date.
_SUBORDINATE_BOUNDARY = re.compile(
    r"\b(?=(?:after|following|because|due to|owing to|despite|instead of|in place of|replacing|having|while|when|"
    r"(?:for|at|upon) (?:\w+ )?(?:progression|recurren\w+))\b)",
    re.IGNORECASE,
)
_LIST_BOUNDARY = re.compile(r",(?! ?(?:19|20)\d\d\b(?!-))|\band\b", re.IGNORECASE)
_RANGE_WORD = re.compile(r" ?(?:to|until|through|-) ?", re.IGNORECASE)
_SWITCH = re.compile(r"\b(?:switch|chang)ed (?:from (?P<old>.+?) )?to (?P<new>.+)", re.IGNORECASE)
_CYCLE = re.compile(r"\bcycle #?(?!1\b)\d+|\b(?:second|third|fourth|fifth|sixth|\d+(?:nd|rd|th)) cycle", re.IGNORECASE)
_RADIATION_DOSE = re.compile(
    r"(?<![\d.,x×/-])(?<!fractions of )(?<![x×] )(\d+(?:\.\d+)?) ?(c?)Gy\b(?! ?(?:/|per|each|daily|[x×]))",
    re.IGNORECASE,
)
_MILLIGRAMS = re.compile(r"(?<![\d.,/-])(\d+(?:\.\d+)?) ?mg\b(?! ?/ ?(?:m|kg))", re.IGNORECASE)
_PAST_TENSE = re.compile(r"(?<!be )\b(?:stopped|discontinued|ceased|completed|finished)\b", re.IGNORECASE)
# Where a list goes on to another medicine. A further dose of the same one starts with a number.
_NEXT_MEDICINE = re.compile(r"(?:,|\b(?:and|with|plus)\b)(?! ?(?:\d|once|twice|daily|BID|TID|QID))", re.IGNORECASE)
_TOTAL_DOSE = re.compile(r"total dose", re.IGNORECASE)
_QUALIFIED_WORD = re.compile(r"[ -](?!(?:for|since|without)\b)\w+", re.IGNORECASE)
_OLD_DOSE = re.compile(r"\bfrom \d[^,;]{0,25}? to (?=\d)", re.IGNORECASE)


def extract_therapy_claims(
    sentence: str, vocabulary: Vocabulary, document_date: str = ""
) -> Iterator[Claim | AmbiguousTextError]:
    """`document_date` stands for "today". A claim with no `when` holds on the document's date."""
    if not vocabulary.therapy.is_mentioned(sentence):
        return
    if document_date:
        sentence = re.sub(r"\btoday\b", f"on {document_date}", sentence, flags=re.IGNORECASE)
    try:
        if vocabulary.has_hedge(sentence):
            raise AmbiguousTextError("it is hedged, or not about this patient")
        clauses = list(_split_clauses(sentence, vocabulary))
    except AmbiguousTextError as error:
        yield error
        return
    for clause in clauses:
        try:
            yield from _read_steroid_dose(clause, vocabulary)
            yield from _read_therapy(clause, vocabulary)
            if _TOTAL_DOSE.match(clause) and vocabulary.therapy.radiotherapy.search(sentence):
                _require_assertion(sentence, vocabulary)
                yield from _read_radiation_dose(clause, "")
        except AmbiguousTextError as error:
            yield error


def _split_clauses(sentence: str, vocabulary: Vocabulary) -> Iterator[str]:
    """Split at a comma or "and" only between items that each name a therapy and have a verb, a date or a dose."""
    therapy = vocabulary.therapy

    def is_complete(text: str) -> bool:
        has_verb = any(pattern.search(text) for pattern in (therapy.start, therapy.stop, therapy.ongoing))
        return therapy.is_mentioned(text) and bool(has_verb or find_dates(text) or _MILLIGRAMS.search(text))

    for independent_clause in _CLAUSE_BOUNDARY.split(sentence):
        for clause in _SUBORDINATE_BOUNDARY.split(independent_clause):
            start = 0
            for boundary in _LIST_BOUNDARY.finditer(clause):
                if is_complete(clause[start : boundary.start()]) and is_complete(clause[boundary.end() :]):
                    yield clause[start : boundary.start()].strip()
                    start = boundary.end()
            yield clause[start:].strip()


def _require_assertion(clause: str, vocabulary: Vocabulary) -> None:
    cues = vocabulary.cues
    # "Completed 60 Gy as planned" and "without complications" assert the treatment all the same.
    clause = re.sub(r"\bas planned\b|\b(?:without|with no) (?:\w+ )?(?:complic|interrupt|toxic)\w+", "", clause)
    is_open = any(pattern.search(clause) for pattern in (cues.planned, cues.unsettled, vocabulary.therapy.interrupted))
    if is_open or vocabulary.has_negation(clause):
        raise AmbiguousTextError("the treatment is planned, interrupted or denied")


def _read_therapy(clause: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    therapy = vocabulary.therapy
    drugs, has_radiotherapy = therapy.find_drugs(clause), bool(therapy.radiotherapy.search(clause))
    if not (drugs or has_radiotherapy or therapy.chemotherapy.search(clause)):
        return
    dates = find_dates(clause)
    is_ongoing = _is_ongoing(clause, vocabulary)
    if not (dates or is_ongoing or (has_radiotherapy and _RADIATION_DOSE.search(clause))):
        if drugs and not vocabulary.cues.earlier.search(clause) and therapy.start.search(clause):
            raise AmbiguousTextError("it gives no date")
        return
    is_range = len(dates) == 2 and _is_date_range(clause, *dates)
    _require_assertion(clause[: dates[0].end] + clause[dates[1].end :] if is_range else clause, vocabulary)
    if dates:
        _require_known_words(clause, vocabulary)
    if has_radiotherapy:
        yield from _read_radiation_dose(clause, dates[-1].date if dates else "")
    if not dates:
        yield from (Claim("drug_use", drug, f"therapy.drugs.{drug}") for drug in drugs if is_ongoing)
    elif len(dates) == 1 and (switch := _SWITCH.search(clause)):
        yield from _create_claims(switch["old"] or clause[: switch.start()], "stop", dates[0].date, vocabulary)
        yield from _create_claims(switch["new"], "start", dates[0].date, vocabulary)
    else:
        actions = ["start", "stop"] if is_range else _find_actions(clause, dates, vocabulary)
        for action, mention in zip(actions, dates, strict=True):
            yield from _create_claims(clause, action, mention.date, vocabulary)


def _is_date_range(clause: str, first: DateMention, second: DateMention) -> bool:
    gap = clause[first.end : second.start]
    return bool(_RANGE_WORD.fullmatch(gap)) or (gap == " and " and clause[: first.start].lower().endswith("between "))


def _require_known_words(clause: str, vocabulary: Vocabulary) -> None:
    """In "MRI completed on <date> during temozolomide", an unknown word is what the verb and the date are of."""
    therapy = vocabulary.therapy
    steroid_names = (steroid.names for steroid in therapy.steroids.values())
    names = (therapy.radiotherapy, therapy.chemotherapy, therapy.no_steroids, *therapy.drugs.values(), *steroid_names)
    verbs = (therapy.start, therapy.stop, therapy.given, therapy.ongoing, *therapy.frequencies.values())
    name_spans = [match.span() for pattern in names for match in pattern.finditer(clause)]
    spans = [match.span() for pattern in verbs for match in pattern.finditer(clause)]
    spans += [*name_spans, *((mention.start, mention.end) for mention in find_dates(clause))]
    checked_end = max(end for _, end in spans)
    # A name that ends them may yet only qualify the next word, as in "temozolomide education".
    if checked_end == max(end for _, end in name_spans) and (next_word := _QUALIFIED_WORD.match(clause, checked_end)):
        checked_end = next_word.end()
    spans += [match.span() for match in therapy.filler.finditer(clause)]
    known_indices = {index for start, end in spans for index in range(start, end)}
    for word in re.finditer(r"[^\W\d]+", clause[:checked_end]):
        if word.start() not in known_indices:
            raise AmbiguousTextError(f"'{word[0]}' is not a known word in a statement of treatment")


def _is_ongoing(clause: str, vocabulary: Vocabulary) -> bool:
    """Return whether a drug's name closely follows words such as "remains on", in a clause about the present."""
    therapy = vocabulary.therapy
    if vocabulary.cues.earlier.search(clause) or _SUBORDINATE_BOUNDARY.match(clause) or therapy.stop.search(clause):
        return False
    match = therapy.ongoing.search(clause)
    return bool(match and therapy.find_drugs(" ".join(clause[match.end() :].split()[:4])))


def _find_actions(clause: str, dates: Sequence[DateMention], vocabulary: Vocabulary) -> list[str]:
    """Return "start", "stop" or "use" for each of `dates`, from the words that lead up to it."""
    therapy = vocabulary.therapy
    starts = [0, *(mention.end for mention in dates[:-1])]
    texts = [clause] if len(dates) == 1 else [clause[start : m.start] for start, m in zip(starts, dates, strict=True)]
    actions = []
    for text in texts:
        verbs = [verb for verb, pattern in (("start", therapy.start), ("stop", therapy.stop)) if pattern.search(text)]
        # In "resection on <date> and started radiotherapy", the date may be the operation's.
        is_shared = any(pattern.search(text) for pattern in vocabulary.events.values())
        if is_shared or len(verbs) > 1 or not (verbs or therapy.given.search(text)):
            raise AmbiguousTextError("it is unclear what happened on that date")
        actions.append(verbs[0] if verbs and not _CYCLE.search(text) else "use")
    if len(dates) > 1 and actions != ["start", "stop"]:
        raise AmbiguousTextError("it is unclear which date belongs to which treatment")
    return actions


def _create_claims(text: str, action: str, day: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    therapy = vocabulary.therapy
    drugs = therapy.find_drugs(text)
    if action != "use" and therapy.radiotherapy.search(text):
        name = "radiotherapy_date" if action == "start" else "radiotherapy_end_date"
        yield Claim(name, day, "therapy.radiotherapy", when=day)
    if action == "start" and (therapy.chemotherapy.search(text) or set(drugs) - {"tumour_treating_fields"}):
        yield Claim("chemotherapy_date", day, "therapy.chemotherapy", when=day)
    yield from (Claim(f"drug_{action}", drug, f"therapy.drugs.{drug}", when=day) for drug in drugs)


def _read_radiation_dose(clause: str, day: str) -> Iterator[Claim]:
    doses_gy = [float(number) / (100 if centi else 1) for number, centi in _RADIATION_DOSE.findall(clause)]
    if len(doses_gy) == 1 and FACT_DEFINITIONS["radiotherapy_dose_gy"].is_valid(doses_gy[0]):
        yield Claim("radiotherapy_dose_gy", doses_gy[0], "therapy.radiotherapy", when=day)


def _read_steroid_dose(clause: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    therapy = vocabulary.therapy
    steroid, denial = therapy.find_steroid(clause), therapy.no_steroids.search(clause)
    if not (steroid or denial):
        return
    dates = find_dates(clause)
    is_past = vocabulary.cues.earlier.search(clause) or _SUBORDINATE_BOUNDARY.match(clause) or "was on" in clause
    if len(dates) > 1 or (is_past and not dates) or (dates and therapy.find_drugs(clause)):
        raise AmbiguousTextError("it may not be the patient's present steroid dose")
    _require_assertion(clause.replace(denial[0], " ") if denial else clause, vocabulary)
    day = dates[0].date if dates else ""
    is_stop = therapy.stop.search(clause) and not therapy.start.search(clause)
    if day or is_stop:
        _require_known_words(clause, vocabulary)
    if denial or is_stop:
        if not (denial or day or _PAST_TENSE.search(clause)):
            raise AmbiguousTextError("the stop may be still to come")
        if not denial and therapy.is_antitumour_therapy(clause):
            raise AmbiguousTextError("it is unclear which treatment was stopped")
        yield Claim("steroid_dose_mg", 0, "therapy.no_steroids", when=day)
        return
    assert steroid
    dosage = _isolate_dosage(_OLD_DOSE.sub("", clause), steroid)
    amounts = _MILLIGRAMS.findall(dosage)
    is_adjacent = not re.search(r"[^\W\d]", therapy.filler.sub("", _MILLIGRAMS.split(therapy.start.sub("", dosage))[0]))
    if (
        len(amounts) == 1
        and (is_adjacent or day)
        and not (therapy.not_systemic.search(clause) or therapy.irregular.search(clause))
    ):
        dose_mg = therapy.compute_daily_dose(steroid, float(amounts[0]), dosage)
        if dose_mg is not None:
            yield Claim("steroid_dose_mg", dose_mg, "therapy.steroids", when=day)
            return
    raise AmbiguousTextError("it gives no single daily steroid dose")


def _isolate_dosage(clause: str, steroid: SteroidRule) -> str:
    """Return what follows the name of `steroid` in `clause`, up to the next medicine."""
    name = steroid.names.search(clause)
    return _NEXT_MEDICINE.split(clause[name.end() :])[0] if name else ""
