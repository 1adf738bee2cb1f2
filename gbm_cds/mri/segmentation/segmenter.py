"""The model behind `tumour_volume`: a brain network, a tumour network, and the thresholds on their outputs."""

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache

from safetensors.torch import load, save

from gbm_cds.domain.mri import RegionName, VolumeError
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.models import weights
from gbm_cds.models.registry import ModelVersion
from gbm_cds.mri.segmentation.u2net import U2Net, U2NetArchitecture

BRAIN_FILE, TUMOUR_FILE = "brain.safetensors", "tumour.safetensors"
KERNEL_DIMENSIONS = 5


class SegmenterSettings(Record):
    brain: U2NetArchitecture
    tumour: U2NetArchitecture
    # The defaults are those of a card that was written before it stated them.
    brain_sequences: tuple[SequenceName, ...] = ("flair",)
    spacing_mm: float = 2
    reference_sequences: tuple[SequenceName, ...] = ("flair",)
    threshold: float = 0.5
    least_lesion_ml: float = 0.5
    # The mean probability in a lesion's middle. Look-alikes, such as bright cortex, fall short, and are mostly small.
    least_confidence: float = 0.8
    small_lesion_ml: float = 8
    least_small_confidence: float = 0.88
    # A component this large is never dropped without a note.
    large_lesion_ml: float = 8
    # An enhancing component outside every FLAIR lesion is segmented if it reaches both. A 10 mm ball is 0.52 mL.
    min_nodule_ml: float = 0.1
    min_nodule_confidence: float = 0.8
    # The log odds that one spread of the T1 with contrast's fine detail adds to enhancing tumour.
    edge_gain: float = 0
    # What was measured on held-out patients.
    log_volume_error: float = 0
    part_performance: dict[str, str] = {}
    volume_errors: dict[RegionName, VolumeError] = {}


@dataclass(frozen=True)
class Segmenter:
    brain: U2Net
    tumour: U2Net
    settings: SegmenterSettings

    def serialize_weights(self) -> dict[str, bytes]:
        return {BRAIN_FILE: _serialize_network(self.brain), TUMOUR_FILE: _serialize_network(self.tumour)}


@lru_cache(maxsize=2)
def load_segmenter(model: ModelVersion) -> Segmenter:
    settings = SegmenterSettings.model_validate(model.card.settings)
    brain, tumour = U2Net(settings.brain), U2Net(settings.tumour)
    for name, network in ((BRAIN_FILE, brain), (TUMOUR_FILE, tumour)):
        weights.load_weights(model.read_file(name), network, _get_probe_shape(network))
    return Segmenter(brain, tumour, settings)


def _serialize_network(network: U2Net) -> bytes:
    """Store the convolution kernels in fp16, which halves the file. The reference output is that of those kernels."""
    rounded = deepcopy(network)
    kernels = {name: tensor for name, tensor in rounded.state_dict().items() if tensor.ndim == KERNEL_DIMENSIONS}
    for kernel in kernels.values():
        kernel.copy_(kernel.half())
    tensors = load(weights.serialize_weights(rounded, _get_probe_shape(rounded)))
    return save(tensors | {name: tensors[name].half() for name in kernels})


def _get_probe_shape(network: U2Net) -> tuple[int, ...]:
    stride = network.architecture.stride
    return network.architecture.inputs, stride, stride, 2 * stride
