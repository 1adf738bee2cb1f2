"""Everything that the pipeline takes from a site."""

from dataclasses import dataclass

from gbm_cds.findings.rano.rules import ResponseRules
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.mri.selection.classification import SequenceRules
from gbm_cds.pipeline.routing import Routing
from gbm_cds.prognosis.eligibility import EligibilityRules
from gbm_cds.slide.selection import SlideRules


@dataclass(frozen=True)
class PipelineRules:
    routing: Routing
    sequences: SequenceRules
    slides: SlideRules
    eligibility: EligibilityRules
    response: ResponseRules
    models: ModelRegistry
    include_shadow: bool
