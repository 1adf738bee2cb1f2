"""Select the manual segmentations of a study, and explain each one that can't be used."""

from collections.abc import Mapping, Sequence

from gbm_cds.domain.images import Instance, SegmentHeader
from gbm_cds.domain.mri import ABNORMALITY, ManualSegmentation, RegionName
from gbm_cds.domain.patterns import Pattern
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.domain.stack import Stack, format_series_title
from gbm_cds.mri.selection.candidates import SeriesCandidate

OWN_ALGORITHM_NAME = "tumour_volume"
MAX_LISTED_LABELS = 4
CONTRAST_REGIONS = {"enhancing", "necrosis", "core"}


class CorrectionRules(Record):
    """Patterns for segment labels. The first field that matches decides."""

    ignored: Pattern
    whole: Pattern
    cavity: Pattern
    necrosis: Pattern
    oedema: Pattern
    non_enhancing: Pattern
    enhancing: Pattern
    core: Pattern

    def classify_label(self, label: str, generic_label: Pattern) -> RegionName | None:
        """Return the region that `label` names. A label that matches only `generic_label` is the whole tumour."""
        text = label.replace("_", " ").strip()
        for name, pattern in self:
            if pattern.search(text):
                return None if name == "ignored" else name  # type: ignore[return-value]
        return "whole" if generic_label.search(text) else None


def select_corrections(
    instances: Sequence[Instance],
    candidates: Sequence[SeriesCandidate],
    scans: Mapping[SequenceName, Stack],
    rules: CorrectionRules,
    generic_label: Pattern,
) -> tuple[ManualSegmentation | None, list[str]]:
    """Return the newest correction, linked to the earlier ones that still apply, and a note for each unused one."""
    corrections: list[ManualSegmentation] = []
    notes = []
    for instance in sorted(instances, key=lambda item: (item.made_at, item.series_number, item.uid)):
        manual = [segment for segment in instance.segments if not segment.automatic or _is_own_copy(instance)]
        regions = {
            segment.number: region
            for segment in manual
            if (region := rules.classify_label(segment.label, generic_label))
        }
        source = _find_source(instance, set(regions.values()), candidates, scans)
        if not instance.path or not source:
            reason = "its format is not read" if source else "it is not drawn on a usable MR series of this study"
            notes.append(f"The outline in {_get_title(instance)} was not used: {reason}.")
            continue
        if automatic := [segment for segment in instance.segments if segment not in manual]:
            notes.append(_describe_unused(automatic, instance, "it is marked as another program's automatic result"))
        if unnamed := [segment for segment in manual if segment.number not in regions]:
            reason = 'its label names no region that is measured, such as "tumour" or "enhancing tumour"'
            notes.append(_describe_unused(unnamed, instance, reason))
        if regions:
            corrections = [earlier for earlier in corrections if not {*earlier.regions} <= {*regions.values()}]
            corrections.append(
                ManualSegmentation(
                    instance=instance, segments=tuple(regions), regions=tuple(regions.values()), source=source
                )
            )
    newest = corrections[-1].model_copy(update={"earlier": tuple(corrections[:-1])}) if corrections else None
    return newest, list(dict.fromkeys(notes))


def _is_own_copy(instance: Instance) -> bool:
    """Return whether `instance` was exported from our SEG. Editors keep its AUTOMATIC algorithm type."""
    return any(
        segment.algorithm_name == OWN_ALGORITHM_NAME or segment.label == ABNORMALITY for segment in instance.segments
    )


def _find_source(
    instance: Instance,
    regions: set[RegionName],
    candidates: Sequence[SeriesCandidate],
    scans: Mapping[SequenceName, Stack],
) -> Stack | None:
    """Return the series that `instance` refers to, or else an analysed one in its frame of reference."""
    by_uid = {candidate.first_instance.series_uid: candidate for candidate in candidates}
    for uid in instance.referenced_series:
        if uid in by_uid and (stack := by_uid[uid].stack):
            return stack
    frames = {instance.frame_of_reference} | {
        by_uid[uid].first_instance.frame_of_reference for uid in instance.referenced_series if uid in by_uid
    }
    preferred: tuple[SequenceName, ...] = ("t1c", "flair") if regions <= CONTRAST_REGIONS else ("flair", "t1c")
    stacks = [*(scans[name] for name in preferred if name in scans), *scans.values()]
    return next(
        (stack for stack in stacks if by_uid[stack.series_uid].first_instance.frame_of_reference in frames - {""}), None
    )


def _describe_unused(segments: Sequence[SegmentHeader], instance: Instance, reason: str) -> str:
    labels = ", ".join(f'"{segment.label}"' for segment in segments[:MAX_LISTED_LABELS])
    remainder = f" and {len(segments) - MAX_LISTED_LABELS} more" if len(segments) > MAX_LISTED_LABELS else ""
    return f"The outline {labels}{remainder} in {_get_title(instance)} was not used: {reason}."


def _get_title(instance: Instance) -> str:
    return format_series_title(instance.series_number, instance.series_description)
