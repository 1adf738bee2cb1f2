"""Every rule of the response assessment, on courses of simulated spherical lesions."""

import math
import random
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

import pytest

from gbm_cds.domain.analysis import Analysis, Case, MeasuredMri
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.comparison import Caliper, ComparedScan, RegionExtent, TrackedLesion
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.images import Study
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.domain.patient import Patient
from gbm_cds.pipeline.assessment import assess_case
from tests.findings.test_volume import MODEL
from tests.support.cases import CONFIGURATION

PATIENT, DAY_ZERO = Patient(id="SIMULATED"), date(2020, 1, 1)
GLIOBLASTOMA = {"diagnosis": "glioblastoma", "idh": "wildtype"}
ASTROCYTOMA = {"diagnosis": "astrocytoma", "idh": "mutant", "grade": 2}
SURGERY = [("surgery_date", 0)]
# The window for pseudoprogression ends on day 154.
TREATED = [*SURGERY, ("radiotherapy_date", 28), ("radiotherapy_end_date", 70), ("drug_start", 28, "temozolomide")]
IDENTITY = tuple(tuple(float(row == column) for column in range(4)) for row in range(4))


@dataclass
class Scan:
    """`enhancing` and `flair` hold the volume in mL of lesion 1, 2 and so on; None if the region was not measured."""

    day: int
    enhancing: tuple | float | None = ()
    flair: tuple | float | None = 30
    spacing_mm: float = 1
    model: str = "a"
    missed: tuple = ()  # numbers of the lesions that the image shows, but that are not segmented
    is_registered: bool = True

    def get_volumes(self, region):
        volumes = getattr(self, region)
        return {number: ml for number, ml in enumerate(volumes if isinstance(volumes, tuple) else [volumes], 1) if ml}


def get_sphere_ml(diameter_mm):
    return math.pi * diameter_mm**3 / 6000


def get_date(day):
    return DAY_ZERO + timedelta(day)


def create_extent(scan, region, scans):
    lesions = []
    for number, volume_ml in scan.get_volumes(region).items():
        axis = Caliper(start=(0, 0, 0), end=(diameter_mm := (6000 * volume_ml / math.pi) ** (1 / 3), 0, 0))
        earlier = {str(prior.day): list(prior.get_volumes(region)) for prior in scans if prior.day < scan.day}
        missing = [prior for prior in scans if number not in prior.get_volumes(region)]
        lesions.append(
            TrackedLesion(
                volume_ml=volume_ml,
                long_axis=axis,
                short_axis=axis,
                slice_count=max(1, int(diameter_mm / scan.spacing_mm)),
                number=number,
                tracking_uid=f"{region}{number}",
                matches={uid: [numbers.index(number)] if number in numbers else [] for uid, numbers in earlier.items()},
                absent_from=[
                    str(prior.day) for prior in missing if prior.day < scan.day and number not in prior.missed
                ],
                missed_in=[str(later.day) for later in missing if later.day > scan.day and number in later.missed],
            )
        )
    volume_ml = sum(lesion.volume_ml for lesion in lesions)
    return RegionExtent(
        volume_ml=volume_ml, lesions=lesions, slice_spacing_mm=scan.spacing_mm, model_checksum=scan.model
    )


def assess_scans(scans, events=TREATED, diagnosis=GLIOBLASTOMA, rules=CONFIGURATION.rules):
    """Return the report on the last of `scans`. An event is a fact's name and day, and its value unless a date."""
    history = [
        Fact(name=name, value=values[0] if values else str(get_date(day)), when=str(get_date(day)))
        for name, day, *values in events
    ]
    facts = {name: Fact(name=name, value=value) for name, value in diagnosis.items()}
    parts = {"enhancing": sum(scans[-1].get_volumes("enhancing").values())}
    measurement = MriMeasurement(
        fingerprint="", model=MODEL, volume_ml=1, part_volumes_ml=parts, part_performance={"enhancing": "Simulated."}
    )
    mri = MeasuredMri(key="", task=MriTask(scans={}), measurement=measurement)
    *earlier, current = (
        Analysis(study=Study(uid=str(scan.day), patient=PATIENT, day=get_date(scan.day)), mri=mri) for scan in scans
    )
    compared = [
        ComparedScan(
            study_uid=str(scan.day),
            day=get_date(scan.day),
            regions={
                region: create_extent(scan, region, scans)
                for region in ("enhancing", "flair")
                if getattr(scan, region) is not None
            },
            transform=IDENTITY if scan.is_registered else None,
        )
        for scan in scans
    ]
    chart = Chart(patient=PATIENT, facts=facts, history=history)
    case = Case(analysis=current, chart=chart, others=earlier, compared_scans=compared)
    return assess_case(case, rules, datetime(2030, 1, 1, tzinfo=UTC))


def get_findings(*arguments, **options):
    return {finding.name: finding for finding in assess_scans(*arguments, **options).findings}


CODES = {
    "baseline": "B",
    "complete_response": "CR",
    "partial_response": "PR",
    "minor_response": "MR",
    "stable_disease": "SD",
    "preliminary_progression": "pPD",
    "progressive_disease": "PD",
    None: "-",
}


def get_categories(scans, *arguments, **options):
    reports = (get_findings(scans[:count], *arguments, **options) for count in range(1, len(scans) + 1))
    return " ".join(
        CODES[report["response_category"].value] if "response_category" in report else "-" for report in reports
    )


def create_series(*volumes, start=98, step=60):
    return [Scan(start + step * index, enhancing) for index, enhancing in enumerate(volumes)]


def create_flair_series(*volumes):
    return [Scan(90 + 120 * index, flair=flair) for index, flair in enumerate(volumes)]


SMALL, MEASURABLE = get_sphere_ml(8), get_sphere_ml(10)
COURSES = {
    "+40% of the nadir is progression, +39% is not": (create_series(10, 8, 11.1, 11.2), TREATED, "B SD SD PD"),
    "-65% of the baseline is a response, -64% is not": (create_series(10, 3.6, 3.5), TREATED, "B SD PR"),
    "progression counts from the nadir, though below the baseline": (create_series(10, 2, 3), TREATED, "B PR PD"),
    "enhancing disease has no minor response": (create_series(10, 5), TREATED, "B SD"),
    "complete response, then recurrence": (create_series(5, 0, 0, 1), TREATED, "B CR CR PD"),
    "no response without measurable disease": (create_series(SMALL, 0), TREATED, "B SD"),
    "a new lesion counts once measurable": (create_series(10, (10, SMALL), (10, MEASURABLE)), TREATED, "B SD PD"),
    "a new lesion outweighs shrinkage": (create_series(20, (2, MEASURABLE), (1, MEASURABLE)), TREATED, "B PD PD"),
    "a small new lesion rules out a response": (create_series(20, (2, SMALL)), TREATED, "B SD"),
    "a lesion on one slice is not measurable": (
        [Scan(98, 10), Scan(200, (10, MEASURABLE), spacing_mm=6.5)],
        TREATED,
        "B SD",
    ),
    "5 mm each way makes a lesion measurable": (create_series(*map(get_sphere_ml, (8, 12, 13))), TREATED, "B SD PD"),
    "a change within repeatability meets nothing": (create_series(0.6, 1.05), TREATED, "B SD"),
    "the baseline moves to after radiotherapy": (
        [Scan(-3, 30), Scan(2, 2), Scan(98, 6), Scan(160, 6)],
        TREATED,
        "- B B SD",
    ),
    "without radiotherapy it follows surgery": ([Scan(-3, 30), Scan(2, 2), Scan(98, 6)], SURGERY, "- B PD"),
    "growth during radiotherapy is preliminary": ([Scan(2, 2), Scan(50, 6)], TREATED, "B pPD"),
    "12 weeks end on day 154": ([Scan(98, 5), Scan(154, 8)], TREATED, "B pPD"),
    "day 155 needs no confirmation": ([Scan(98, 5), Scan(155, 8)], TREATED, "B PD"),
    "confirmation takes 4 weeks": ([Scan(80, 5), Scan(110, 8), Scan(137, 9), Scan(138, 9)], TREATED, "B pPD pPD PD"),
    "pseudoprogression is not confirmed": ([Scan(98, 5), Scan(130, 8), Scan(170, 5.5)], TREATED, "B pPD SD"),
    "a second surgery resets": (create_series(5, 9, 1, 1), [*TREATED, ("surgery_date", 180)], "B PD B SD"),
    "a scan on the day of surgery is unplaced": (create_series(5, 1), [*TREATED, ("surgery_date", 158)], "B -"),
    "a new line resets": (create_series(5, 9, 8, 2), [*TREATED, ("drug_start", 190, "lomustine")], "B PD B PR"),
    "its baseline is a scan just before it": (
        create_series(5, 9, 3),
        [*TREATED, ("drug_start", 165, "lomustine")],
        "B PD PR",
    ),
    "adjuvant temozolomide does not reset": (
        create_series(5, 9),
        [*TREATED[:3], ("drug_start", 120, "temozolomide")],
        "B PD",
    ),
    "raised steroids rule out a response": (create_series(10, 2), [*TREATED, ("steroid_dose_mg", 120, 8)], "B SD"),
    "steady steroids allow a partial one only": (
        create_series(10, 2, 0),
        [*TREATED, ("steroid_dose_mg", 5, 4)],
        "B PR PR",
    ),
    "a person's baseline applies": (create_series(5, 9, 9), [*TREATED, ("baseline_date", 158)], "B B SD"),
    "no dates, no category": (create_series(5, 9), [], "- -"),
    "a scan without contrast is passed over": (create_series(5, None, 9), TREATED, "B - PD"),
    "a missed lesion is no response, nor a nadir": (
        [Scan(98, 5), Scan(160, 0, missed=(1,)), Scan(220, 5)],
        TREATED,
        "B - SD",
    ),
    "a lesion missed earlier is no progression": ([Scan(98, 2, missed=(2,)), Scan(160, (2, 3))], TREATED, "B -"),
    "another model's outline is not compared": ([Scan(98, 5, model="b"), Scan(160, 9)], TREATED, "B -"),
    "twenty scans": (
        create_series(10, 9, 7, 5, 3.4, 3, 3, 2.9, 3, 3.3, 4.2, 6, 0.9, 0.9, 1, 1.2, 4, 5, 1.5, 1.4),
        [*TREATED, ("surgery_date", 790), ("recurrence_date", 1060), ("drug_start", 1080, "bevacizumab")],
        "B SD SD SD PR PR PR PR PR PR PD PD B SD SD SD PD B PR PR",
    ),
}


@pytest.mark.parametrize(("scans", "events", "expected"), COURSES.values(), ids=COURSES)
def test_glioblastoma_course(scans, events, expected):
    assert get_categories(scans, events) == expected


@pytest.mark.parametrize(
    ("scans", "expected"),
    [
        (create_flair_series(50, 30.5, 30, 17.5, 24.5), "B SD MR PR PD"),
        ([Scan(90, flair=50), Scan(200, MEASURABLE, flair=50)], "B PD"),
        ([Scan(90, 10, flair=50), Scan(200, 2, flair=45), Scan(300, 2, flair=15)], "B SD PR"),
    ],
    ids=["FLAIR decides", "new enhancement counts", "mixed disease gets the lesser response"],
)
def test_idh_mutant_course(scans, expected):
    assert get_categories(scans, SURGERY, ASTROCYTOMA) == expected


def test_diameter_products_have_their_own_thresholds_and_three_targets():
    rules = CONFIGURATION.rules
    rules = replace(rules, response=rules.response.model_copy(update={"burden": "diameter_product"}))
    scans = create_series(*(get_sphere_ml(math.sqrt(product)) for product in (1600, 816, 800, 992, 1000)))
    assert get_categories(scans, rules=rules) == "B SD PR SD PD"
    four = [tuple(map(get_sphere_ml, (30, 20, 20, smallest))) for smallest in (11, 19)]
    assert get_findings(create_series(*four), rules=rules)["enhancing_change_from_nadir"].value == 0


def test_the_report_opens_with_the_criterion_its_two_scans_and_signed_changes():
    report = assess_scans(create_series(10, 5, 8))
    findings = {finding.name: finding for finding in report.findings}
    assert [findings[f"enhancing_change_from_{name}"].value for name in ("baseline", "nadir")] == [-20, 60]
    assert "for a radiologist to rate: progressive disease" in report.conclusion[0]
    assert "+60% against the nadir of 2020-06-07 (5.0 mL then, 8.0 mL now)" in report.conclusion[0]
    assert [(scan.is_baseline, scan.is_nadir) for scan in report.scans] == [
        (True, False),
        (False, True),
        (False, False),
    ]


@pytest.mark.parametrize(
    ("scans", "events", "kind"),
    [
        (create_series(10, 2), TREATED, "unconfirmed"),
        (create_series(10, 2, 2), TREATED, "confirmed"),
        (create_series(10, 2), [*TREATED, ("drug_start", 30, "bevacizumab")], "bevacizumab"),
        (create_series(5, 9), SURGERY, "radiotherapy_unknown"),
        (create_series(5, 9), TREATED[:2], "radiotherapy_end_unknown"),
        ([Scan(98, 5), Scan(160, 5, flair=60)], TREATED, "flair_increase"),
        ([Scan(98, 5), Scan(160, 5, spacing_mm=5)], TREATED, "slice_spacing"),
        ([Scan(98, 5, missed=(2,)), Scan(160, (5, 0.4))], TREATED, "possible_new_lesion"),
        ([Scan(2, 2), Scan(98, 9)], TREATED, "growth_before_baseline"),
    ],
)
def test_a_category_carries_its_caveat(scans, events, kind):
    assert kind in [caveat.kind for caveat in get_findings(scans, events)["response_category"].caveats]


@pytest.mark.parametrize(
    ("scans", "events", "reason"),
    [
        (create_series(9, 2), [], "no date of surgery or of the end of radiotherapy"),
        ([Scan(98, 5, is_registered=False), Scan(160, 9)], TREATED, "could not be aligned"),
        ([Scan(98, 5, spacing_mm=10), Scan(160, 9)], TREATED, "10 mm apart"),
        (create_series(None, 9), TREATED, "enhancing tumour was not measured on 2020-04-08"),
    ],
)
def test_an_abstention_says_why(scans, events, reason):
    findings = get_findings(scans, events)
    assert reason in findings["response_category"].abstained
    assert findings["enhancing_change_from_baseline"].value is None


def test_enhancement_is_zero_only_if_the_image_shows_the_earlier_lesion_gone():
    gone, missed = (get_findings([Scan(98, 5), Scan(160, 0, missed=numbers)]) for numbers in ((), (1,)))
    assert (gone["enhancing_volume"].value, gone["enhancing_diameter_product"].value) == (0, 0)
    assert "to be gone" in missed["enhancing_volume"].abstained and "enhancing_diameter_product" not in missed


def test_a_baseline_that_cannot_apply_is_pointed_out():
    report = assess_scans([Scan(-3, 30), Scan(98, 5), Scan(160, 5)], [*TREATED, ("baseline_date", -3)])
    assert "is not used, since the surgery of 2020-01-01" in report.disagreements[0]


def test_the_lesion_table_gives_each_status_with_the_new_lesion_first():
    report = assess_scans(create_series((5, 5, 5, 5), (9, 5, 2, 0, 1)))
    statuses = {track.label: track.status for track in report.follow_up.lesions}
    assert statuses == {"E5": "new", "E1": "grown", "E2": "stable", "E3": "shrunk", "E4": "gone", "F1": "stable"}
    assert report.follow_up.lesions[0].label == "E5"


@pytest.mark.parametrize("seed", range(20))
def test_no_change_in_size_is_computed_across_a_surgery(seed):
    generator = random.Random(seed)
    days = sorted(generator.sample(range(-60, 900), generator.randint(2, 12)))
    surgery_days = [0, generator.randrange(100, 900)]
    events = [("surgery_date", day) for day in surgery_days] + TREATED[1:] * generator.randint(0, 1)
    scans = [Scan(day, generator.uniform(1, 20), generator.uniform(20, 90)) for day in days]
    last_surgery_day = max((day for day in surgery_days if day <= days[-1]), default=-math.inf)
    earlier_dates = [str(get_date(day)) for day in days if day <= last_surgery_day]
    for finding in assess_scans(scans, events).findings:
        if finding.unit == "%" and finding.value is not None:
            assert not any(earlier_date in finding.title for earlier_date in earlier_dates)


@pytest.mark.parametrize(
    ("last_volume_ml", "event", "reason"),
    [
        (5, ("surgery_date", 20), None),
        (12, ("surgery_date", 20), "criterion for progression"),
        ((5, 0.2), ("surgery_date", 20), "new lesion"),
        (5, ("surgery_date", 200), "further surgery"),
        (5, ("drug_start", 200, "lomustine"), "second line"),
    ],
)
def test_no_survival_is_given_where_the_course_suggests_progression(last_volume_ml, event, reason):
    diagnosis = GLIOBLASTOMA | {"age": 60, "diagnosis_date": str(DAY_ZERO)}
    median = get_findings(create_series(5, 5, last_volume_ml), [*TREATED, event], diagnosis)["median_survival"]
    assert reason in median.abstained if reason else median.value > 0


def test_growth_before_the_first_operation_does_not_withhold_survival():
    diagnosis = GLIOBLASTOMA | {"age": 60, "diagnosis_date": str(DAY_ZERO), "diagnosis_basis": "pathology"}
    findings = get_findings([Scan(-90, 5), Scan(-5, (12, 3))], SURGERY, diagnosis)
    assert findings["response_category"].value == "progressive_disease" and findings["median_survival"].value > 0
