"""Dated facts, with their source, from the messages about one patient."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gbm_cds.domain.dates import count_days_between, is_before
from gbm_cds.domain.facts import Fact, FactValue
from gbm_cds.patients.hl7_mapping.documents import ClinicalDocument, read_documents
from gbm_cds.patients.hl7_mapping.entries import PatientEntry
from gbm_cds.patients.hl7_mapping.observations import PROCEDURE, Observation
from gbm_cds.patients.hl7_mapping.pharmacy import extract_pharmacy_facts
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.patients.hl7_mapping.versions import STATUSES, CurrentObservation, resolve_versions
from gbm_cds.patients.hl7_mapping.vital_status import extract_vital_status
from gbm_cds.patients.text_extraction.claims import Claim
from gbm_cds.patients.text_extraction.clinical_notes import PREOPERATIVE, classify_operation
from gbm_cds.patients.text_extraction.extractor import Statement, TextExtraction, is_glioma_specific
from gbm_cds.patients.text_extraction.layout import Sentence
from gbm_cds.patients.text_extraction.notes import NoteContext, extract_note_statements
from gbm_cds.patients.text_extraction.pathology.report import extract_report_statements
from gbm_cds.patients.text_extraction.pathology.rules import ReportGrammar
from gbm_cds.patients.text_extraction.sentence import WORKING, ReportKind
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary

_PATIENT_SCOPED_FACTS = ("karnofsky", "ecog")
_TISSUE_KINDS = ("pathology", "laboratory")
_NUMBER = re.compile(r"[<>=]*[-\d.,\n]+%?")
# A pre-operative score in a note this near an operation is that operation's.
_PERIOPERATIVE_DAYS = 30

# By the texts of a document and the context in which they were read.
ExtractionCache = dict[object, TextExtraction]
_Report = tuple[list[CurrentObservation], TextExtraction]


@dataclass(frozen=True)
class ExtractedFacts:
    facts: tuple[Fact, ...]
    review: tuple[str, ...]


def extract_facts(
    entries: Sequence[PatientEntry], rules: Hl7Rules, has_glioma: bool = False, cache: ExtractionCache | None = None
) -> ExtractedFacts:
    """`has_glioma` is whether a diagnosis is known from elsewhere than `entries`, which are in the order sent."""
    vocabulary = rules.wording
    documents = (document for entry in entries for document in read_documents(entry, rules))
    reports = _read_reports(
        resolve_versions(documents, vocabulary),
        ReportGrammar(vocabulary, rules.pathology),
        has_glioma,
        {} if cache is None else cache,
    )
    _apply_revisions(reports)
    # A molecular laboratory often names only the specimen, and the pathologist says elsewhere what it is.
    glioma = {parts[-1].document.specimen for parts, extraction in reports if _has_tissue_diagnosis(extraction)} - {""}
    foreign = {parts[-1].document.specimen for parts, extraction in reports if extraction.foreign} - glioma - {""}
    disproved = any(
        parts[-1].document.kind == "pathology"
        and extraction.brain
        and extraction.foreign
        and not _has_tissue_diagnosis(extraction)
        for parts, extraction in reports
    )
    facts, review = extract_pharmacy_facts(entries, rules)
    facts += extract_vital_status(entries)
    for parts, extraction in reports:
        document = parts[-1].document
        diagnosed = _has_tissue_diagnosis(extraction) or document.specimen in glioma
        for statement in extraction.statements:
            if disproved and statement.claim.method == WORKING:
                extraction.add_review_item(statement.sentence, "pathology found another tumour in the brain")
            elif _is_future_event(statement.claim, parts[statement.text].document):
                extraction.add_review_item(statement.sentence, "its date is later than the document's")
            elif document.specimen not in foreign and _is_glioma_statement(
                statement, extraction, document.kind, diagnosed, vocabulary
            ):
                facts += _derive_facts(statement.claim, parts[statement.text], extraction)
            elif not extraction.foreign:
                extraction.add_review_item(statement.sentence, "nothing shows that it is a glioma's")
        facts += (fact for part in parts for fact in _read_operation(part, vocabulary))
        if extraction.glioma or not extraction.foreign:
            review += (f"{document.source}: {entry}" for entry in extraction.review)
    return ExtractedFacts(tuple(_date_preoperative_scores(facts, review)), tuple(dict.fromkeys(review)))


def may_contain_facts(title: str, observations: Iterable[Observation], vocabulary: Vocabulary) -> bool:
    """Most of a patient's messages are blood counts, which needn't be cut into sentences."""
    words = title.split()
    for observation in observations:
        text = observation.text
        if text.unreadable_reason or (text.label == PROCEDURE and text.method):
            return True
        words += [*text.label.split(), *([] if _NUMBER.fullmatch(text.body) else text.body.split())]
    # Misspelt or misread names are repaired only when a pathologist's report is read.
    return vocabulary.has_cue(" ".join(words)) or bool(vocabulary.context.pathology.search(title))


def _read_reports(
    documents: Iterable[list[CurrentObservation]], grammar: ReportGrammar, has_glioma: bool, cache: ExtractionCache
) -> list[_Report]:
    """Notes are read last, since one that names no tumour is about the glioma that other documents give."""
    relevant = [
        parts
        for parts in documents
        if may_contain_facts(_get_latest_version(parts).title, (part.observation for part in parts), grammar.vocabulary)
    ]
    reports = [(parts, _read_report(parts, grammar, cache)) for parts in relevant]
    has_glioma = has_glioma or any(
        statement.claim.fact == "diagnosis" for _, extraction in reports for statement in extraction.statements
    )
    has_second_tumour = any(
        parts[-1].document.kind == "pathology" and extraction.foreign and not _has_tissue_diagnosis(extraction)
        for parts, extraction in reports
    )
    return [
        (parts, _read_report(parts, grammar, cache, has_glioma, has_second_tumour) if has_glioma else extraction)
        for parts, extraction in reports
    ]


def _is_future_event(claim: Claim, document: ClinicalDocument) -> bool:
    return bool(claim.when and document.authored_date and is_before(document.authored_date, claim.when))


def _date_preoperative_scores(facts: Sequence[Fact], review: list[str]) -> Iterator[Fact]:
    """Move a pre-operative score from the date of a later note to that of its operation."""
    surgery_dates = sorted({fact.event_date for fact in facts if fact.name == "surgery_date"})
    for fact in facts:
        if fact.method != PREOPERATIVE or not fact.when or not any(day <= fact.when for day in surgery_dates):
            yield fact
        elif near_dates := [day for day in surgery_dates if count_days_between(day, fact.when) <= _PERIOPERATIVE_DAYS]:
            yield fact.model_copy(update={"when": min(near_dates[0], fact.when)})
        else:
            review.append(
                f"{fact.source}: pre-operative {fact.name} {fact.value} [it is unclear before which operation]"
            )


def _apply_revisions(reports: Sequence[tuple[Sequence[CurrentObservation], TextExtraction]]) -> None:
    """An addendum may come as a document of its own. A whole report, with its diagnosis, overturns no other."""
    dated = [(_get_latest_version(parts), extraction) for parts, extraction in reports]
    for addendum, revised in dated:
        for invalidation in (
            invalidation
            for invalidation in revised.revisions
            if any(invalidation.possible_values.values())
            and (revised.is_addendum or not _has_tissue_diagnosis(revised))
        ):
            for document, extraction in dated:
                if addendum.specimen and addendum.specimen == document.specimen and document.version < addendum.version:
                    extraction.apply_invalidation(invalidation)


def _is_glioma_statement(
    statement: Statement, extraction: TextExtraction, kind: ReportKind, diagnosed: bool, vocabulary: Vocabulary
) -> bool:
    """`diagnosed` is whether a pathologist found a glioma in the report's specimen."""
    claim = statement.claim
    if claim.fact in _PATIENT_SCOPED_FACTS:
        return True
    if kind == "pathology":
        # What the surgeon expected is no diagnosis, once the pathologist has looked.
        return claim.method != WORKING and (
            diagnosed or (is_glioma_specific(claim, vocabulary) and (extraction.glioma or extraction.brain))
        )
    return diagnosed or (claim.fact != "grade" and (extraction.glioma or is_glioma_specific(claim, vocabulary)))


def _get_latest_version(parts: Sequence[CurrentObservation]) -> ClinicalDocument:
    return max((item.document for item in parts), key=lambda document: document.version)


def _read_report(
    parts: Sequence[CurrentObservation],
    grammar: ReportGrammar,
    cache: ExtractionCache,
    has_glioma: bool = False,
    has_second_tumour: bool = False,
) -> TextExtraction:
    latest, texts = _get_latest_version(parts), tuple(part.observation.text for part in parts)
    if latest.kind in _TISSUE_KINDS:
        key: object = (texts, latest.title, latest.kind)
        if key not in cache:
            cache[key] = extract_report_statements(texts, latest.title, latest.kind, grammar)
    else:
        note = NoteContext(latest.title, latest.day, latest.kind == "imaging", has_glioma, has_second_tumour)
        if (key := (texts, note)) not in cache:
            cache[key] = extract_note_statements(texts, note, grammar.vocabulary)
    extraction = replace(cache[key], statements=[*cache[key].statements], review=[*cache[key].review])
    for text in texts:
        name = f"{latest.title} {text.label}"
        if text.unreadable_reason and (latest.kind == "pathology" or _may_name_result(name, grammar.vocabulary)):
            extraction.add_review_item(Sentence(f"{text.label}: attached document"), text.unreadable_reason)
    return extraction


def _may_name_result(name: str, vocabulary: Vocabulary) -> bool:
    return vocabulary.has_cue(name) or bool(vocabulary.context.molecular.search(name))


def _has_tissue_diagnosis(extraction: TextExtraction) -> bool:
    return any(item.claim.fact == "diagnosis" and item.claim.method != WORKING for item in extraction.statements)


def _derive_facts(claim: Claim, part: CurrentObservation, extraction: TextExtraction) -> Iterator[Fact]:
    fact = _create_fact(claim, part)
    yield fact
    if claim.fact != "diagnosis":
        return
    implied: dict[str, FactValue] = {"diagnosis_basis": "working" if claim.method == WORKING else "pathology"}
    if claim.recurrent and fact.when:
        implied["recurrence_date"] = fact.when
    elif claim.method == WORKING:
        # The day of an order says when a glioma was known by, and not when it was found. DG1-5 does.
        if part.observation.code == "DG1" and part.observation.day:
            implied["diagnosis_date"] = part.observation.day
    elif fact.when and not extraction.known_before:
        implied["diagnosis_date"] = fact.when
    if claim.method != WORKING and part.document.day:
        yield _create_fact(replace(claim, fact="surgery_date", value=fact.when, method=extraction.operation), part)
    yield from (_create_fact(replace(claim, fact=name, value=value), part) for name, value in implied.items())


def _read_operation(part: CurrentObservation, vocabulary: Vocabulary) -> Iterator[Fact]:
    observation, context = part.observation, vocabulary.context
    text = observation.text.body
    if observation.text.label != PROCEDURE or not observation.day or context.other_tumour.search(text):
        return
    is_of_brain = context.brain.search(text) or context.glioma.search(text)
    is_radiotherapy = vocabulary.therapy.radiotherapy.search(text) and not vocabulary.cues.planned.search(text)
    described_kind = "radiotherapy" if is_radiotherapy else classify_operation(text, vocabulary)
    if kind := observation.text.method or (described_kind if is_of_brain else ""):
        rule = f"procedure_codes.{kind}" if observation.text.method else f"context.{kind}"
        name = "radiotherapy_date" if kind == "radiotherapy" else "surgery_date"
        yield _create_fact(Claim(name, observation.day, rule, kind), part)


def _create_fact(claim: Claim, part: CurrentObservation) -> Fact:
    observation, document = part.observation, part.document
    on_tissue = document.kind in _TISSUE_KINDS and claim.fact not in _PATIENT_SCOPED_FACTS
    days = (document.day, observation.day) if on_tissue else (observation.day, document.day)
    return Fact(
        name=claim.fact,
        value=claim.value,
        when=next(filter(None, (claim.when, *days)), document.authored_date),
        source=document.source,
        specimen=document.specimen if on_tissue else "",
        method=claim.method,
        status=STATUSES[observation.status],
        rule=f"wording.{claim.rule}",
    )
