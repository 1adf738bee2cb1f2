"""A slide model, loaded and checked."""

from dataclasses import dataclass
from functools import lru_cache

from safetensors.numpy import load

from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.models.registry import ModelVersion
from gbm_cds.models.weights import load_weights
from gbm_cds.slide.encoding.encoder import check_encoder, load_encoder
from gbm_cds.slide.encoding.hub import WEIGHTS_FILE
from gbm_cds.slide.inference.catalog import HEAD_FILE, HeadSettings
from gbm_cds.slide.inference.heads import HEAD_TYPES, ClassifierHead
from gbm_cds.slide.recipe import Patching


@dataclass(frozen=True)
class SlidePredictor:
    identity: ModelIdentity
    settings: HeadSettings
    patching: Patching
    head: ClassifierHead


@lru_cache(maxsize=16)
def load_predictor(model: ModelVersion) -> SlidePredictor:
    card, content = model.card, model.read_file(HEAD_FILE)
    settings = HeadSettings.model_validate(card.settings)
    patching = settings.patching
    if settings.fine_tuned:
        patching = patching.model_copy(update={"encoder": f"{model.directory}@{card.files[WEIGHTS_FILE]}"})
    reference = load(content)["encoder_response"]
    check_encoder(load_encoder(patching.encoder, patching.input_px), reference)
    head = HEAD_TYPES[settings.kind](len(reference))
    load_weights(content, head, reference.shape)
    return SlidePredictor(model.identity, settings, patching, head.requires_grad_(False))
