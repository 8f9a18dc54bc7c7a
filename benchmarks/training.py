"""The designs that benchmarks/fit.py fits prices to: small, seeded, and with every kernel of a CNN between them.

Every convolution's lanes are pinned, so that a change of the cost models leaves most processes as they are.
"""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import convloom
from convloom.compiler.planning import read_inputs
from convloom.planner.planning import plan_on
from convloom.planner.stream.plan import StreamPlan
from convloom.planner.stream.stages.convolution.convolve import ConvStage
from convloom.planner.target.boards import Board
from convloom.planner.target.memories import Place
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.sizes import Hardware, Ram
from convloom.planner.tiled.search.sizing import EngineSearch
from tests.support.designs import project_for
from tests.support.onnx_models import Net

# The planner weighs a block against LUTs by how many of each the chip has.
_MANY_BLOCKS, _FEW_BLOCKS = 8000, 600
_MEMORY = {
    "memory_gb_per_s": 4.0,
    "bus_bits": 128,
    "top_level": None,
}  # so that any family can have an engine


def planned(board: Board, net: Any, overrides: dict[str, Any], **counts: int) -> convloom.Plan:
    """On a chip of the board's family with room for any of these designs, or with these counts."""
    chip = board.model_copy(update={"dsp": 4000, "lut": 400_000, "bram18": _FEW_BLOCKS} | counts)
    with tempfile.TemporaryDirectory() as scratch:
        project = project_for(net, Path(scratch), overrides)
        model, calibration = read_inputs(project)
        assert calibration
        plan = plan_on(chip, model, calibration.samples, project.settings, None)
    assert plan.fits, plan.problem
    return plan


class _PinnedNet:
    """A network, and the settings of its convolutions."""

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        self.net = Net(shape, seed)
        self.layers: dict[str, Any] = {}

    def conv(
        self,
        x: str,
        channels: int,
        kernel: int,
        lanes: tuple[int, ...],
        bits: tuple[int, ...] = (),
        **more: Any,
    ) -> Any:
        """`lanes` are of the window, inputs, outputs and pixels, and `bits` of the weights and the result."""
        name = f"conv{len(self.layers)}"
        self.layers[name] = {
            "lanes": dict(zip(("window", "in", "out", "pixels"), lanes, strict=True)),
            **dict(zip(("weight_bits", "activation_bits"), bits, strict=False)),
        }
        return self.net.conv(x, channels, kernel, name=name, **more)


def _residual(board: Board) -> convloom.Plan:
    """Wide arrays, with two products in a DSP where the family can."""
    pinned = _PinnedNet((1, 3, 16, 16), seed=11)
    net, conv = pinned.net, pinned.conv
    x = net.relu(conv(net.input, 8, 3, (9, 1, 4, 2)))
    y = conv(net.relu(conv(x, 8, 3, (9, 2, 4, 2))), 8, 3, (3, 8, 8, 1))
    x = net.relu(net.add(x, y))
    x = net.relu(net.add(conv(x, 20, 3, (1, 4, 10, 4), stride=2), conv(x, 20, 1, (1, 2, 5, 1), stride=2)))
    x = net.relu(conv(net.max_pool(x), 12, 3, (5, 5, 2, 1)))
    conv(net.global_average_pool(x), 10, 1, (1, 1, 1, 1))
    return planned(board, net, {"layers": pinned.layers})


def _folded(board: Board) -> convloom.Plan:
    """Few multipliers, with rings and deep tables, behind a camera."""
    pinned = _PinnedNet((1, 3, 24, 24), seed=12)
    net, conv = pinned.net, pinned.conv
    x = net.relu(conv(net.input, 12, 3, (1, 3, 2, 1), stride=2))
    x = net.relu(conv(net.relu(conv(x, 12, 3, (1, 1, 1, 1), groups=12)), 32, 1, (1, 2, 2, 1)))
    x = net.relu(conv(net.max_pool(x), 32, 3, (1, 4, 2, 3)))
    x = net.relu(conv(x, 32, 5, (5, 1, 1, 1), groups=32))
    x = net.relu(conv(x, 40, 3, (3, 2, 2, 1), pads=(0, 0, 0, 0)))
    net.dense(net.flatten(net.average_pool(x)), 24, name="dense")
    layers = pinned.layers | {"dense": {"lanes": {"window": 1, "in": 1, "out": 1}}}
    camera = {"pixels": "nv12", "trained_on": "rgb", "mean": 120, "std": 60}
    return planned(board, net, {"layers": layers, "input": camera}, bram18=_MANY_BLOCKS)


def _narrow(board: Board) -> convloom.Plan:
    """Four products in a DSP, thresholds, and in every other array some multipliers in LUTs."""
    pinned = _PinnedNet((1, 2, 12, 12), seed=13)
    net, conv = pinned.net, pinned.conv
    x = net.relu(conv(net.input, 8, 3, (3, 2, 4, 1), (4, 4)))
    x = net.relu(conv(x, 8, 3, (3, 4, 4, 2), (4, 2)))
    x = net.relu(conv(x, 12, 3, (1, 8, 6, 3), (2, 4), stride=2))
    x = net.relu(conv(x, 16, 3, (1, 6, 4, 2), (4, 3)))
    x = net.relu(conv(net.max_pool(x, 3, stride=1, pads=1), 16, 1, (1, 4, 4, 1), (3, 2)))
    conv(x, 6, 1, (1, 2, 2, 1), (4,))
    plan = planned(board, net, {"layers": pinned.layers, "interface": "axis"})
    assert isinstance(plan, StreamPlan)
    processes = list(plan.pipeline.processes)
    arrays = [
        (index, each.stage) for index, each in enumerate(processes) if isinstance(each.stage, ConvStage)
    ]
    for index, stage in arrays[::2]:
        folding = replace(stage.folding, lut_length=stage.folding.length // 2)
        processes[index] = replace(processes[index], stage=replace(stage, folding=folding))
    return replace(plan, pipeline=replace(plan.pipeline, processes=tuple(processes)))


def _branching(board: Board) -> convloom.Plan:
    """The kernels that move values or join branches, with several values in a beat."""
    pinned = _PinnedNet((1, 4, 6, 6), seed=14)
    net, conv = pinned.net, pinned.conv
    x = net.prelu(conv(net.input, 6, 3, (9, 2, 2, 1)))
    x = net.resize(x, 12, 12, coordinates="asymmetric", nearest_mode="floor")
    small = net.average_pool(x, 3, stride=2, pads=1)
    shuffled = net.op("DepthToSpace", conv(small, 8, 1, (1, 3, 4, 1)), blocksize=2)
    x = conv(net.concat(x, shuffled), 4, 1, (1, 8, 2, 1), (8, 12))
    gate = net.op("Sigmoid", conv(net.global_average_pool(x), 4, 1, (1, 1, 1, 1)))
    x = net.op("Tanh", net.maximum(x, net.multiply(x, gate)))
    conv(net.pad(net.slice(x, 1, 1), channels=(1, 2)), 3, 1, (1, 6, 1, 1))
    return planned(board, net, {"layers": pinned.layers})


def _fast(board: Board) -> convloom.Plan:
    """Wide beats, and weights that are constants or nearly so."""
    pinned = _PinnedNet((1, 1, 40, 40), seed=15)
    net, conv = pinned.net, pinned.conv
    x = net.relu(conv(net.input, 6, 3, (9, 1, 6, 1)))
    x = net.add(x, conv(x, 6, 3, (9, 1, 6, 1), groups=6))
    x = net.relu(conv(net.max_pool(x), 10, 1, (1, 3, 5, 1)))
    conv(net.max_pool(x, 3, stride=2, pads=1), 8, 1, (1, 1, 8, 1))
    return planned(board, net, {"layers": pinned.layers}, bram18=_MANY_BLOCKS)


def _plain_network() -> Any:
    net = Net((1, 3, 24, 24), seed=16)
    x = net.relu(net.conv(net.input, 16, 3, stride=2))
    x = net.relu(net.add(x, net.conv(net.relu(net.conv(x, 16)), 16)))
    net.dense(net.flatten(net.global_average_pool(net.relu(net.conv(net.max_pool(x), 32)))), 10)
    return net


def _mobile_network() -> Any:
    net = Net((1, 8, 12, 12), seed=17)
    x = net.op("LeakyRelu", net.conv(net.input, 16, 1), alpha=0.1)
    x = net.conv(net.relu(net.conv(x, 16, groups=16)), 16, 1, name="narrow")
    x = net.multiply(x, net.op("Sigmoid", net.conv(net.global_average_pool(x), 16, 1)))
    net.conv(net.add(x, net.conv(x, 16, 1), net.conv(x, 16)), 8, 1)
    return net


def _on_engine(
    board: Board, net: Any, overrides: dict[str, Any], sizes: tuple[int, ...], place: Place
) -> convloom.Plan:
    """`sizes` are the array's channels, pixels and parts, and the weight ports."""
    channels, pixels, parts, ports = sizes

    def fastest(search: EngineSearch, _: object) -> Engine | None:
        datapath = next(family for family in search.families if family.channels == channels).datapaths[0]
        hardware = Hardware(
            datapath=datapath,
            array=Array.of(datapath.program, pixels=pixels, parts=parts),
            weight_ports=ports,
            maps=Ram(1024, Place.BRAM),
            ring=Ram(512, Place.BRAM),
            buffer=Ram(64, place),
            partials=place == Place.BRAM,
            bytes_per_cycle=search.bytes_per_cycle,
        )
        return Engine.plan(hardware, {})

    with mock.patch.multiple(EngineSearch, fastest=fastest, bound_cycles=lambda *_: 1):
        return planned(board.model_copy(update=_MEMORY), net, overrides | {"architecture": "tiled"})


TRAINING_DESIGNS: dict[str, Callable[[Board], convloom.Plan]] = {
    "residual": _residual,
    "folded": _folded,
    "narrow": _narrow,
    "branching": _branching,
    "fast": _fast,
    "plain_engine": lambda board: _on_engine(board, _plain_network(), {}, (16, 2, 4, 2), Place.LUTS),
    "wide_engine": lambda board: _on_engine(board, _plain_network(), {}, (4, 5, 2, 1), Place.BRAM),
    "mobile_engine": lambda board: _on_engine(
        board, _mobile_network(), {"layers.narrow.weight_bits": 4}, (8, 2, 4, 1), Place.BRAM
    ),
}
