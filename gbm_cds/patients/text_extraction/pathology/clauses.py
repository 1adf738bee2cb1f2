"""Which words of a sentence belong to which marker, lists included."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError
from gbm_cds.patients.text_extraction.tokens import ADJECTIVES, NAMES, NEGATIONS, VERDICTS, Token, filter_tokens


@dataclass
class Clause:
    """One name with the words said of it. Each part, such as a remark in brackets, may give a verdict of its own."""

    conjunction: str
    parts: list[list[Token]] = field(default_factory=list)

    @property
    def tokens(self) -> list[Token]:
        return [token for part in self.parts for token in part]

    @property
    def subject(self) -> Token | None:
        return next(iter(filter_tokens(self.tokens, *NAMES)), None)

    def get_tokens_before(self, *kinds: str) -> list[Token]:
        return filter_tokens(self.tokens[: self.tokens.index(self.subject)] if self.subject else (), *kinds)

    def get_tokens_after(self, *kinds: str) -> list[Token]:
        return filter_tokens(self.tokens[self.tokens.index(self.subject) if self.subject else 0 :], *kinds)


def split_clauses(tokens: Sequence[Token]) -> list[Clause]:
    clauses: list[Clause] = []
    for conjunction, piece in _split_at_conjunctions(tokens):
        last = clauses[-1] if clauses else None
        names = [token.meanings for token in filter_tokens(piece, *NAMES)]
        # "MGMT methylation analysis: MGMT is methylated" names one thing twice.
        repeats_subject = (
            last and last.subject and names[:1] == [last.subject.meanings] and not filter_tokens(last.tokens, *VERDICTS)
        )
        if last and (repeats_subject or not filter_tokens(piece, *NAMES, "diagnosis", "grade")):
            if conjunction == "or" and filter_tokens(piece, *ADJECTIVES, "positive", "negative"):
                raise AmbiguousTextError("it offers two answers")
            last.parts.append(piece)
        else:
            clauses.append(Clause(conjunction, [piece]))
    for run in _group_subject_lists(clauses):
        _distribute_verdict(run)
    # In "Negative - no IDH mutation" and "methylated and unmethylated MGMT", the first words give a verdict too.
    if len(clauses) > 1 and not filter_tokens(clauses[0].tokens, *NAMES, "diagnosis", "grade", "tumour"):
        clauses[1].parts += clauses[0].parts
    return clauses


def _split_at_conjunctions(tokens: Sequence[Token]) -> Iterator[tuple[str, list[Token]]]:
    conjunction = ""
    piece: list[Token] = []
    for token in tokens:
        if token.has_kind("join", "with") and piece:
            yield from _split_at_subjects(conjunction, piece)
            conjunction, piece = "", []
        if token.has_kind("join"):
            conjunction = max(conjunction, token.get_name("join") or "")  # "or" outranks "and", and both a comma
        else:
            piece.append(token)
    if piece:
        yield from _split_at_subjects(conjunction, piece)


def _split_at_subjects(conjunction: str, piece: list[Token]) -> Iterator[tuple[str, list[Token]]]:
    """Without punctuation, only the form "IDH-mutant 1p/19q-codeleted" shows which word goes with which name."""
    indices = [index for index, token in enumerate(piece) if token.has_kind(*NAMES)]
    cuts = [
        index for previous_index, index in pairwise(indices) if piece[previous_index].meanings != piece[index].meanings
    ]
    for start, end in pairwise([0, *cuts, len(piece)]):
        clause = Clause(conjunction, [piece[start:end]])
        closed = (
            clause.get_tokens_after(*ADJECTIVES)
            and not clause.get_tokens_before(*ADJECTIVES)
            and not filter_tokens(clause.tokens, *NEGATIONS)
        )
        if end < len(piece) and not closed:
            raise AmbiguousTextError("two names share words")
        yield "," if start else conjunction, piece[start:end]


def _group_subject_lists(clauses: Sequence[Clause]) -> Iterator[list[Clause]]:
    """Names in a row, with no verdict between them."""
    run: list[Clause] = []
    for clause in clauses:
        listed = (
            run
            and run[-1].subject
            and clause.subject
            and not (run[-1].get_tokens_after(*VERDICTS) or clause.get_tokens_before(*VERDICTS))
        )
        if run and not (listed and not filter_tokens(clause.tokens, "diagnosis")):
            if clause.conjunction == "or" and not clause.get_tokens_before(*NEGATIONS):
                raise AmbiguousTextError("it offers two answers")
            yield run
            run = []
        run.append(clause)
    if run:
        yield run


def _distribute_verdict(run: list[Clause]) -> None:
    """Give every name in a list the verdict that stands before the first, or after the last."""
    if not any(clause.conjunction in ("and", "or") for clause in run[1:]):
        return
    while run[-1].conjunction == ",":
        run = run[:-1]
    first, last = run[0], run[-1]
    lead, tail = first.get_tokens_before(*VERDICTS), last.get_tokens_after(*VERDICTS)
    shared = [*lead, *tail]
    named_changes = any(clause.get_tokens_after("noun", "variant") for clause in run[:-1])
    if last.conjunction == "or" and not filter_tokens(shared, *NEGATIONS):
        raise AmbiguousTextError("it offers two answers")
    # "No IDH mutation and TERT mutation detected", "TERT mutation and IDH wildtype", "wildtype IDH and TERT mutation".
    if (
        (filter_tokens(lead, *NEGATIONS) and tail and last.conjunction == "and" and named_changes)
        or (filter_tokens(tail, *ADJECTIVES) and named_changes)
        or (filter_tokens(lead, *ADJECTIVES) and last.get_tokens_after("noun", "variant", *VERDICTS))
    ):
        raise AmbiguousTextError("the list can be read in two ways")
    nouns = first.get_tokens_before("noun") or last.get_tokens_after("noun")
    methods = [token for clause in run for token in filter_tokens(clause.tokens, "stain", "molecular")]
    for clause in run:
        missing = [] if filter_tokens(clause.tokens, "noun") else nouns
        clause.parts[0] = [*methods, *([] if clause is first else lead), *clause.parts[0], *missing]
        clause.parts[0] += [] if clause is last else tail
