"""Volume findings of one MRI measurement."""

from collections.abc import Iterator, Sequence

from gbm_cds.domain.findings import Caveat, Finding, FindingCode, Report
from gbm_cds.domain.growth import compute_volume_interval_ml
from gbm_cds.domain.mri import ABNORMALITY, PART_REGIONS, MriMeasurement, RegionName, compute_mean_diameter_mm
from gbm_cds.findings.assessor import Assessor, FindingDefinition, format_headline, select_caveats
from gbm_cds.findings.context import AssessmentContext

NOTHING_SEGMENTED = Caveat(
    kind="nothing_segmented",
    text="Nothing was outlined. That doesn't mean that the scan is normal: small or faint lesions are missed.",
)
AFTER_TREATMENT = Caveat(
    kind="after_treatment",
    text="This scan is after surgery or therapy, which is outside what the network was validated on. "
    "The outline may include treatment effects.",
)
UNKNOWN_TREATMENT = Caveat(
    kind="unknown_treatment",
    text="The network was validated on untreated gliomas only, and it isn't known whether this is one.",
)
CHILD = Caveat(kind="child", text="The network was validated on adults only.")
CORRECTED = Caveat(kind="corrected", text="Measured on a person's outline, which replaces the network's.")
MISSED_ENHANCEMENT_REASON = (
    "No enhancement was outlined, though the image doesn't show the earlier enhancing lesion to be gone. "
    "Please review the images."
)
MISSED_LESION_REASON = (
    "Nothing was outlined, though the patient has or had a lesion, so it may have been missed. "
    "Please review the images."
)
NO_ENHANCEMENT_REASON = "No enhancing lesion was outlined, but a faint one may be missed. Please review the images."


def _write_volume_headline(findings: Sequence[Finding], report: Report) -> str:
    (volume,) = findings
    enhancing = next((finding for finding in report.findings if finding.name == "enhancing_volume"), None)
    if volume.value is None and enhancing and enhancing.value is not None:
        headline = format_headline(enhancing, enhancing.title)
        return f"{headline} The {ABNORMALITY} was not measured. {volume.abstained}"
    if volume.value is None:
        return f"The MRI was not measured. {volume.abstained}"
    if not volume.value:
        return "Nothing was outlined on the MRI, which doesn't mean that it is normal."
    location = report.lesions[0].location if len(report.lesions) == 1 else f"in {len(report.lesions)} lesions"
    is_unvalidated = volume.has_caveat(AFTER_TREATMENT) or volume.has_caveat(CHILD)
    caveat = " This scan is outside what the network was validated on." if is_unvalidated else ""
    part = f" {format_headline(enhancing)}" if enhancing and enhancing.value else ""
    return format_headline(volume, f"{volume.title}, {location}") + part + caveat


WHOLE_VOLUME = FindingDefinition(
    "tumour_volume",
    f"Whole tumour volume ({ABNORMALITY})",
    "measurement",
    "mL",
    code=FindingCode(value="118565006", scheme="SCT", meaning="Volume"),
    headline_rank=20,
    write_headline=_write_volume_headline,
)
MEAN_DIAMETER = FindingDefinition("mean_tumour_diameter", "Mean tumour diameter", "measurement", "mm")
LESION_COUNT = FindingDefinition("lesion_count", "Separate lesions", "measurement", "count")
PART_VOLUMES = {
    part: FindingDefinition(f"{part}_volume", title, "measurement", "mL")
    for part, title in (
        ("enhancing", "Enhancing volume"),
        ("core", "Core volume, with the enhancing part"),
        ("oedema", "Oedema volume"),
        ("cavity", "Cavity volume"),
    )
}


class VolumeAssessor(Assessor):
    definitions = (WHOLE_VOLUME, MEAN_DIAMETER, LESION_COUNT, *PART_VOLUMES.values())
    order = 10

    def assess_case(self, context: AssessmentContext) -> Iterator[Finding]:
        if not (measurement := context.measurement):
            return
        yield from self._assess_whole_tumour(context, measurement)
        yield from self._assess_parts(context, measurement)

    def _assess_whole_tumour(self, context: AssessmentContext, measurement: MriMeasurement) -> Iterator[Finding]:
        model = None if measurement.is_corrected() else measurement.model
        volume_ml = measurement.volume_ml
        title = WHOLE_VOLUME.title if context.has_glioma else f"Volume of {ABNORMALITY}"
        is_missed = model and not volume_ml and _has_known_lesion(context)
        reason = measurement.abstained or measurement.region_abstentions.get("whole")
        if reason := reason or (MISSED_LESION_REASON if is_missed else None):
            yield WHOLE_VOLUME.create_abstention(reason, title=title, model=model)
            return
        interval = _get_interval_ml(context, measurement, "whole", volume_ml) if model and volume_ml else None
        caveats = (*select_caveats({NOTHING_SEGMENTED: not volume_ml}), *_list_caveats(context, measurement, "whole"))
        yield WHOLE_VOLUME.create_finding(
            volume_ml,
            title=title,
            model=model,
            interval=interval,
            inputs=measurement.used,
            caveats=caveats,
        )
        if not volume_ml:
            return
        yield MEAN_DIAMETER.create_finding(
            compute_mean_diameter_mm(volume_ml),
            title=MEAN_DIAMETER.title if context.has_glioma else f"Mean diameter of {ABNORMALITY}",
            model=model,
            interval=interval and tuple(map(compute_mean_diameter_mm, interval)),
        )
        yield LESION_COUNT.create_finding(len(measurement.lesions), model=model)

    def _assess_parts(self, context: AssessmentContext, measurement: MriMeasurement) -> Iterator[Finding]:
        """Report a part beside a measured whole, or in its place when only the whole was abstained on."""
        is_whole_withheld = "whole" in measurement.region_abstentions
        for part in PART_REGIONS:
            definition, part_ml = PART_VOLUMES[part], measurement.part_volumes_ml.get(part)
            model = None if measurement.is_corrected(part) else measurement.model
            if reason := measurement.region_abstentions.get(part):
                is_relevant = part != "cavity" or context.treatment_state == "treated"
                if is_relevant and reason != measurement.region_abstentions.get("whole"):
                    yield definition.create_abstention(reason, model=model)
            elif part_ml is None:
                continue
            elif model and not part_ml and part in ("enhancing", "core") and _has_missed_enhancement(context):
                yield definition.create_abstention(MISSED_ENHANCEMENT_REASON, model=model)
            elif part_ml or measurement.volume_ml or not model:
                yield definition.create_finding(
                    part_ml,
                    model=model,
                    interval=_get_interval_ml(context, measurement, part, part_ml) if model else None,
                    # The whole tumour's finding states the caveats once for all, if it has a value.
                    caveats=() if model and measurement.volume_ml else _list_caveats(context, measurement, part),
                    notes=(measurement.part_performance[part],) if model else (),
                )
            elif part == "enhancing" and is_whole_withheld:
                yield definition.create_abstention(NO_ENHANCEMENT_REASON, model=model)

    def describe_disagreements(self, context: AssessmentContext) -> Iterator[str]:
        lesions, side = context.measurement.lesions if context.measurement else (), context.facts.get("side")
        if lesions and {side, lesions[0].side} == {"left", "right"}:
            yield f"The largest outline is on the {lesions[0].side}, but the chart says {side}."
        measurement = context.measurement
        has_cavity = measurement and "cavity" in measurement.labelled_regions and not measurement.is_corrected("cavity")
        if has_cavity and context.treatment_state == "untreated":
            yield "The chart shows no surgery, so what was left out as a cavity may be the tumour's cyst or necrosis."


def _is_child(context: AssessmentContext) -> bool:
    return bool(context.eligibility.get_age_exclusion(context.facts))


def _list_caveats(context: AssessmentContext, measurement: MriMeasurement, region: RegionName) -> tuple[Caveat, ...]:
    if measurement.is_corrected(region):
        return (CORRECTED,)
    state = context.treatment_state
    caveats = {AFTER_TREATMENT: state == "treated", UNKNOWN_TREATMENT: state == "unknown", CHILD: _is_child(context)}
    return select_caveats(caveats)


def _get_interval_ml(
    context: AssessmentContext, measurement: MriMeasurement, region: RegionName, volume_ml: float
) -> tuple[float, float] | None:
    """The errors were measured on untreated adults, and say nothing of anyone else."""
    if context.treatment_state == "treated" or _is_child(context):
        return None
    if error := measurement.volume_errors.get(region):
        return error.get_interval_ml(volume_ml)
    return compute_volume_interval_ml(volume_ml, measurement.log_volume_error) if region == "whole" else None


def _has_missed_enhancement(context: AssessmentContext) -> bool:
    """Whether an enhancing lesion of the previous scan with contrast is still visible, though not segmented."""
    scans = context.case.compared_scans
    extents = [scan.regions["enhancing"] for scan in scans[:-1] if "enhancing" in scan.regions]
    lesions = next((extent.lesions for extent in reversed(extents) if extent.lesions), ())
    return any(scans[-1].study_uid in lesion.missed_in for lesion in lesions)


def _has_known_lesion(context: AssessmentContext) -> bool:
    """Whether the chart or another scan shows that the patient has, or had, a lesion."""
    case = context.case
    has_segmented_scan = any(
        analysis.mri and analysis.mri.measurement.volume_ml for analysis in (case.analysis, *case.others)
    )
    return has_segmented_scan or context.has_glioma or context.treatment_state == "treated"
