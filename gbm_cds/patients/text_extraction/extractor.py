"""The input and the output of reading one document's texts."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.invalidation import Invalidation
from gbm_cds.patients.text_extraction.layout import Sentence
from gbm_cds.patients.text_extraction.sentence import MAX_SENTENCE_LENGTH
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary


@dataclass(frozen=True)
class LabelledText:
    body: str
    label: str = ""
    method: str = ""
    unreadable_reason: str = ""  # why an attached document gave no `body`


@dataclass(frozen=True)
class Statement:
    claim: Claim
    text: int  # which of the report's texts it is from
    sentence: Sentence


@dataclass
class TextExtraction:
    statements: list[Statement] = field(default_factory=list)
    review: list[str] = field(default_factory=list)
    glioma: bool = False  # it names a glioma, or a test made for one
    brain: bool = False
    foreign: bool = False  # it names another tumour, or a specimen from another organ
    known_before: bool = False  # the glioma is older than this specimen
    operation: str = ""
    is_addendum: bool = False  # its diagnosis is an addendum's, so it may supersede that of an earlier report
    revisions: list[Invalidation] = field(default_factory=list)  # which also bear on earlier reports on the specimen

    def apply_invalidation(self, invalidation: Invalidation) -> None:
        """Move the statements that invalidation affects to review. A grade falls with its diagnosis."""
        facts = {item.claim.fact for item in self.statements if invalidation.affects_claim(item.claim)}
        if "diagnosis" in facts:
            facts.add("grade")
        for statement in self.statements:
            if statement.claim.fact in facts:
                self.add_review_item(statement.sentence, invalidation.reason)
        self.statements = [item for item in self.statements if item.claim.fact not in facts]

    def add_review_item(self, sentence: Sentence, reason: object) -> None:
        self.review.append(f"{sentence.text[:MAX_SENTENCE_LENGTH]} [{reason}]")

    def add_outcomes(self, outcomes: Iterable[Claim | AmbiguousTextError], text_index: int, sentence: Sentence) -> None:
        """Add each claim as a statement, and each error, whether yielded or raised, as a review item."""
        try:
            for outcome in outcomes:
                if isinstance(outcome, AmbiguousTextError):
                    self.add_review_item(sentence, outcome)
                else:
                    self.statements.append(Statement(outcome, text_index, sentence))
        except AmbiguousTextError as error:
            self.add_review_item(sentence, error)


def is_glioma_specific(claim: Claim, vocabulary: Vocabulary) -> bool:
    """Whether a laboratory that names no tumour would hardly run this test for anything but a glioma."""
    return any(marker.specific and marker.fact == claim.fact for marker in vocabulary.markers.values())
