"""The segments that carry content, as labelled texts. Coded, numeric and narrative values all go to the one reader."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.encapsulated import extract_document_text, group_document_pieces
from gbm_cds.hl7.message import Hl7Segment
from gbm_cds.hl7.timestamps import parse_date
from gbm_cds.patients.hl7_mapping.envelope import look_up_code
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules, MgmtCutOff, SenderRules
from gbm_cds.patients.text_extraction.extractor import LabelledText

_CODED = ("CE", "CWE", "CNE", "CF")
_FREE_TEXT_TYPES = ("TX", "FT", "ST", "")
_SCORE = re.compile(r"([<>]=?|) ?([0-9]+(?:[.,][0-9]+)?) ?(%?)")
# What the rules call the observations that describe one variant between them (HL7's genomics reporting guide).
VARIANT_PARTS = ("gene", "variant", "variant assessment")
INDICATION, PROCEDURE = "Indication", "Procedure done"


@dataclass(frozen=True)
class Observation:
    code: str  # a later observation with the same code and sub-ID, in the same report, replaces it
    text: LabelledText
    status: str = ""  # table 0085
    day: str = ""
    lines: tuple[tuple[str, str], ...] = ()  # the sub-ID (OBX-4) and text of each segment that `text` joins
    is_narrative: bool = False


@dataclass(frozen=True)
class CodeMapping:
    """The site's codes, with those of one sender laid over them."""

    rules: Hl7Rules
    sender: SenderRules

    def map_label(self, coded: tuple[str, ...]) -> str:
        return _get_display_text(coded, self.rules.codes | self.sender.codes)

    def map_value(self, coded: tuple[str, ...], test: str = "") -> str:
        return _get_display_text(coded, self.get_value_map(test))

    def classify_procedure(self, coded: tuple[str, ...]) -> str:
        """Return the kind of treatment of the brain that the code or its alternate stands for; empty if none."""
        kinds = self.rules.wording.procedure_codes.items()
        return next((kind for kind, pattern in kinds if any(map(pattern.fullmatch, coded[0:4:3]))), "")

    def get_value_map(self, test: str) -> dict[str, str]:
        """A key such as `L4420=M` holds for that test alone."""
        value_map, prefix = self.rules.answers | self.sender.answers, f"{test}="
        return value_map | {key.removeprefix(prefix): text for key, text in value_map.items() if key.startswith(prefix)}


def read_results(segments: Sequence[Hl7Segment], mapping: CodeMapping) -> list[Observation]:
    """Each run of OBX segments with one code is one text, and the notes that follow it are its comment."""
    results: list[tuple[str, Observation]] = []
    for pieces in group_document_pieces(segments):
        segment = pieces[0]
        if segment.name == "OBX":
            results.append((segment.get_text(4), _read_obx(pieces, mapping)))
        elif segment.name == "NTE":
            owner = results[-1][1] if results else Observation("NTE", LabelledText(""))
            comment = segment.get_free_text(3)
            comment_lines = tuple((sub_id, comment) for sub_id, _ in owner.lines)
            results.append(("", replace(owner, text=LabelledText(comment, "Comment"), lines=comment_lines)))
    joined = []
    for _, run in groupby(
        _merge_variant_observations(results),
        lambda item: (item.code, item.text.label, item.text.unreadable_reason, item.status in "DWX"),
    ):
        items = list(run)
        text = replace(items[0].text, body="\n".join(item.text.body for item in items))
        joined.append(replace(items[0], text=text, lines=tuple(line for item in items for line in item.lines)))
    return joined


def read_context_observations(segments: Sequence[Hl7Segment], mapping: CodeMapping) -> Iterator[Observation]:
    """Why the patient came, what was done, and which specimen was taken."""
    for segment in segments:
        if segment.name == "DG1":
            body = (
                mapping.map_value(segment.get_components(3))
                if segment.get_text(3, 2) or not segment.get_text(4)
                else segment.get_free_text(4)
            )
            status = "D" if segment.get_text(21) == "D" else ""
            yield Observation("DG1", LabelledText(body, INDICATION), status, parse_date(segment.get_text(5)))
        elif segment.name == "PR1":
            body = segment.get_free_text(4) or mapping.map_value(segment.get_components(3))
            yield Observation(
                "PR1",
                LabelledText(body, PROCEDURE, mapping.classify_procedure(segment.get_components(3))),
                "D" if segment.get_text(20) == "D" else "",
                parse_date(segment.get_text(5)),
            )
        elif segment.name == "PV2" and (reason := mapping.map_value(segment.get_components(3))):
            yield Observation("PV2", LabelledText(reason, INDICATION))
        elif segment.name == "OBR":
            reasons = [segment.get_free_text(13), *map(mapping.map_value, segment.get_repetitions(31))]
            yield from (Observation("OBR", LabelledText(reason, INDICATION)) for reason in reasons if reason)
            if source := re.sub(r"[\^&]+", " ", segment.get_free_text(15)).strip():
                yield Observation("OBR-15", LabelledText(source, "Specimen"))
        elif segment.name == "SPM":
            parts = [mapping.map_value(segment.get_components(field)) for field in (4, 7, 8, 9, 14)]
            yield Observation("SPM", LabelledText(", ".join(filter(None, parts)), "Specimen"))


def _read_obx(pieces: Sequence[Hl7Segment], mapping: CodeMapping) -> Observation:
    """pieces is one OBX segment, or those across which one PDF was cut."""
    obx, unreadable_reason = pieces[0], ""
    kind, name = obx.get_text(2).upper(), obx.get_components(3)
    label = mapping.map_label(name)
    if kind in _CODED and obx.get_text(5).isdecimal() and mapping.rules.wording.numbers.karnofsky.search(label):
        score = obx.get_text(5)  # the scale's grades are tens, and their words say nothing to the reader
        body = mapping.get_value_map(obx.get_text(3)).get(
            score, score if int(score[:9]) in range(20, 101, 10) else "unclear"
        )
    elif kind in _CODED:
        body = "\n".join(mapping.map_value(coded, obx.get_text(3)) for coded in obx.get_repetitions(5))
    elif kind in ("NM", "SN"):
        body = "".join(obx.get_components(5)).removeprefix("=")
        body += "%" if body and obx.get_text(6).lower() in ("%", "percent") else ""
    elif kind in ("DT", "DTM", "TS"):
        body = parse_date(obx.get_text(5))
    elif kind == "ED" and obx.get_components(5):
        try:
            body = extract_document_text(pieces)
        except InvalidInputError as error:
            body, unreadable_reason = "", str(error)
    elif kind == "RP" and obx.get_components(5):
        body, unreadable_reason = "", "the message only points to it"
    else:
        body = obx.get_free_text(5) if kind in _FREE_TEXT_TYPES else ""
        body = mapping.get_value_map(obx.get_text(3)).get(body.strip(), body)
    if cut_off := mapping.sender.mgmt_cut_offs.get(obx.get_text(3)):
        label, body = "MGMT promoter methylation", _apply_cut_off(body, obx.get_text(6), cut_off) or body
    text = LabelledText(body, label, " ".join(obx.get_components(17)), unreadable_reason)
    status, day = obx.get_text(11).upper() or "F", parse_date(obx.get_text(14))
    lines, is_narrative = ((obx.get_text(4), body),), kind in ("TX", "FT", "ED")
    return Observation(obx.get_text(3) or label, text, status, day, lines, is_narrative)


def _apply_cut_off(value: str, unit: str, cut_off: MgmtCutOff) -> str | None:
    """None for what is no score in the cut-off's unit, and for a bound that leaves the answer open."""
    if not (match := _SCORE.fullmatch(value.strip())):
        return None
    sign, score, unit = match[1], float(match[2].replace(",", ".")), match[3] or unit.lower().replace("percent", "%")
    if unit not in ("", cut_off.unit.lower()) or (cut_off.unit == "%" and score > 100):
        return None
    if score < cut_off.unmethylated_below or (sign == "<" and score == cut_off.unmethylated_below):
        return None if sign in (">", ">=") else "unmethylated"
    if score >= cut_off.methylated_from:
        return None if sign in ("<", "<=") else "methylated"
    return None if sign else "indeterminate"


def _merge_variant_observations(results: Sequence[tuple[str, Observation]]) -> Iterator[Observation]:
    for _, group in groupby(results, lambda item: item[0]):
        observations = [observation for _, observation in group]
        genes, changes, verdicts = (
            [item for item in observations if item.text.label == part] for part in VARIANT_PARTS
        )
        if len(genes) == len(verdicts) == 1:
            label = " ".join([*(item.text.body for item in (*genes, *changes)), "variant"])
            yield replace(verdicts[0], text=LabelledText(verdicts[0].text.body, label, "sequencing"))
            observations = [item for item in observations if item.text.label not in VARIANT_PARTS]
        yield from observations


def _get_display_text(coded: tuple[str, ...], meanings: dict[str, str]) -> str:
    """What the rules say that a coded field means; else its own text, its alternate text, or its bare code."""
    return look_up_code(coded, meanings) or next(filter(None, (*coded[1:2], *coded[4:5], *coded[8:9], *coded[:1])), "")
