"""Stores the encoder's matrices of an ONNX graph in 8 bits.

ONNX Runtime's `quantize_dynamic` scales a whole batch at once, so a message's answer would depend
on those of other callers. Here each token has a scale of its own.
"""

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node

from loras_keras.parsing.engines.onnx_engine import ENCODER, MICROSOFT

_MOST_WEIGHT = 63  # before VNNI, x86 adds two products in 16 bits, which 127 would overflow
_CONSTANTS = {
    "8/last_axis": np.array([-1]),
    "8/one": np.array(1, np.float32),
    "8/step": np.array(1 / 127, np.float32),
    "8/zero": np.array(128, np.uint8),
    "8/tiny": np.array(1e-20, np.float32),
}


def quantize(model: onnx.ModelProto) -> None:
    """Changes the products with a stored matrix, and the look-up of the tokens' embeddings."""
    graph = model.graph
    weights = {weight.name: weight for weight in graph.initializer}
    nodes: dict[str, onnx.NodeProto] = {}  # by output, so that products share their rounded input
    added, replaced = dict(_CONSTANTS), set()
    for node in graph.node:
        place, replace = _REPLACED.get(node.op_type, (0, None))
        weight = weights.get(node.input[place]) if replace else None
        parts = [node]
        if replace and weight and len(weight.dims) == 2 and node.name.startswith(f"{ENCODER}/"):
            parts, arrays = replace(node, numpy_helper.to_array(weight))
            added |= arrays
            replaced.add(weight.name)
        for part in parts:
            nodes.setdefault(part.output[0], part)
    unused = replaced - {name for node in nodes.values() for name in node.input}
    kept = [weight for weight in graph.initializer if weight.name not in unused]
    graph.ClearField("node")
    graph.ClearField("initializer")
    graph.node.extend(nodes.values())
    graph.initializer.extend(
        [*kept, *(numpy_helper.from_array(x, name) for name, x in added.items())]
    )


def _rounded(matrix: np.ndarray, axis: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(abs(matrix).max(axis, keepdims=True), 1e-20) / most
    return np.rint(matrix / scales).astype(np.int8), scales


def _product(
    node: onnx.NodeProto, matrix: np.ndarray
) -> tuple[list[onnx.NodeProto], dict[str, np.ndarray]]:
    (x, w), (y,) = node.input, node.output
    rounded, scales = _rounded(matrix, 0, _MOST_WEIGHT)
    factors = [f"{x}/8", f"{w}/8", "8/step", f"{w}/scales", "8/zero"]
    return [
        make_node("Abs", [x], [f"{x}/size"]),
        make_node("ReduceMax", [f"{x}/size", "8/last_axis"], [f"{x}/largest"]),
        make_node("Add", [f"{x}/largest", "8/tiny"], [f"{x}/scale"]),
        make_node("Div", [x, f"{x}/scale"], [f"{x}/unit"]),
        make_node("QuantizeLinear", [f"{x}/unit", "8/step", "8/zero"], [f"{x}/8"]),
        make_node("MatMulIntegerToFloat", factors, [f"{y}/unit"], domain=MICROSOFT),
        make_node("Mul", [f"{y}/unit", f"{x}/scale"], [y]),
    ], {f"{w}/8": rounded, f"{w}/scales": scales[0]}


def _look_up(
    node: onnx.NodeProto, table: np.ndarray
) -> tuple[list[onnx.NodeProto], dict[str, np.ndarray]]:
    (w, ids), (y,) = node.input, node.output
    rounded, scales = _rounded(table, 1, 127)
    return [
        make_node("Gather", [f"{w}/rows", ids], [f"{y}/8"]),
        make_node("Cast", [f"{y}/8"], [f"{y}/unit"], to=TensorProto.FLOAT),
        make_node("Gather", [f"{w}/row_scales", ids], [f"{y}/scale"]),
        make_node("Mul", [f"{y}/unit", f"{y}/scale"], [y]),
    ], {f"{w}/rows": rounded, f"{w}/row_scales": scales}


_REPLACED = {"MatMul": (1, _product), "Gather": (0, _look_up)}  # with the place of the weight
