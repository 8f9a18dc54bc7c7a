"""A network of dense layers with scales that are powers of two, as da4ml's own Verilog, through our Yosys commands.

It needs `pip install da4ml`. da4ml rounds ties up, and its last layer is not clamped: both save it LUTs.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from convloom.host.rtl.tools import YOSYS, run_tool
from convloom.host.rtl.yosys import Usage, cell_counts, mapping_commands
from convloom.network.quantized import QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.families import Family

_ADDERS_PER_STAGE = 4


def _layer(values: Any, lowest: int, node: QuantizedConv, *, is_last: bool) -> Any:
    """The values, before and after, are codes less the lowest one."""
    requantizer, rounding = node.requantizer, node.requantizer.rounding
    (multiplier,) = np.unique(requantizer.multiplier).tolist()
    assert multiplier.bit_count() == 1
    weights = node.weights.reshape(len(node.weights), -1).T.astype(np.float64)
    offset = (rounding.offset - (0 if is_last else rounding.low << rounding.shift)) // multiplier
    sums = values @ weights + (requantizer.bias.ravel() + lowest * weights.sum(axis=0) + offset)
    scaled = sums * (multiplier / 2**rounding.shift)
    if is_last:
        return scaled
    return scaled.relu().quantize(0, (rounding.high - rounding.low).bit_length(), 0, overflow_mode="SAT")


def synthesized(model: QuantizedModel, family: Family) -> Usage:
    from da4ml.codegen import RTLModel
    from da4ml.trace import FixedVariableArray, comb_trace

    graph = model.graph
    bits, zeros = model.encodings[graph.input.tensor].bits, np.zeros(graph.input.shape.size, int)
    values = inputs = FixedVariableArray.from_kif(zeros, zeros + bits, zeros, solver_options={"hard_dc": 2})
    lowest = -(1 << bits - 1)
    for node in graph.nodes:
        assert isinstance(node, QuantizedConv)
        values = _layer(values, lowest, node, is_last=node is graph.nodes[-1])
        lowest = node.requantizer.rounding.low
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        RTLModel(comb_trace(inputs, values), "peer", folder, latency_cutoff=_ADDERS_PER_STAGE).write()
        sources = " ".join(str(path.relative_to(folder)) for path in folder.glob("src/**/*.v"))
        script = [
            f"read_verilog -sv -defer {sources}",
            *mapping_commands(family, "peer"),
            "write_json cells.json",
        ]
        run_tool(
            [YOSYS.find(), "-q", "-p", "; ".join(script)], folder, "Yosys cannot synthesize da4ml's Verilog"
        )
        return Usage.of(cell_counts(folder / "cells.json")["peer"], family)
