"""The response category of a patient's latest scan, from the scans before it and the treatment timeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Literal

from gbm_cds.domain.comparison import ComparedScan, ResponseRegion
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.treatment_timeline import TreatmentTimeline
from gbm_cds.findings.rano.criteria import (
    RegionChange,
    RegionResponse,
    SizeCriterion,
    assess_region,
    get_incomparability_reason,
)
from gbm_cds.findings.rano.periods import TreatmentPeriod, find_period, find_recent_radiotherapy, find_surgery_between
from gbm_cds.findings.rano.rules import ResponseRules

ResponseCategory = Literal[
    "baseline",
    "complete_response",
    "partial_response",
    "minor_response",
    "stable_disease",
    "preliminary_progression",
    "progressive_disease",
]
RESPONSE_CRITERIA: tuple[SizeCriterion, ...] = ("minor_response", "partial_response", "complete_response")  # ascending
CATEGORY_BY_CRITERION: dict[SizeCriterion, ResponseCategory] = {
    "stable": "stable_disease",
    "minor_response": "minor_response",
    "partial_response": "partial_response",
    "complete_response": "complete_response",
}
MISSING_DATES = (
    "The chart has no date of surgery or of the end of radiotherapy before this scan, and doesn't show the tumour to "
    "be untreated. Without one, no baseline can be chosen, and a change in size could be the work of a surgery."
)


@dataclass(frozen=True)
class PatientCourse:
    scans: Sequence[ComparedScan]  # oldest first; the last is the one assessed
    timeline: TreatmentTimeline
    primary_region: ResponseRegion
    is_untreated: bool = False  # at the last scan

    def can_compare_sizes(self, earlier: ComparedScan, period: TreatmentPeriod | None) -> bool:
        """Whether the timeline shows that no surgery lies between `earlier` and the last scan."""
        is_known = period is not None and bool(self.timeline.surgeries or earlier.day >= period.first_day)
        return is_known and not find_surgery_between(earlier.day, self.scans[-1].day, self.timeline)

    def has_surgery_within(self, day_count: int, day: date) -> bool:
        return bool(find_surgery_between(day - timedelta(day_count), day, self.timeline))


@dataclass(frozen=True)
class CourseResponse:
    """A category with its evidence, or the reason why there is none."""

    category: ResponseCategory | None = None
    abstained: str | None = None
    period: TreatmentPeriod | None = None
    scans: Sequence[ComparedScan] = ()  # the comparable scans of the period, from the baseline on
    regions: dict[ResponseRegion, RegionResponse] = field(default_factory=dict)
    decisive: RegionResponse | None = None
    first_met_day: date | None = None  # since when every scan has met this criterion
    is_confirmed: bool = False
    is_limited_by_steroids: bool = False
    skipped_reasons: tuple[str, ...] = ()  # why scans of the period were not compared
    ignored_baseline_reason: str = ""


def assess_course(course: PatientCourse, rules: ResponseRules) -> CourseResponse:
    current = course.scans[-1]
    if surgery_date := find_surgery_between(current.day, current.day, course.timeline):
        return CourseResponse(
            abstained=f"It isn't known whether this scan is from before or after the surgery of {surgery_date}."
        )
    period, ignored_reason = _select_period(course, rules)
    response = _assess_period(course, period, rules) if period else CourseResponse(abstained=MISSING_DATES)
    return replace(response, period=period, ignored_baseline_reason=ignored_reason)


def compare_region(
    region: ResponseRegion, course: PatientCourse, period: TreatmentPeriod, rules: ResponseRules
) -> RegionResponse | None:
    """Compare `region` within `period`, whether or not it decides the category. None if no two scans allow that."""
    scans = period.select_scans(course.scans)
    comparable = [scan for scan in scans if not get_incomparability_reason(region, scan, scans[-1], rules)]
    return assess_region(region, comparable, rules) if len(comparable) > 1 else None


def list_new_lesion_references(
    course: PatientCourse, response: CourseResponse, rules: ResponseRules
) -> dict[ResponseRegion, list[RegionChange]]:
    """A lesion is new against the baseline or the nadir; where there are none, against the previous scan."""
    if response.regions:
        return {region: [result.from_baseline, result.from_nadir] for region, result in response.regions.items()}
    *earlier, current = course.scans
    regions: tuple[ResponseRegion, ...] = (course.primary_region, "enhancing")
    return {
        region: [RegionChange(region, scan, current, rules)]
        for region in regions
        for scan in earlier
        if not get_incomparability_reason(region, scan, current, rules)
    }


def _select_period(course: PatientCourse, rules: ResponseRules) -> tuple[TreatmentPeriod | None, str]:
    """Return the period, and the reason if a person's choice of baseline does not apply."""
    current = course.scans[-1]
    period = find_period(current.day, course.timeline, rules.timing)
    if course.is_untreated and not period:
        period = TreatmentPeriod("untreated", "", date.min)
    manual_days = (get_date_range(baseline_date)[0] for baseline_date in course.timeline.baseline_dates)
    if not (chosen_days := [day for day in manual_days if day <= current.day]):
        return period, ""
    chosen_day = chosen_days[-1]
    if reason := _get_baseline_objection(course, chosen_day, period, rules):
        return period, f"The baseline that a person set, {chosen_day}, is not used, since {reason}."
    return TreatmentPeriod("manual", str(chosen_day), chosen_day), ""


def _get_baseline_objection(
    course: PatientCourse, chosen_day: date, period: TreatmentPeriod | None, rules: ResponseRules
) -> str:
    """A person may choose any scan of the current period, or the last one before it unless a surgery followed."""
    current = course.scans[-1]
    if not (chosen := next((scan for scan in course.scans if scan.day == chosen_day), None)):
        return "no measured scan has that date"
    if surgery_date := find_surgery_between(chosen_day, current.day, course.timeline):
        return f"the surgery of {surgery_date} came after it"
    if period and any(chosen_day < scan.day < period.first_day for scan in course.scans):
        return f"later treatment ({period.event_date}) has reset the baseline"
    return get_incomparability_reason(course.primary_region, chosen, current, rules)


def _assess_period(course: PatientCourse, period: TreatmentPeriod, rules: ResponseRules) -> CourseResponse:
    *earlier, current = period.select_scans(course.scans)
    region = course.primary_region
    if reason := get_incomparability_reason(region, current, current, rules):
        return CourseResponse(abstained=f"No size criterion can be applied, since {reason}.")
    reasons = [get_incomparability_reason(region, scan, current, rules) for scan in earlier]
    scans = [*(scan for scan, reason in zip(earlier, reasons, strict=True) if not reason), current]
    if len(scans) == 1:
        if earlier:
            return CourseResponse(abstained=f"No earlier scan can be compared: {'; '.join(reasons)}.")
        return CourseResponse("baseline", scans=scans)
    history = [_assess_regions(region, scans[:count], rules) for count in range(2, len(scans) + 1)]
    decisive = [_select_decisive(regions) for regions in history]
    response = CourseResponse(
        scans=scans, regions=history[-1], decisive=decisive[-1], skipped_reasons=tuple(filter(None, reasons))
    )
    if decisive[-1].is_progression:
        return _grade_progression(response, decisive, course.timeline, rules)
    if reason := next(filter(None, (result.unreliable_reason for result in history[-1].values())), ""):
        return replace(response, abstained=reason)
    return _grade_response(response, decisive, course.timeline, rules)


def _assess_regions(
    primary_region: ResponseRegion, scans: Sequence[ComparedScan], rules: ResponseRules
) -> dict[ResponseRegion, RegionResponse]:
    """Enhancement counts for any glioma that shows it; the FLAIR abnormality only where it is the primary region."""
    regions = {primary_region: assess_region(primary_region, scans, rules)}
    if primary_region == "flair":
        comparable = [scan for scan in scans if not get_incomparability_reason("enhancing", scan, scans[-1], rules)]
        if len(comparable) > 1 and any(scan.regions["enhancing"].lesions for scan in comparable):
            regions["enhancing"] = assess_region("enhancing", comparable, rules)
    return regions


def _select_decisive(regions: dict[ResponseRegion, RegionResponse]) -> RegionResponse:
    """Progression in either region decides, and otherwise the lesser response of those with measurable disease."""
    results = list(regions.values())
    if progressing := [result for result in results if result.is_progression]:
        return progressing[0]
    evaluable = [result for result in results if result.from_baseline.has_measurable_reference] or results
    return min(evaluable, key=lambda result: _rank_response(result.criterion))


def _rank_response(criterion: SizeCriterion) -> int:
    return RESPONSE_CRITERIA.index(criterion) + 1 if criterion in RESPONSE_CRITERIA else 0


def _find_first_met_day(scans: Sequence[ComparedScan], is_met: Sequence[bool]) -> date:
    """Return the day of the first scan in the unbroken run of True with which `is_met` ends."""
    run_length = next((count for count, met in enumerate(reversed(is_met)) if not met), len(is_met))
    return scans[-run_length].day


def _grade_progression(
    response: CourseResponse, history: Sequence[RegionResponse], timeline: TreatmentTimeline, rules: ResponseRules
) -> CourseResponse:
    day = response.scans[-1].day
    first_met_day = _find_first_met_day(response.scans, [result.is_progression for result in history])
    is_confirmed = (day - first_met_day).days >= rules.timing.confirmation_days
    is_preliminary = not is_confirmed and find_recent_radiotherapy(first_met_day, timeline, rules.timing)
    return replace(
        response,
        category="preliminary_progression" if is_preliminary else "progressive_disease",
        first_met_day=first_met_day,
        is_confirmed=is_confirmed,
    )


def _grade_response(
    response: CourseResponse, history: Sequence[RegionResponse], timeline: TreatmentTimeline, rules: ResponseRules
) -> CourseResponse:
    baseline_day, day = response.scans[0].day, response.scans[-1].day
    criterion = history[-1].criterion
    replacement_mg = rules.steroids.max_replacement_mg_per_day
    baseline_mg, current_mg = (timeline.get_steroid_dose(scan_day) or 0 for scan_day in (baseline_day, day))
    if criterion != "stable" and current_mg > max(baseline_mg, replacement_mg):
        criterion = "stable"
    elif criterion == "complete_response" and current_mg > replacement_mg:
        criterion = "partial_response"
    response = replace(
        response, category=CATEGORY_BY_CRITERION[criterion], is_limited_by_steroids=criterion != history[-1].criterion
    )
    if criterion == "stable":
        return response
    is_met = [_rank_response(result.criterion) >= _rank_response(criterion) for result in history]
    first_met_day = _find_first_met_day(response.scans, is_met)
    is_confirmed = (day - first_met_day).days >= rules.timing.confirmation_days
    return replace(response, first_met_day=first_met_day, is_confirmed=is_confirmed)
