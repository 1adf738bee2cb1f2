"""The schema of `rules/response.toml`."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from gbm_cds.domain.record import Record


class MeasurableDiseaseRules(Record):
    min_diameter_mm: PositiveFloat
    min_slice_count: PositiveInt
    min_rim_volume_ml: PositiveFloat
    min_growth_mm: PositiveFloat
    min_new_lesion_ml: NonNegativeFloat


class ChangeThresholds(Record):
    """In percent."""

    progression: PositiveFloat
    partial_response: float
    minor_response: float

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if not -100 <= self.partial_response <= self.minor_response < 0:
            raise ValueError(
                f"partial_response ({self.partial_response:g}) and minor_response ({self.minor_response:g}) "
                "must satisfy -100 <= partial_response <= minor_response < 0"
            )
        return self


class RepeatabilityLimits(Record):
    percent: NonNegativeFloat
    volume_ml: NonNegativeFloat

    def get_limit_ml(self, reference_ml: float) -> float:
        return max(self.volume_ml, reference_ml * self.percent / 100)


class ResponseTimingRules(Record):
    pseudoprogression_days: NonNegativeInt
    confirmation_days: NonNegativeInt
    assumed_radiotherapy_days: NonNegativeInt
    pretreatment_scan_days: NonNegativeInt
    adjuvant_days: NonNegativeInt


class SteroidRules(Record):
    max_replacement_mg_per_day: NonNegativeFloat


class ComparabilityRules(Record):
    max_slice_spacing_mm: PositiveFloat
    caveat_slice_spacing_ratio: PositiveFloat
    max_slice_angle_degrees: PositiveFloat


class ResponseRules(Record):
    burden: Literal["volume", "diameter_product"]
    max_target_lesions: PositiveInt
    measurable: MeasurableDiseaseRules
    volume: ChangeThresholds
    diameter_product: ChangeThresholds
    repeatability: RepeatabilityLimits
    timing: ResponseTimingRules
    steroids: SteroidRules
    comparability: ComparabilityRules

    @property
    def thresholds(self) -> ChangeThresholds:
        return self.volume if self.burden == "volume" else self.diameter_product
