"""ResNet-50 to its third stage as an ONNX graph.

Written out rather than exported, because the stored activation ranges go by tensor name, and
exporters rename tensors from one release to the next.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper, shape_inference

from gbm_cds.slide.arrays import Floats

BLOCKS = {"layer1": 3, "layer2": 4, "layer3": 6}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ACTIVATIONS = "layer3.5.relu"  # the tensor that is averaged into the features
NORM_EPSILON = 1e-5


def build_resnet_graph(weights: Mapping[str, Floats]) -> ModelProto:
    nodes, constants = [], []

    def add_node(operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name], f"{name}.node", **attributes))
        return name

    def add_constant(name: str, values: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def add_convolution(source: str, name: str, norm: str, stride: int = 1) -> str:
        """With its batch normalisation folded in."""
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain
        inputs = source, add_constant(f"{name}.weight", kernel), add_constant(f"{name}.bias", bias)
        return add_node("Conv", name, *inputs, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    def add_relu(source: str) -> str:
        return add_node("Relu", f"{source}.relu", source)

    x = add_node("Cast", "floats", add_node("Transpose", "planes", "patch", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    x = add_node("Sub", "centred", x, add_constant("mean", 255 * np.reshape(IMAGENET_MEAN, (3, 1, 1))))
    x = add_node("Div", "divided", x, add_constant("spread", 255 * np.reshape(IMAGENET_STD, (3, 1, 1))))
    # It changes nothing, but stops ONNX Runtime from doing the two steps above channels last, 20 times as slowly.
    x = add_node("Reshape", "scaled", x, add_node("Shape", "shape", x))
    x = add_relu(add_convolution(x, "conv1", "bn1", 2))
    x = add_node("MaxPool", "pooled", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in BLOCKS.items():
        for index in range(blocks):
            block, stride = f"{stage}.{index}", 2 if index == 0 and stage != "layer1" else 1
            y = add_relu(add_convolution(x, f"{block}.conv1", f"{block}.bn1"))
            y = add_relu(add_convolution(y, f"{block}.conv2", f"{block}.bn2", stride))
            y = add_convolution(y, f"{block}.conv3", f"{block}.bn3")
            if index == 0:
                x = add_convolution(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
            x = add_relu(add_node("Add", block, x, y))
    add_node("Flatten", "features", add_node("GlobalAveragePool", "averaged", x))
    patch = helper.make_tensor_value_info("patch", TensorProto.UINT8, [1, "rows", "columns", 3])
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, [1, 1024])
    graph = helper.make_graph(nodes, "resnet50", [patch], [features], constants)
    return shape_inference.infer_shapes(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    )
