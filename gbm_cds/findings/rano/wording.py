"""The evidence and the caveats of a response category, in clinical English."""

from collections.abc import Iterator

from gbm_cds.domain.comparison import REGION_TITLES
from gbm_cds.domain.findings import Caveat
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.findings.rano.course import CourseResponse, PatientCourse, compare_region
from gbm_cds.findings.rano.criteria import (
    RegionChange,
    RegionResponse,
    compute_burden,
    get_incomparability_reason,
    is_measurable,
)
from gbm_cds.findings.rano.periods import find_recent_radiotherapy, get_radiotherapy_days
from gbm_cds.findings.rano.rules import ResponseRules

RESPONSES = ("minor_response", "partial_response", "complete_response")
BLOOD_DAYS = 42  # for which blood in a cavity is bright on T1


def describe_sizes(change: RegionChange) -> str:
    before, after = (
        format_quantity(compute_burden(extent, change.rules), "mL" if change.rules.burden == "volume" else "mm²")
        for extent in (change.before, change.after)
    )
    return f"{before} then, {after} now"


def list_response_caveats(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Iterator[Caveat]:
    """The essential ones come first, and begin with the rule that gave the category."""
    assert response.period
    if decisive := response.decisive:
        yield Caveat(kind="criterion", text=_describe_criterion(decisive, rules), is_essential=True)
        yield from _list_confirmation_caveats(course, response, rules)
        yield from _list_uncertain_lesions(decisive, rules)
        yield from _list_drug_caveats(course, response)
        yield from _list_flair_caveats(course, response, rules)
        yield from _list_acquisition_caveats(course, decisive.decisive_change, rules)
    else:
        yield from _list_baseline_growth(course, response, rules)
    day = response.scans[0].day
    yield Caveat(kind="baseline", text=f"The baseline, {day}, is {response.period.baseline_description}.")
    yield from _list_missing_dates(course, response, rules)
    if response.skipped_reasons:
        yield Caveat(kind="scans_skipped", text=f"Not every scan was compared: {'; '.join(response.skipped_reasons)}.")


def _describe_change(change: RegionChange, reference_name: str) -> str:
    percent = "" if change.percent is None else f"{format_quantity(change.percent, '%', is_signed=True)} "
    return f"{percent}against the {reference_name} of {change.reference.day} ({describe_sizes(change)})"


def _describe_criterion(result: RegionResponse, rules: ResponseRules) -> str:
    change, thresholds = result.decisive_change, rules.thresholds
    region = REGION_TITLES[change.region]
    subject = region[0].upper() + region[1:]
    from_baseline, from_nadir = (
        _describe_change(result.from_baseline, "baseline"),
        _describe_change(result.from_nadir, "nadir"),
    )
    match result.criterion:
        case "new_lesion":
            lesion = next(lesion for lesion in change.new_lesions if is_measurable(lesion, rules))
            size = f"{lesion.long_axis.length_mm:.0f} × {lesion.short_axis.length_mm:.0f} mm"
            return f"New measurable {region}, {size}, that the scan of {change.reference.day} doesn't show."
        case "burden_increase":
            return f"{subject} {from_nadir}; progression is {thresholds.progression:+g}% or more."
        case "became_measurable":
            return (
                f"A lesion of {region} has grown by {rules.measurable.min_growth_mm:g} mm or more each way since "
                f"{change.reference.day}, and is now measurable."
            )
        case "complete_response":
            return f"No {region} is left, {from_baseline}."
        case "partial_response" | "minor_response":
            limit = thresholds.partial_response if result.criterion == "partial_response" else thresholds.minor_response
            return f"{subject} {from_baseline}; the criterion is a fall of {-limit:g}% or more."
    if not (change.before.lesions or change.after.lesions):
        return f"No {region} is outlined, as on the baseline of {change.reference.day}."
    is_same_scan = result.from_nadir.reference is result.from_baseline.reference
    text = f"{subject} {from_baseline}" + ("." if is_same_scan else f", and {from_nadir}.")
    if result.from_baseline.is_within_repeatability and result.from_nadir.is_within_repeatability:
        return f"{text} That is within the measurement's repeatability."
    return text if change.has_measurable_reference else f"{text} The baseline has no measurable disease."


def _list_confirmation_caveats(
    course: PatientCourse, response: CourseResponse, rules: ResponseRules
) -> Iterator[Caveat]:
    weeks = f"{rules.timing.confirmation_days / 7:g} weeks"
    if response.category == "preliminary_progression":
        text = (
            f"It began within {rules.timing.pseudoprogression_days / 7:g} weeks of radiotherapy, and may be "
            f"pseudoprogression: a scan at least {weeks} after {response.first_met_day} must confirm it."
        )
        yield Caveat(kind="unconfirmed", text=text, is_essential=True)
    elif response.is_confirmed:
        text = f"The criterion has been met on every scan since {response.first_met_day}, which confirms it."
        yield Caveat(kind="confirmed", text=text, is_essential=True)
    elif response.category in RESPONSES:
        yield Caveat(kind="unconfirmed", text=f"It counts only once it has held for {weeks}.", is_essential=True)


def _list_uncertain_lesions(result: RegionResponse, rules: ResponseRules) -> Iterator[Caveat]:
    """A lesion that is too faint to count as new must not pass in silence."""
    change = result.from_baseline
    if not result.is_progression and change.missed_before_ml >= rules.measurable.min_new_lesion_ml:
        text = (
            f"{format_quantity(change.missed_before_ml, 'mL')} is outlined where nothing was on "
            f"{change.reference.day}, with too little change in signal to count as new. Please review the images."
        )
        yield Caveat(kind="possible_new_lesion", text=text, is_essential=True)


def _list_drug_caveats(course: PatientCourse, response: CourseResponse) -> Iterator[Caveat]:
    assert response.decisive
    days = response.scans[0].day, response.scans[-1].day
    baseline_mg, current_mg = (course.timeline.get_steroid_dose(day) for day in days)
    doses = f"dexamethasone {baseline_mg or 0:g} mg a day at the baseline, {current_mg or 0:g} mg now"
    if response.is_limited_by_steroids:
        text = f"Steroids reduce enhancement, and rule out a better category ({doses})."
        yield Caveat(kind="steroids", text=text, is_essential=True)
    elif response.category in RESPONSES and current_mg is None:
        yield Caveat(kind="steroids_unknown", text="The chart has no steroid dose; a raised one would rule this out.")
    elif response.decisive.is_progression and (current_mg or 0) < (baseline_mg or 0):
        yield Caveat(kind="steroids", text=f"Steroids were lowered, which can increase enhancement ({doses}).")
    if "bevacizumab" in course.timeline.list_active_drugs(days[1]) and not response.decisive.is_progression:
        text = "The patient is on bevacizumab, which reduces enhancement without reducing tumour: check the FLAIR."
        yield Caveat(kind="bevacizumab", text=text, is_essential=True)


def _list_flair_caveats(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Iterator[Caveat]:
    """Growth of the FLAIR abnormality is no criterion in glioblastoma, but a reader must hear of it."""
    assert response.period and response.decisive
    if "flair" in response.regions or response.decisive.is_progression:
        return
    if (flair := compare_region("flair", course, response.period, rules)) and flair.is_progression:
        text = f"The FLAIR abnormality, which is no criterion here, is {_describe_change(flair.from_nadir, 'nadir')}."
        yield Caveat(kind="flair_increase", text=text, is_essential=True)


def _list_acquisition_caveats(course: PatientCourse, change: RegionChange, rules: ResponseRules) -> Iterator[Caveat]:
    spacings_mm = change.before.slice_spacing_mm, change.after.slice_spacing_mm
    if max(spacings_mm) > rules.comparability.caveat_slice_spacing_ratio * min(spacings_mm):
        text = f"The slices were {spacings_mm[0]:.2g} mm apart then, and {spacings_mm[1]:.2g} mm now."
        yield Caveat(kind="slice_spacing", text=f"{text} Small lesions compare poorly.")
    if set(change.reference.sequences) != set(change.scan.sequences):
        yield Caveat(kind="sequences", text="The two scans don't have the same sequences, which can alter the outline.")
    if bool(change.before.model_checksum) != bool(change.after.model_checksum):
        yield Caveat(kind="mixed_outlines", text="One scan has a person's outline, and the other the network's.")
    is_recent = course.has_surgery_within(BLOOD_DAYS, change.reference.day)
    if (
        change.region == "enhancing"
        and is_recent
        and "t1" not in set(change.reference.sequences) & set(change.scan.sequences)
    ):
        yield Caveat(
            kind="blood", text="Without a T1 before contrast, blood from the surgery can pass for enhancement."
        )


def _list_baseline_growth(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Iterator[Caveat]:
    """A new baseline must not hide that the tumour has grown since the scan before it."""
    if len(course.scans) < 2:
        return
    (previous, current), region = course.scans[-2:], course.primary_region
    if course.can_compare_sizes(previous, response.period) and not get_incomparability_reason(
        region, previous, current, rules
    ):
        change = RegionChange(region, previous, current, rules)
        if change.find_progression():
            text = f"The {REGION_TITLES[region]} has grown: {_describe_change(change, 'scan')}."
            yield Caveat(kind="growth_before_baseline", text=text, is_essential=True)


def _list_missing_dates(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Iterator[Caveat]:
    day, timeline = response.scans[-1].day, course.timeline
    begun = [
        radiotherapy
        for radiotherapy in timeline.radiotherapy_courses
        if get_radiotherapy_days(radiotherapy, rules.timing)[0] <= day
    ]
    if not begun and not course.is_untreated and response.decisive:
        text = (
            "The chart has no date of radiotherapy. If there was any, its end date is missing, and both the baseline "
            "and the window for pseudoprogression depend on it."
        )
        yield Caveat(kind="radiotherapy_unknown", text=text, is_essential=response.decisive.is_progression)
    elif begun and not begun[-1].end:
        end = get_radiotherapy_days(begun[-1], rules.timing)[1]
        text = f"The end date of radiotherapy is missing from the chart; it is taken to be no later than {end}."
        is_essential = bool(find_recent_radiotherapy(day, timeline, rules.timing))
        yield Caveat(kind="radiotherapy_end_unknown", text=text, is_essential=is_essential)
