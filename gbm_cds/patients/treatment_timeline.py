"""Merge a chart's dated statements, of which several may describe one event, into a treatment timeline."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import count_days_between, get_date_range, is_before
from gbm_cds.domain.facts import Fact, FactValue
from gbm_cds.domain.treatment_timeline import (
    UNSPECIFIED_DRUG,
    DrugCourse,
    KarnofskyScore,
    RadiotherapyCourse,
    SteroidDose,
    Surgery,
    TreatmentTimeline,
)
from gbm_cds.patients.text_extraction.sentence import WORKING

# Statements whose dates are at most this many days apart describe one event.
SAME_SURGERY_DAYS = 3
SAME_RADIOTHERAPY_DAYS = 70
SAME_PROGRESSION_DAYS = 60
SAME_REGIMEN_DAYS = 30
MAX_RADIOTHERAPY_DAYS = 120
# A drug that is resumed within this gap, with no progression between, continues its course.
MAX_DRUG_PAUSE_DAYS = 90
# A device that is added to a regimen, and so starts no line of its own before a progression.
_ADD_ON_THERAPY = "tumour_treating_fields"


def build_treatment_timeline(chart: Chart) -> TreatmentTimeline:
    facts: defaultdict[str, list[Fact]] = defaultdict(list)
    conflicting_facts = (fact for candidates in chart.conflicts.values() for fact in candidates)
    for fact in dict.fromkeys((*chart.history, *chart.facts.values(), *conflicting_facts)):
        facts[fact.name].append(fact)
    # An extent that a person enters with a date is an operation on that date.
    entered_surgeries = [fact for fact in facts["resection"] if fact.when and fact.origin != "feed"]
    progression_dates = _merge_progressions(facts["recurrence_date"])
    return TreatmentTimeline(
        surgeries=tuple(_merge_surgeries([*facts["surgery_date"], *entered_surgeries], facts["resection"])),
        radiotherapy_courses=tuple(
            _merge_radiotherapy(
                facts["radiotherapy_date"], facts["radiotherapy_end_date"], facts["radiotherapy_dose_gy"]
            )
        ),
        drug_courses=tuple(
            _merge_drugs(
                [*facts["drug_start"], *facts["drug_use"], *facts["drug_stop"]],
                facts["chemotherapy_date"],
                progression_dates,
            )
        ),
        # Of two doses on one day the higher counts, since a rise in steroids rules out a response.
        steroid_doses=tuple(
            SteroidDose(date=day, dexamethasone_mg_per_day=dose)
            for day, dose in _list_changes(facts["steroid_dose_mg"], max)
        ),
        karnofsky_scores=tuple(
            KarnofskyScore(date=day, score=int(score)) for day, score in _list_changes(facts["karnofsky"], min)
        ),
        progression_dates=tuple(progression_dates),
        baseline_dates=tuple(sorted({fact.event_date for fact in facts["baseline_date"]})),
    )


def _cluster_by_date(facts: Iterable[Fact], max_days: int) -> list[list[Fact]]:
    """Group `facts` within `max_days` of a group's first, which is its earliest exact date. Oldest group first."""
    clusters: list[list[Fact]] = []
    # Exact dates go first, so that a bare year joins one event instead of absorbing several.
    for fact in sorted(facts, key=lambda fact: (-len(fact.event_date), fact.event_date)):
        for cluster in clusters:
            if count_days_between(cluster[0].event_date, fact.event_date) <= max_days:
                cluster.append(fact)
                break
        else:
            clusters.append([fact])
    return sorted(clusters, key=lambda cluster: cluster[0].event_date)


def _prefer_manual(facts: Sequence[Fact]) -> Sequence[Fact]:
    return [fact for fact in facts if fact.origin == "manual"] or facts


def _get_cluster_date(cluster: Sequence[Fact]) -> str:
    return _prefer_manual(cluster)[0].event_date


def _get_agreed_value(facts: Sequence[Fact]) -> FactValue | None:
    values = {fact.value for fact in _prefer_manual(facts)}
    return values.pop() if len(values) == 1 else None


def _merge_progressions(facts: Sequence[Fact]) -> list[str]:
    """Every later order repeats "recurrent glioblastoma", so such a mention counts only as the first evidence."""
    first_date = min((fact.event_date for fact in facts), default="")
    events = (fact for fact in facts if fact.method != WORKING or fact.event_date == first_date)
    return [_get_cluster_date(cluster) for cluster in _cluster_by_date(events, SAME_PROGRESSION_DAYS)]


def _merge_surgeries(date_facts: Sequence[Fact], extent_facts: Sequence[Fact]) -> Iterator[Surgery]:
    clusters = _cluster_by_date(date_facts, SAME_SURGERY_DAYS)
    dates = [_get_cluster_date(cluster) for cluster in clusters]
    for index, cluster in enumerate(clusters):
        extents = [fact for fact in extent_facts if _find_surgery_index(fact, dates) == index]
        if any(fact.method == "resection" for fact in cluster) or any(fact.value != "biopsy" for fact in extents):
            extents = [fact for fact in extents if fact.value != "biopsy" or fact.origin == "manual"]
        is_biopsy = {fact.method for fact in cluster} - {""} == {"biopsy"}
        extent = _get_agreed_value(extents) if extents else "biopsy" if is_biopsy else None
        yield Surgery.model_validate({"date": dates[index], "extent": extent})


def _find_surgery_index(extent: Fact, dates: Sequence[str]) -> int | None:
    """An undated `extent` is the first surgery's. A later mention counts only while there has been one surgery."""
    if not extent.when:
        return 0
    indices = [index for index, day in enumerate(dates) if count_days_between(day, extent.when) <= SAME_SURGERY_DAYS]
    indices = indices or [index for index, day in enumerate(dates) if is_before(day, extent.when)]
    return indices[0] if len(indices) == 1 else None


def _merge_radiotherapy(
    start_facts: Sequence[Fact], end_facts: Sequence[Fact], dose_facts: Sequence[Fact]
) -> Iterator[RadiotherapyCourse]:
    starts = [_get_cluster_date(cluster) for cluster in _cluster_by_date(start_facts, SAME_RADIOTHERAPY_DAYS)]
    periods = {start: RadiotherapyCourse(start=start) for start in starts}
    for cluster in _cluster_by_date(end_facts, SAME_RADIOTHERAPY_DAYS):
        # The latest end, so that the window in which progression is only preliminary is not cut short.
        end = max((fact.event_date for fact in _prefer_manual(cluster)), key=lambda day: (len(day), day))
        matching_starts = (
            start
            for start in starts
            if not is_before(end, start) and count_days_between(start, end) <= MAX_RADIOTHERAPY_DAYS
        )
        start = max(matching_starts, default=None)
        periods[start or end] = RadiotherapyCourse(start=start, end=end)
    first_dates = sorted(periods)
    doses = defaultdict(list)
    for fact in dose_facts:
        begun = [day for day in first_dates if fact.when and not is_before(fact.when, day)]
        doses[begun[-1] if begun else "".join(first_dates[:1])].append(fact)
    for day in first_dates:
        yield periods[day].model_copy(update={"dose_gy": _get_agreed_value(doses[day])})


def _merge_drugs(
    drug_facts: Sequence[Fact], unspecified_starts: Sequence[Fact], progression_dates: Sequence[str]
) -> list[DrugCourse]:
    courses: list[DrugCourse] = []
    for drug in {str(fact.value) for fact in drug_facts}:
        facts = [fact for fact in drug_facts if fact.value == drug and fact.when]
        courses += _merge_drug_courses(drug, facts, progression_dates)
    for cluster in _cluster_by_date(unspecified_starts, SAME_REGIMEN_DAYS):
        start = _get_cluster_date(cluster)
        if not any(count_days_between(start, course.start) <= SAME_REGIMEN_DAYS for course in courses):
            courses.append(DrugCourse(drug=UNSPECIFIED_DRUG, start=start))
    return list(_number_lines(sorted(courses, key=lambda course: (course.start, course.drug)), progression_dates))


def _merge_drug_courses(drug: str, facts: Sequence[Fact], progression_dates: Sequence[str]) -> list[DrugCourse]:
    courses: list[DrugCourse] = []
    last_use = ""
    rank = {"drug_start": 0, "drug_use": 1, "drug_stop": 2}
    for fact in sorted(facts, key=lambda fact: (get_date_range(fact.when)[1], rank[fact.name])):
        is_stop = fact.name == "drug_stop"
        if courses and is_stop:
            if not courses[-1].end or count_days_between(courses[-1].end, fact.when) <= MAX_DRUG_PAUSE_DAYS:
                courses[-1] = courses[-1].model_copy(update={"end": fact.when})
        elif courses and _is_same_course(courses[-1], last_use, fact.when, progression_dates):
            courses[-1] = courses[-1].model_copy(update={"end": None})
        else:
            is_start_stated, end = fact.name == "drug_start", fact.when if is_stop else None
            courses.append(DrugCourse(drug=drug, start=fact.when, is_start_stated=is_start_stated, end=end))
        last_use = fact.when
    return courses


def _is_same_course(course: DrugCourse, last_use: str, day: str, progression_dates: Sequence[str]) -> bool:
    is_long_gap = count_days_between(last_use, day) > MAX_DRUG_PAUSE_DAYS
    has_progressed = _has_progression(last_use, day, progression_dates)
    return not (is_long_gap or has_progressed) if course.end else not (is_long_gap and has_progressed)


def _has_progression(first_date: str, last_date: str, progression_dates: Sequence[str]) -> bool:
    return any(not is_before(day, first_date) and not is_before(last_date, day) for day in progression_dates)


def _number_lines(courses: Sequence[DrugCourse], progression_dates: Sequence[str]) -> Iterator[DrugCourse]:
    """A course starts a new line after a progression, or if its drug is new to a regimen that is under way."""
    line, line_start, line_drugs = 0, "", set[str]()
    for course in courses:
        has_progressed = any(
            line_start and is_before(line_start, day) and not is_before(course.start, day) for day in progression_dates
        )
        is_compatible = UNSPECIFIED_DRUG in line_drugs or course.drug in (
            *line_drugs,
            _ADD_ON_THERAPY,
            UNSPECIFIED_DRUG,
        )
        if (
            not line
            or has_progressed
            or not (is_compatible or count_days_between(line_start, course.start) <= SAME_REGIMEN_DAYS)
        ):
            line, line_start, line_drugs = line + 1, course.start, set()
        line_drugs.add(course.drug)
        yield course.model_copy(update={"line": line})


def _list_changes(
    facts: Sequence[Fact], choose_value: Callable[[Iterable[float]], float]
) -> Iterator[tuple[str, float]]:
    """Yield each date on which the value changes. `choose_value` picks among the values of one date."""
    facts_by_date = defaultdict(list)
    for fact in facts:
        if fact.when:
            facts_by_date[fact.when].append(fact)
    previous_value = None
    for day in sorted(facts_by_date):
        value = choose_value(float(fact.value) for fact in _prefer_manual(facts_by_date[day]))
        if value != previous_value:
            yield day, value
        previous_value = value
