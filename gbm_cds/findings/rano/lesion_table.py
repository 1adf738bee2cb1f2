"""Each lesion's sizes by date, and its status against the previous scan."""

from collections.abc import Iterator, Sequence

import numpy as np

from gbm_cds.domain.comparison import (
    REGION_TITLES,
    ComparedScan,
    FollowUp,
    LesionSize,
    LesionStatus,
    LesionTrack,
    ResponseRegion,
    TrackedLesion,
)
from gbm_cds.findings.rano.course import CourseResponse, PatientCourse
from gbm_cds.findings.rano.criteria import RegionChange, get_incomparability_reason, is_measurable
from gbm_cds.findings.rano.rules import ResponseRules

MAX_TABLE_SCAN_COUNT = 6


def build_follow_up(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> FollowUp:
    current = course.scans[-1]
    region = response.decisive.decisive_change.region if response.decisive else course.primary_region
    if region not in current.regions:
        region = next(iter(current.regions), region)
    registered = [scan for scan in course.scans if scan.transform and scan.regions]
    reference = response.decisive.decisive_change.reference if response.decisive else None
    reference = reference or next((scan for scan in reversed(registered) if scan is not current), None)
    required = [*response.scans[:1], *filter(None, [reference])]
    days = sorted([*dict.fromkeys(scan.day for scan in (*required, *reversed(registered)))][:MAX_TABLE_SCAN_COUNT])
    table_scans = [scan for scan in registered if scan.day in days]
    tracks = [
        track
        for track_region in sorted(REGION_TITLES, key=lambda candidate: candidate != region)
        if track_region in current.regions
        for track in _list_tracks(track_region, table_scans, course, response, reference, rules)
    ]
    return FollowUp(
        region=region,
        days=tuple(days),
        lesions=tuple(tracks),
        reference_study_uid=reference.study_uid if reference else "",
    )


def _list_tracks(
    region: ResponseRegion,
    table_scans: Sequence[ComparedScan],
    course: PatientCourse,
    response: CourseResponse,
    reference: ComparedScan | None,
    rules: ResponseRules,
) -> Iterator[LesionTrack]:
    current = course.scans[-1]
    comparable = [scan for scan in course.scans[:-1] if not get_incomparability_reason(region, scan, current, rules)]
    change = RegionChange(region, comparable[-1], current, rules) if comparable else None
    can_compare_sizes = bool(change and course.can_compare_sizes(change.reference, response.period))

    def create_track(lesion: TrackedLesion, status: LesionStatus, is_present: bool) -> LesionTrack:
        transform = (current if is_present or not change else change.reference).transform
        midpoint = np.mean([lesion.long_axis.start, lesion.long_axis.end], axis=0)
        return LesionTrack(
            position=np.linalg.solve(np.array(transform), [*midpoint, 1])[:3].round(2).tolist(),
            region=region,
            number=lesion.number,
            tracking_uid=lesion.tracking_uid,
            status=status,
            is_measurable=is_present and is_measurable(lesion, rules),
            sizes=tuple(_list_sizes(lesion, region, table_scans)),
            long_axis=lesion.long_axis if is_present else None,
            short_axis=lesion.short_axis if is_present else None,
        )

    for lesion in _sort_by_significance(region, current, reference, rules):
        yield create_track(lesion, _classify_lesion(lesion, change, can_compare_sizes), is_present=True)
    if change and can_compare_sizes:
        matched = {index for lesion in change.after.lesions for index in lesion.matches[change.reference.study_uid]}
        for index, lesion in enumerate(change.before.lesions):
            if index not in matched:
                status: LesionStatus = "not_outlined" if current.study_uid in lesion.missed_in else "gone"
                yield create_track(lesion, status, is_present=False)


def _list_sizes(lesion: TrackedLesion, region: ResponseRegion, scans: Sequence[ComparedScan]) -> Iterator[LesionSize]:
    for scan in scans:
        for candidate in scan.regions[region].lesions if region in scan.regions else ():
            if candidate.tracking_uid == lesion.tracking_uid:
                yield LesionSize(
                    day=scan.day,
                    volume_ml=round(candidate.volume_ml, 3),
                    long_diameter_mm=round(candidate.long_axis.length_mm, 1),
                    perpendicular_diameter_mm=round(candidate.short_axis.length_mm, 1),
                )


def _sort_by_significance(
    region: ResponseRegion, current: ComparedScan, reference: ComparedScan | None, rules: ResponseRules
) -> list[TrackedLesion]:
    """A new measurable lesion comes first, then the lesions whose volume differs most from `reference`."""
    lesions = current.regions[region].lesions
    if not (reference and region in reference.regions):
        return list(lesions)

    def get_rank(lesion: TrackedLesion) -> tuple[bool, float]:
        earlier = reference.regions[region].lesions
        before_ml = sum(earlier[index].volume_ml for index in lesion.matches.get(reference.study_uid, ()))
        is_new = reference.study_uid in lesion.absent_from and is_measurable(lesion, rules)
        # A fragment of a large earlier lesion has not changed by all of that lesion's volume.
        return is_new, min(abs(lesion.volume_ml - before_ml), 3 * lesion.volume_ml)

    return sorted(lesions, key=get_rank, reverse=True)


def _classify_lesion(lesion: TrackedLesion, change: RegionChange | None, can_compare_sizes: bool) -> LesionStatus:
    if not change:
        return "not_compared"
    study_uid = change.reference.study_uid
    if study_uid in lesion.absent_from:
        return "new"
    indices = lesion.matches[study_uid]
    if not (indices and can_compare_sizes):
        return "not_compared"
    if len(indices) > 1:
        return "merged"
    if sum(indices[0] in sibling.matches[study_uid] for sibling in change.after.lesions) > 1:
        return "split"
    before_ml = change.before.lesions[indices[0]].volume_ml
    if abs(lesion.volume_ml - before_ml) <= change.rules.repeatability.get_limit_ml(before_ml):
        return "stable"
    return "grown" if lesion.volume_ml > before_ml else "shrunk"
