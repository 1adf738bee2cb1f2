"""The size criterion that one region of a scan meets, against its baseline and nadir."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gbm_cds.domain.comparison import REGION_TITLES, ComparedScan, RegionExtent, ResponseRegion, TrackedLesion
from gbm_cds.findings.rano.rules import ResponseRules

SizeCriterion = Literal[
    "new_lesion",
    "burden_increase",
    "became_measurable",
    "stable",
    "minor_response",
    "partial_response",
    "complete_response",
]
PROGRESSION_CRITERIA: tuple[SizeCriterion, ...] = ("new_lesion", "burden_increase", "became_measurable")
# So that a change of exactly the threshold meets it, whatever floating point makes of the ratio.
PERCENT_DIGITS = 6


def is_measurable(lesion: TrackedLesion, rules: ResponseRules) -> bool:
    diameter_mm = round(min(lesion.long_axis.length_mm, lesion.short_axis.length_mm))
    return diameter_mm >= rules.measurable.min_diameter_mm and lesion.slice_count >= rules.measurable.min_slice_count


def sum_diameter_products(extent: RegionExtent, rules: ResponseRules) -> float:
    """Return the sum over the target lesions, which are the largest measurable ones, in mm²."""
    products = (lesion.diameter_product_mm2 for lesion in extent.lesions if is_measurable(lesion, rules))
    return sum(sorted(products, reverse=True)[: rules.max_target_lesions])


def compute_burden(extent: RegionExtent, rules: ResponseRules) -> float:
    return extent.volume_ml if rules.burden == "volume" else sum_diameter_products(extent, rules)


@dataclass(frozen=True)
class RegionChange:
    """One region of `scan` against the same region of the earlier scan `reference`."""

    region: ResponseRegion
    reference: ComparedScan
    scan: ComparedScan
    rules: ResponseRules

    @property
    def before(self) -> RegionExtent:
        return self.reference.regions[self.region]

    @property
    def after(self) -> RegionExtent:
        return self.scan.regions[self.region]

    @property
    def percent(self) -> float | None:
        """None if the reference has no burden."""
        before, after = (compute_burden(extent, self.rules) for extent in (self.before, self.after))
        return round(100 * (after / before - 1), PERCENT_DIGITS) if before else None

    @property
    def volume_change_ml(self) -> float:
        return self.after.volume_ml - self.before.volume_ml

    @property
    def repeatability_ml(self) -> float:
        return self.rules.repeatability.get_limit_ml(self.before.volume_ml)

    @property
    def is_within_repeatability(self) -> bool:
        return abs(self.volume_change_ml) <= self.repeatability_ml

    @property
    def new_lesions(self) -> list[TrackedLesion]:
        return [
            lesion
            for lesion in self.after.lesions
            if self.reference.study_uid in lesion.absent_from
            and lesion.volume_ml >= self.rules.measurable.min_new_lesion_ml
        ]

    @property
    def missed_before_ml(self) -> float:
        """The volume that is segmented now, and that the reference shows but does not segment."""
        study_uid = self.reference.study_uid
        return sum(
            lesion.volume_ml
            for lesion in self.after.lesions
            if not lesion.matches.get(study_uid) and study_uid not in lesion.absent_from
        )

    @property
    def missed_now_ml(self) -> float:
        """The volume that the reference segments, and that `scan` still shows but does not segment."""
        return sum(lesion.volume_ml for lesion in self.before.lesions if self.scan.study_uid in lesion.missed_in)

    @property
    def unreliable_reason(self) -> str:
        """Why the change may be one of segmentation rather than of the tumour; empty if there is no sign of that."""
        if self.is_within_repeatability:
            return ""
        is_increase = self.volume_change_ml > 0
        missed_ml = self.missed_before_ml if is_increase else self.missed_now_ml
        if abs(self.volume_change_ml) - missed_ml > max(self.repeatability_ml, missed_ml):
            return ""
        segmented, missed = (self.scan, self.reference) if is_increase else (self.reference, self.scan)
        return (
            f"Some {REGION_TITLES[self.region]} outlined on {segmented.day} is not outlined on {missed.day}, though "
            "that scan does not show it to be absent. Please review the images."
        )

    @property
    def has_measurable_reference(self) -> bool:
        is_bulky = self.before.volume_ml >= self.rules.measurable.min_rim_volume_ml
        return is_bulky or any(is_measurable(lesion, self.rules) for lesion in self.before.lesions)

    def find_progression(self) -> SizeCriterion | None:
        if any(is_measurable(lesion, self.rules) for lesion in self.new_lesions):
            return "new_lesion"
        if self._has_increased() and not self.unreliable_reason:
            return "burden_increase"
        return "became_measurable" if any(map(self._has_become_measurable, self.after.lesions)) else None

    def find_response(self) -> SizeCriterion:
        percent, thresholds = self.percent, self.rules.thresholds
        if percent is None or self.new_lesions or not self.has_measurable_reference:
            return "stable"
        if not self.after.lesions:
            return "complete_response"
        if self.is_within_repeatability:
            return "stable"
        if self.rules.burden == "diameter_product" and percent == -100:
            percent = self._compute_residual_percent()
        if percent <= thresholds.partial_response:
            return "partial_response"
        return "minor_response" if self.region == "flair" and percent <= thresholds.minor_response else "stable"

    def _compute_residual_percent(self) -> float:
        """Return the change in product with the lesions that are no longer measurable at their real size."""
        products = sorted((lesion.diameter_product_mm2 for lesion in self.after.lesions), reverse=True)
        residual = sum(products[: self.rules.max_target_lesions])
        return 100 * (residual / sum_diameter_products(self.before, self.rules) - 1)

    def _has_increased(self) -> bool:
        percent = self.percent
        if self.volume_change_ml <= self.repeatability_ml:
            return False
        if percent is not None and self.has_measurable_reference:
            return percent >= self.rules.thresholds.progression
        is_bulky = self.volume_change_ml >= self.rules.measurable.min_rim_volume_ml
        return is_bulky and self.volume_change_ml >= self.before.volume_ml * self.rules.volume.progression / 100

    def _has_become_measurable(self, lesion: TrackedLesion) -> bool:
        precursors = [self.before.lesions[index] for index in lesion.matches.get(self.reference.study_uid, ())]
        if not (precursors and is_measurable(lesion, self.rules)):
            return False
        # Fragments that merge, or a rim that is outlined a little thicker, gain diameter without gaining volume.
        precursor_ml = sum(precursor.volume_ml for precursor in precursors)
        return lesion.volume_ml >= precursor_ml * (1 + self.rules.volume.progression / 100) and all(
            not is_measurable(precursor, self.rules)
            and round(lesion.long_axis.length_mm - precursor.long_axis.length_mm) >= self.rules.measurable.min_growth_mm
            and round(lesion.short_axis.length_mm - precursor.short_axis.length_mm)
            >= self.rules.measurable.min_growth_mm
            for precursor in precursors
        )


@dataclass(frozen=True)
class RegionResponse:
    criterion: SizeCriterion
    from_baseline: RegionChange
    from_nadir: RegionChange
    decisive_change: RegionChange

    @property
    def is_progression(self) -> bool:
        return self.criterion in PROGRESSION_CRITERIA

    @property
    def unreliable_reason(self) -> str:
        if self.is_progression:
            return ""
        return self.from_nadir.unreliable_reason or self.from_baseline.unreliable_reason


def assess_region(region: ResponseRegion, scans: Sequence[ComparedScan], rules: ResponseRules) -> RegionResponse:
    """Assess the last of `scans`, which are comparable in `region` and start with the baseline."""
    baseline, *intermediate, scan = scans
    reliable = [
        candidate
        for candidate in intermediate
        if not RegionChange(region, baseline, candidate, rules).unreliable_reason
    ]
    nadir = min(
        (baseline, *reliable),
        key=lambda candidate: (compute_burden(candidate.regions[region], rules), candidate.regions[region].volume_ml),
    )
    from_baseline, from_nadir = (RegionChange(region, reference, scan, rules) for reference in (baseline, nadir))
    if criterion := from_nadir.find_progression():
        return RegionResponse(criterion, from_baseline, from_nadir, from_nadir)
    # A new lesion stays new while the rest of the tumour shrinks to a later nadir.
    if any(is_measurable(lesion, rules) for lesion in from_baseline.new_lesions):
        return RegionResponse("new_lesion", from_baseline, from_nadir, from_baseline)
    return RegionResponse(from_baseline.find_response(), from_baseline, from_nadir, from_baseline)


def get_incomparability_reason(
    region: ResponseRegion, earlier: ComparedScan, current: ComparedScan, rules: ResponseRules
) -> str:
    """Return why `region` can't be compared between two scans, as a clause; empty if it can."""
    for scan in (current, earlier):
        if region not in scan.regions:
            return f"the {REGION_TITLES[region]} was not measured on {scan.day}"
        if (spacing_mm := scan.regions[region].slice_spacing_mm) > rules.comparability.max_slice_spacing_mm:
            return f"the slices of {scan.day} are {spacing_mm:.3g} mm apart"
    before, after = earlier.regions[region], current.regions[region]
    if earlier.transform is None:
        return f"the scan of {earlier.day} could not be aligned with this one"
    if len({before.model_checksum, after.model_checksum} - {""}) > 1:
        return f"the scan of {earlier.day} was outlined by another version of the model, and must be analysed again"
    cosine = abs(math.sumprod(before.slice_normal, after.slice_normal))
    angle_degrees = math.degrees(math.acos(min(cosine, 1)))
    if rules.burden == "diameter_product" and angle_degrees > rules.comparability.max_slice_angle_degrees:
        return f"the slices of {earlier.day} lie at {angle_degrees:.0f} degrees to this scan's"
    return ""
