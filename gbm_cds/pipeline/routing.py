"""The schema of `rules/routing.toml`, and the route that an image follows."""

from typing import Literal, Self

from pydantic import model_validator

from gbm_cds.domain.images import Instance
from gbm_cds.domain.patterns import Pattern
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.mri.selection.corrections import CorrectionRules


class Route(Record):
    modality: Pattern | None = None
    body_part: Pattern | None = None
    study_description: Pattern | None = None
    series_description: Pattern | None = None
    analysis: Literal["mri", "slide"] | None = None
    reason: str = ""

    @model_validator(mode="after")
    def _check_analysis_or_reason(self) -> Self:
        if bool(self.analysis) == bool(self.reason):
            raise ValueError("a route needs either an analysis or a reason")
        return self

    def matches_instance(self, instance: Instance) -> bool:
        pairs = (
            (self.modality, instance.modality),
            (self.body_part, instance.body_part),
            (self.study_description, instance.study.description),
            (self.series_description, instance.series_description),
        )
        return all(pattern is None or pattern.search(text) for pattern, text in pairs)


class Routing(Record):
    expected_sequences: tuple[SequenceName, ...]
    corrected_outline: Pattern
    corrected_regions: CorrectionRules
    route: tuple[Route, ...]

    def find_route(self, instance: Instance) -> Route:
        matching_route = next((route for route in self.route if route.matches_instance(instance)), None)
        return matching_route or Route(
            reason=f"No route in rules/routing.toml takes modality {instance.modality or 'none'}."
        )
