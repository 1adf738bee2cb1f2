"""The tumour, and its side, lobe and other traits, that a clause names."""

from collections.abc import Iterator, Sequence

from gbm_cds.patients.text_extraction.claims import AmbiguousTextError, Claim
from gbm_cds.patients.text_extraction.tokens import Token, filter_tokens
from gbm_cds.patients.text_extraction.vocabulary import Vocabulary

# Names that a more exact one may refine without contradicting them.
BROAD_DIAGNOSES = ("diffuse_glioma", "low_grade_glioma")


def find_diagnosis(tokens: Sequence[Token]) -> Claim | None:
    names = {token.get_name("diagnosis") or "" for token in filter_tokens(tokens, "diagnosis")}
    if "h3_altered_glioma" in names:
        names = {"h3_altered_glioma"}
    exact = names.difference(BROAD_DIAGNOSES) or names - {"diffuse_glioma"} or names
    if len(exact) > 1:
        raise AmbiguousTextError("it names two tumours")
    return next((Claim("diagnosis", name, f"diagnoses.{name}") for name in exact), None)


def extract_trait_claims(text: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    for fact, values in vocabulary.traits.items():
        named = [value for value, pattern in values.items() if pattern.search(text)]
        if len(named) == 1:
            yield Claim(fact, named[0], f"traits.{fact}")
