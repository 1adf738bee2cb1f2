"""The verdict of one clause on one marker."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.pathology.clauses import Clause
from gbm_cds.patients.text_extraction.tokens import ADJECTIVES, NEGATIONS, Token, filter_tokens
from gbm_cds.patients.text_extraction.vocabulary import MarkerRule, Vocabulary

STAIN, MOLECULAR = "immunostain", "molecular"
_NO_CUT_OFF = "a number needs the laboratory's own cut-off"


class IncompleteAssayError(AmbiguousTextError):
    """The result is clear, but its assay cannot settle the fact."""


def extract_marker_claim(clause: Clause, default_method: str, integrated: bool, vocabulary: Vocabulary) -> Claim:
    """`integrated` is for the line of the diagnosis, whose "IDH-wildtype" stands however it was found."""
    name = (clause.subject and clause.subject.get_name("marker")) or ""
    marker, tokens = vocabulary.markers[name], clause.tokens
    if default_method == STAIN and marker.specific and not marker.stain_shows:
        default_method = ""  # no stain shows a methylation or a codeletion, so the heading has been left behind
    method = (
        MOLECULAR if filter_tokens(tokens, "molecular") else STAIN if filter_tokens(tokens, "stain") else default_method
    )
    value = _read_marker_value(clause, name, marker, method)
    if method == STAIN and value not in marker.stain_shows and not (integrated and filter_tokens(tokens, *ADJECTIVES)):
        raise IncompleteAssayError("an immunostain doesn't settle it")
    return Claim(marker.fact, value, f"markers.{name}", method)


def check_paired_markers(claims: Sequence[Claim], vocabulary: Vocabulary) -> Iterator[tuple[Claim, bool]]:
    """Each claim, and whether it stands: IDH1 is half of IDH, as 1p is of 1p/19q."""
    stated = {(claim.rule, claim.value) for claim in claims}
    for claim in claims:
        marker = vocabulary.markers.get(claim.rule.removeprefix("markers."))
        needs_pair = marker and claim.value == marker.both_needed_for
        yield claim, not (marker and needs_pair) or (f"markers.{marker.pair}", claim.value) in stated


def _read_marker_value(clause: Clause, name: str, marker: MarkerRule, method: str) -> str:
    tokens = clause.tokens
    if filter_tokens(tokens, "unsettled"):
        raise AmbiguousTextError("there is no result yet")
    if len(tokens) > 1 and tokens[0].has_kind("positive", "negative", *ADJECTIVES) and tokens[1].has_kind("colon"):
        raise AmbiguousTextError("it may be a legend")
    own = {marker.alteration, name}
    for token in filter_tokens(tokens, "noun", "variant", "unsure", *ADJECTIVES):
        if not own.intersection(meaning for _, meaning in token.meanings):
            raise AmbiguousTextError(f"'{token.text}' is not said of this marker")
    variants = {token.text.upper() for token in filter_tokens(tokens, "variant")}
    if filter_tokens(tokens, "unsure"):
        if filter_tokens(tokens, *NEGATIONS) or not (filter_tokens(tokens, "noun", *ADJECTIVES) or method == MOLECULAR):
            raise AmbiguousTextError("it doesn't say what is uncertain")
        return "indeterminate"
    verdicts = {_is_altered(part) for part in clause.parts} - {None}
    if not verdicts and filter_tokens(tokens, "number"):
        raise AmbiguousTextError(_NO_CUT_OFF)
    if len(verdicts) != 1:
        raise AmbiguousTextError("it gives two answers" if verdicts else "it gives no verdict")
    (altered,) = verdicts
    # A bare "positive" may be an immunostain, which for MGMT means the opposite.
    stained_mutant = marker.fact == "idh" and (method == STAIN or bool(altered and filter_tokens(tokens, "positive")))
    tested = marker.name_says_change or (method == MOLECULAR and marker.specific)
    if not (variants or filter_tokens(tokens, "noun", *ADJECTIVES) or tested or stained_mutant):
        raise IncompleteAssayError("it doesn't say what was tested")
    if altered and marker.altered_needs and not marker.altered_needs.search(" ".join(token.text for token in tokens)):
        raise AmbiguousTextError("it doesn't say which change was found")
    if not altered and 0 < len(variants) < marker.variants_for_normal:
        raise IncompleteAssayError("other variants remain possible")
    return marker.values[0 if altered else 1]


def _is_altered(part: Sequence[Token]) -> bool | None:
    negations, adjectives = filter_tokens(part, *NEGATIONS), filter_tokens(part, *ADJECTIVES)
    positive = filter_tokens(part, "positive")
    is_detected = filter_tokens(part, "found") or _affirms_alteration(part)
    if not (negations or adjectives or positive or is_detected):
        return None
    if filter_tokens(part, "number"):
        if negations or adjectives or positive or filter_tokens(part, "marker"):
            raise AmbiguousTextError(_NO_CUT_OFF)
        return None
    if _is_about_the_sample(part):
        raise AmbiguousTextError("it is about the sample, and not the result")
    if _has_reference_column(part):
        raise AmbiguousTextError("it gives two answers")
    if filter_tokens(part, "normal"):
        if negations or filter_tokens(part, "altered") or (positive and filter_tokens(part, "noun")):
            raise AmbiguousTextError("it gives two answers")
        return False
    if len(negations) > 1 or (negations and positive):
        raise AmbiguousTextError("it gives two answers")
    if negations:
        # Such as "without necrosis" after the name of a test.
        if filter_tokens(part, "tumour") and not filter_tokens(part, "marker", "noun", *ADJECTIVES):
            return None
        return False
    if adjectives or positive:
        return True
    if filter_tokens(part, "tumour") and not filter_tokens(part, "noun", "variant"):
        return None
    return True


def _has_reference_column(part: Sequence[Token]) -> bool:
    """As in "Detected   Not detected", where a table sets the normal value beside the result."""
    for index, (token, following) in enumerate(pairwise(part), 1):
        rest = part[index:]
        closed = token.has_kind("found", "positive") and not filter_tokens(
            rest, "marker", "noun", "variant", "material", "tumour"
        )
        if closed and not token.text.lower().endswith("for") and filter_tokens(rest, *NEGATIONS, "normal", "found"):
            return True
        if token.has_kind("altered") and following.has_kind(*NEGATIONS):
            return True
        if token.has_kind("negative") and following.has_kind("found", "altered"):
            return True
    return False


def _is_about_the_sample(part: Sequence[Token]) -> bool:
    """As in "no result", "not tested", "testing: yes", "tumour present" or "DNA not detected"."""
    content_tokens = [token for token in part if not token.has_kind("plain")]
    tested = filter_tokens(part, "assay") or (
        filter_tokens(part, "molecular") and not filter_tokens(part, "noun", "variant")
    )
    if tested and part[-1].text.lower() in ("yes", "no"):
        return True
    for index, (current, successor) in enumerate(pairwise(content_tokens)):
        if current.has_kind("deny") and successor.has_kind("material", "assay", "molecular", "stain"):
            return True
        remaining = content_tokens[index + 1 :]
        if (
            current.has_kind("material")
            and filter_tokens(remaining, "found")
            and all(item.has_kind("deny", "found") for item in remaining)
        ):
            return not filter_tokens(part, *ADJECTIVES)
    return False


def _affirms_alteration(part: Sequence[Token]) -> bool:
    """As in "shows a TERT mutation", and not in "with TERT mutation analysis" or "TERT mutation testing shows"."""
    start = next((index for index, token in enumerate(part) if token.has_kind("affirm")), len(part))
    rest = part[start:]
    tests = any(
        current.has_kind("noun", "variant") and successor.has_kind("assay", "molecular")
        for current, successor in pairwise(rest)
    )
    return bool(filter_tokens(rest, "noun", "variant")) and not tests
