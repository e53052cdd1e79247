"""Replaces the TensorFlow ops that tf2onnx lacks, or would convert into something slow or wrong."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from onnx import TensorProto
from tf2onnx.graph_matcher import GraphMatcher, OpTypePattern

from loras_keras.parsing.engines.onnx_engine import MICROSOFT


def _op(kind: str, *inputs: OpTypePattern, name: str | None = None) -> OpTypePattern:
    return OpTypePattern(kind, name, list(inputs))


def _any(name: str | None = None) -> OpTypePattern:
    return OpTypePattern("*", name)


def _matches(graph: Any, pattern: OpTypePattern) -> Iterator[Any]:
    return iter(list(GraphMatcher(pattern).match_ops(graph.get_nodes())))


def _replace(graph: Any, old: Any, kind: str, inputs: list[str], **options: Any) -> None:
    shapes, dtypes, outputs = old.output_shapes, old.output_dtypes, old.output
    graph.remove_node(old.name)
    graph.make_node(
        kind, inputs, name=old.name, outputs=outputs, shapes=shapes, dtypes=dtypes, **options
    )


def _gelu(graph: Any, _: Any) -> Any:
    """`tf.nn.gelu` is written with `Erfc`, which ONNX lacks."""
    pattern = _op("Mul", _op("Mul", _any(), _any("x")), _op("Erfc", _any()), name="gelu")
    for match in _matches(graph, pattern):
        _replace(graph, match.get_op("gelu"), "Gelu", [match.get_tensor("x")], domain=MICROSOFT)
    return graph.get_nodes()


def _layer_norm(graph: Any, _: Any) -> Any:
    """Makes one op of the nine in `Block`."""
    centred = _op("Sub", _any("x"), _op("Mean", _any(), _any()))
    scaled = _op("Mul", centred, _op("Rsqrt", _op("AddV2", _any(), _any("epsilon"))))
    pattern = _op("BiasAdd", _op("Mul", scaled, _any("gamma")), _any("beta"), name="norm")
    for match in _matches(graph, pattern):
        inputs = [match.get_tensor(name) for name in ("x", "gamma", "beta")]
        epsilon = {"epsilon": match.get_op("epsilon").get_tensor_value()}
        _replace(graph, match.get_op("norm"), "LayerNormalization", inputs, attr=epsilon)
    return graph.get_nodes()


def _where(graph: Any, _: Any) -> Any:
    """tf2onnx would multiply by 0 and 1, so that an infinity in the other branch gave NaN."""
    for node in [node for node in graph.get_nodes() if node.type == "SelectV2"]:
        if node.output_dtypes != [TensorProto.BOOL]:
            _replace(graph, node, "Where", list(node.input))
    return graph.get_nodes()


def _new_axes(graph: Any, _: Any) -> Any:
    """tf2onnx would follow `x[:, None]` with a slice, which copies all of it."""
    for node in [node for node in graph.get_nodes() if node.type == "StridedSlice"]:
        masks = "begin", "end", "new_axis", "ellipsis", "shrink_axis"
        begin, end, new, dots, shrink = (node.get_attr_value(f"{m}_mask", 0) for m in masks)
        strides = node.inputs[3].get_tensor_value() if node.inputs[3].is_const() else [0]
        size = len(strides)
        if new and not shrink and {*strides} == {1} and begin & end | new | dots == 2**size - 1:
            axes = [i - size * (0 < dots < 1 << i) for i in range(size) if new >> i & 1]
            constant = graph.make_const(f"{node.name}/axes", np.array(axes, np.int64))
            _replace(graph, node, "Unsqueeze", [node.input[0], *constant.output])
    return graph.get_nodes()


REWRITERS: list[Callable[[Any, Any], Any]] = [_gelu, _layer_norm, _where, _new_axes]
