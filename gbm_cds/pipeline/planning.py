"""Which analyses a study's images get, and why the rest get none."""

from collections.abc import Sequence
from dataclasses import dataclass

from gbm_cds.domain.analysis import Task
from gbm_cds.domain.images import Instance
from gbm_cds.domain.mri import MriTask
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SEQUENCES, SequenceName
from gbm_cds.mri.selection.candidates import (
    SeriesCandidate,
    list_series_candidates,
    select_best_candidate,
)
from gbm_cds.mri.selection.corrections import select_corrections
from gbm_cds.pipeline.rules import PipelineRules
from gbm_cds.slide.selection import plan_slides


@dataclass(frozen=True)
class StudyPlan:
    """The tasks for the images received so far. While `awaited` is not empty, more images may improve the plan."""

    tasks: tuple[Task, ...] = ()
    awaited: tuple[str, ...] = ()
    declined: tuple[str, ...] = ()

    def __add__(self, other: StudyPlan) -> StudyPlan:
        return StudyPlan(self.tasks + other.tasks, self.awaited + other.awaited, self.declined + other.declined)


def plan_study(instances: Sequence[Instance], rules: PipelineRules) -> StudyPlan:
    routes = [(instance, rules.routing.find_route(instance)) for instance in instances]
    mri, slides = ([item for item, route in routes if route.analysis == kind] for kind in ("mri", "slide"))
    study_plan = StudyPlan(declined=tuple(sorted({route.reason for _, route in routes if route.reason})))
    if any(item.acquisition for item in mri):
        slide_series = {item.series_uid for item in slides}
        segmentations = [
            item
            for item in instances
            if item.segments and item.series_uid not in slide_series and slide_series.isdisjoint(item.referenced_series)
        ]
        study_plan += _plan_mri(mri, segmentations, rules)
    elif not slides and any(item.segments for item in mri):
        study_plan += StudyPlan(declined=("An outline came without its MR images; send those too.",))
    if slides:
        slide_plan = plan_slides([*slides, *(item for item in mri if item.segments)], rules.slides)
        waiting = (slide_plan.waiting,) if slide_plan.waiting else ()
        study_plan += StudyPlan(
            (slide_plan.task,) if slide_plan.task else (), waiting, (*slide_plan.declined, *waiting)
        )
    return (
        study_plan
        if study_plan.tasks or study_plan.declined
        else StudyPlan(declined=("It holds no MR images or slides.",))
    )


def _plan_mri(instances: Sequence[Instance], segmentations: Sequence[Instance], rules: PipelineRules) -> StudyPlan:
    series_candidates = list_series_candidates(instances, rules.sequences)
    chosen = {name: candidate for name in SEQUENCES if (candidate := select_best_candidate(series_candidates, name))}
    absent = {name: _describe_missing_sequence(name, series_candidates) for name in SEQUENCES if name not in chosen}
    awaited = tuple(reason for name, reason in absent.items() if name in ("flair", *rules.routing.expected_sequences))
    if "flair" in absent and ("t1c" in absent or chosen["t1c"].guessed):
        return StudyPlan(awaited=awaited, declined=(absent["flair"],))
    guessed = "t1c" in chosen and chosen["t1c"].guessed
    guess = (
        [f"Nothing says that {chosen['t1c'].title} is after contrast, so enhancement isn't measured."]
        if guessed
        else []
    )
    scans = {name: candidate.stack for name, candidate in chosen.items() if candidate.stack}
    correction, correction_notes = select_corrections(
        segmentations, series_candidates, scans, rules.routing.corrected_regions, rules.routing.corrected_outline
    )
    task = MriTask(
        scans=dict(scans.items()),
        correction=correction,
        contrast_guessed=guessed,
        notes=(*absent.values(), *guess, *correction_notes),
    )
    return StudyPlan((task,), awaited)


def _describe_missing_sequence(name: SequenceName, series_candidates: Sequence[SeriesCandidate]) -> str:
    problems = [
        candidate.problem for candidate in series_candidates if candidate.sequence == name and candidate.problem
    ]
    title = SEQUENCE_TITLES[name]
    return (
        f"There is no usable {title}: {'; '.join(problems)}." if problems else f"No series was recognised as {title}."
    )
