"""A network's weights as safetensors, with an output that it must reproduce wherever it is loaded."""

import math

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from gbm_cds.domain.errors import InvalidInputError

REFERENCE = "reference_output"
TOLERANCE = 5e-3


def serialize_weights(network: nn.Module, input_shape: tuple[int, ...]) -> bytes:
    tensors = {**network.state_dict(), REFERENCE: _compute_reference_output(network.eval(), input_shape)}
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})


def load_weights(content: bytes, network: nn.Module, input_shape: tuple[int, ...]) -> None:
    tensors = load(content)
    reference = tensors.pop(REFERENCE)
    network.load_state_dict(tensors)
    network.eval().to("cuda" if torch.cuda.is_available() else "cpu")
    if not torch.allclose(_compute_reference_output(network, input_shape), reference, rtol=TOLERANCE, atol=TOLERANCE):
        raise InvalidInputError("A network doesn't reproduce its reference output on this machine; reinstall PyTorch.")


def _compute_reference_output(network: nn.Module, shape: tuple[int, ...]) -> Tensor:
    """Run `network` on a fixed pattern, because random numbers may change between library releases."""
    pattern = (torch.arange(math.prod(shape)) ** 2 % 251 / 125 - 1).reshape(1, *shape)
    with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        output: Tensor = network(pattern.to(next(network.parameters()).device))
    return output.cpu()
