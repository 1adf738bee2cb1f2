"""What changed since a patient's earlier scans, and the RANO 2.0 size criterion that the change meets."""

from collections.abc import Iterator, Sequence

from gbm_cds.domain.comparison import REGION_TITLES, RESPONSE_CATEGORIES, ResponseRegion
from gbm_cds.domain.findings import Caveat, Finding, Report
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.findings.assessor import Assessor, FindingDefinition, format_headline, select_caveats
from gbm_cds.findings.context import AssessmentContext
from gbm_cds.findings.rano.course import CourseResponse, PatientCourse, compare_region, list_new_lesion_references
from gbm_cds.findings.rano.criteria import RegionChange, sum_diameter_products
from gbm_cds.findings.rano.rules import ResponseRules
from gbm_cds.findings.rano.wording import describe_sizes, list_response_caveats

WITHIN_REPEATABILITY = Caveat(kind="within_repeatability", text="This is within the measurement's repeatability.")
NEW_ACROSS_SURGERY = Caveat(
    kind="across_surgery", text="A surgery lies, or may lie, between the scans, and can itself leave such change."
)


def _write_response_headline(findings: Sequence[Finding], report: Report) -> str:
    (category,) = findings
    if category.value == "baseline":
        essential = (caveat.text for caveat in category.caveats if caveat.is_essential)
        return " ".join(["This scan is the baseline for response.", *essential])
    if category.value is not None:
        return format_headline(category)
    return f"No response criterion is applied. {category.abstained}" if len(report.scans) > 1 else ""


def _write_new_lesion_headline(findings: Sequence[Finding], report: Report) -> str:
    return format_headline(findings[0]) if findings[0].value else ""


CATEGORY = FindingDefinition(
    "response_category",
    "RANO 2.0 size criterion met, for a radiologist to rate",
    "response",
    categories=RESPONSE_CATEGORIES,
    headline_rank=10,
    write_headline=_write_response_headline,
)
NEW_LESIONS = FindingDefinition(
    "new_lesion_count", "New lesions", "change", "count", headline_rank=11, write_headline=_write_new_lesion_headline
)
DIAMETER_PRODUCT = FindingDefinition(
    "enhancing_diameter_product", "Sum of diameter products, enhancing", "measurement", "mm²"
)


def _define_change(name: str, title: str) -> FindingDefinition:
    return FindingDefinition(name, title, "change", "%", is_signed=True)


CHANGES: dict[ResponseRegion, tuple[FindingDefinition, FindingDefinition]] = {
    "enhancing": (
        _define_change("enhancing_change_from_baseline", "Enhancing tumour, against baseline"),
        _define_change("enhancing_change_from_nadir", "Enhancing tumour, against nadir"),
    ),
    "flair": (
        _define_change("volume_change_from_baseline", "FLAIR abnormality, against baseline"),
        _define_change("volume_change_from_smallest", "FLAIR abnormality, against nadir"),
    ),
}


class ResponseAssessor(Assessor):
    definitions = (CATEGORY, *CHANGES["enhancing"], *CHANGES["flair"], NEW_LESIONS, DIAMETER_PRODUCT)
    order = 20

    def assess_case(self, context: AssessmentContext) -> Iterator[Finding]:
        yield from _assess_diameter_product(context)
        course, response, rules = context.course, context.course_response, context.response_rules
        if not (course and response) or (course.is_untreated and len(course.scans) == 1):
            return
        yield _create_category_finding(course, response, rules)
        if len(course.scans) > 1:
            yield from _assess_changes(course, response, rules)
            yield from _assess_new_lesions(course, response, rules)

    def describe_disagreements(self, context: AssessmentContext) -> list[str]:
        response = context.course_response
        return [response.ignored_baseline_reason] if response and response.ignored_baseline_reason else []


def _assess_diameter_product(context: AssessmentContext) -> Iterator[Finding]:
    volume, scans = context.findings.get("enhancing_volume"), context.case.compared_scans
    if not (volume and volume.value is not None and scans and (extent := scans[-1].regions.get("enhancing"))):
        return
    product_mm2 = sum_diameter_products(extent, context.response_rules)
    if product_mm2 or not extent.lesions:
        yield DIAMETER_PRODUCT.create_finding(round(product_mm2, 1), model=volume.model)
    else:
        limit_mm = context.response_rules.measurable.min_diameter_mm
        yield DIAMETER_PRODUCT.create_abstention(
            f"No enhancing lesion is measurable: none has two perpendicular diameters of {limit_mm:g} mm in solid "
            "enhancing tissue."
        )


def _create_category_finding(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Finding:
    if not response.category:
        return CATEGORY.create_finding(abstained=response.abstained)
    inputs = {"baseline_date": str(response.scans[0].day)}
    if response.decisive:
        inputs["nadir_scan"] = str(response.decisive.from_nadir.reference.day)
    return CATEGORY.create_finding(
        response.category, inputs=inputs, caveats=tuple(list_response_caveats(course, response, rules))
    )


def _assess_changes(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Iterator[Finding]:
    for region, (from_baseline, from_nadir) in CHANGES.items():
        if response.period and (result := compare_region(region, course, response.period, rules)):
            if (
                region == course.primary_region
                or result.from_baseline.before.lesions
                or result.from_nadir.after.lesions
            ):
                yield _create_change_finding(from_baseline, result.from_baseline)
                yield _create_change_finding(from_nadir, result.from_nadir)
        elif response.abstained and region == course.primary_region:
            yield from_baseline.create_abstention(response.abstained)


def _create_change_finding(definition: FindingDefinition, change: RegionChange) -> Finding:
    title = f"{definition.title} ({change.reference.day})"
    if reason := change.unreliable_reason:
        return definition.create_abstention(reason, title=title)
    percent = change.percent
    if percent is None and change.after.volume_ml:
        volume = format_quantity(change.after.volume_ml, "mL")
        return definition.create_abstention(
            f"That scan has no measurable {REGION_TITLES[change.region]}, and this one has {volume}.", title=title
        )
    return definition.create_finding(
        round(percent or 0, 2),
        title=title,
        inputs={"size": describe_sizes(change)},
        caveats=select_caveats({WITHIN_REPEATABILITY: change.is_within_repeatability}),
    )


def _assess_new_lesions(course: PatientCourse, response: CourseResponse, rules: ResponseRules) -> Iterator[Finding]:
    changes_by_region = list_new_lesion_references(course, response, rules)
    if not changes_by_region:
        return
    # An enhancing lesion lies inside a FLAIR abnormality, so the regions' counts are not added.
    count = max(
        len({lesion.tracking_uid for change in changes for lesion in change.new_lesions})
        for changes in changes_by_region.values()
    )
    reference = next(iter(changes_by_region.values()))[0].reference
    caveats = {NEW_ACROSS_SURGERY: count and not course.can_compare_sizes(reference, response.period)}
    yield NEW_LESIONS.create_finding(
        count, title=f"{NEW_LESIONS.title} since {reference.day}", caveats=select_caveats(caveats)
    )
