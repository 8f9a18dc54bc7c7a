"""From an imported model to a plan on an engine that is already built: `build --hardware`."""

import warnings
from collections.abc import Mapping
from typing import Any

from convloom.config.settings import Settings
from convloom.errors import ConvloomWarning, FitError, ProjectError
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.nodes import Conv
from convloom.network.quantized import REQUANTIZER_INPUT_BITS, Lookup, QuantizedConv
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.planning import check_settings, integer_model, layer_macs
from convloom.planner.quantization import quantize
from convloom.planner.quantization.policies.widths import Widths
from convloom.planner.quantization.rules.context import Limits
from convloom.planner.target.boards import Board, find_board
from convloom.planner.tiled.blueprint import Blueprint, frame_facts
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.fitting import NEW_HARDWARE, fit
from convloom.planner.tiled.plan import TiledPlan
from convloom.util.progress import working

# Where a layer's codes give way to the engine's shifter they lose so many bits at most, or keep so many.
_MAX_LOST_BITS, _ENOUGH_BITS = 2, 12


def plan_on_built(
    built: Blueprint, build_id: str, model: Model, samples: Tensor | None, settings: Settings
) -> TiledPlan:
    """The model is quantized as usual. Only if that does not fit is it steered into the engine's limits."""
    board = _checked_board(built, settings)
    check_settings(model, settings.model_copy(update={"architecture": "tiled"}))
    settings = _with_built_widths(built, model, settings)
    pins = {name: layer.tile for name, layer in settings.layers.items() if layer.tile}
    quantized = integer_model(model, samples, settings)
    facts = frame_facts(quantized)
    for key, value in built.frame.items():
        _check_equal(key, facts[key], value)

    def fitted(candidate: QuantizedModel) -> Engine:
        with working("Planning"):
            return fit(candidate, built, board, pins)

    try:
        engine = fitted(quantized)
    except FitError as error:
        if model.is_prequantized:
            raise
        assert samples is not None
        limits, tried = _limits(built, quantized, {}), None
        while limits != tried:  # coarser codes shorten the shift of the layer that reads them
            tried, quantized = limits, quantize(model, samples, settings, limits)
            limits = _limits(built, quantized, limits.spare_bits)
        try:
            engine = fitted(quantized)
        except FitError as remaining:
            cause = f"{remaining.cause}\nthat is after the model was rounded more coarsely to suit the engine"
            raise FitError(remaining.message, cause=cause, remedy=remaining.remedy) from None
        warnings.warn(
            f"at full precision {error.message} ({error.cause}). The model is rounded more coarsely where it "
            f"exceeds the engine: check its accuracy, or {NEW_HARDWARE}",
            ConvloomWarning,
            stacklevel=2,
        )
    plan = TiledPlan(
        model=quantized,
        layer_macs=layer_macs(model),
        board=board,
        budget=built.budget,
        clock_mhz=built.clock_mhz,
        engine=engine,
        bound_cycles=engine.cycles,
        limited_by="hardware",
        reason=f"it reuses the hardware of build {build_id}",
        reused_build=build_id,
    )
    if settings.min_fps and plan.frames_per_second < settings.min_fps:
        raise FitError(
            f"the hardware that is reused reaches {plan.frames_per_second:,.1f} frames/s with this model, "
            f"and min_fps is {settings.min_fps:g}",
            remedy=f"lower min_fps, or {NEW_HARDWARE}",
        )
    return plan


def _check_equal(key: str, wanted: Any, built: Any) -> None:
    if wanted != built:
        raise ProjectError(
            f"{key}: the project has {wanted}, and the hardware that is reused was built for {built}",
            remedy=f"change the project to match, or {NEW_HARDWARE}",
        )


def _checked_board(built: Blueprint, settings: Settings) -> Board:
    board = find_board(settings.board)
    _check_equal("board", board.name, built.board["name"])
    for key, value in board.model_dump(mode="json").items():
        if key != "clock_mhz":
            _check_equal(f"the board's {key}", value, built.board.get(key))
    _check_equal("clock_mhz", f"{settings.clock_mhz or board.clock_mhz:g}", f"{built.clock_mhz:g}")
    if settings.architecture != "auto":
        _check_equal("architecture", settings.architecture, "tiled")
    _check_equal("interface", settings.interface, "m_axi")
    return board


def _with_built_widths(built: Blueprint, model: Model, settings: Settings) -> Settings:
    """A policy's choice of narrow layers shaped the engine, so it is not made again."""
    if model.is_prequantized or settings.quantization.policy == "uniform":
        return settings
    names = {node.name for node in model.graph.nodes if isinstance(node, Conv)}
    widths = Widths({name: bits for name, bits in built.weight_bits.items() if name in names}, {})
    uniform = settings.quantization.model_copy(update={"policy": "uniform"})
    return widths.applied_to(settings).model_copy(update={"quantization": uniform})


def _limits(built: Blueprint, model: QuantizedModel, spared: Mapping[str, int]) -> Limits:
    """`model` has been quantized with these `spared` bits."""
    sizes, spare_bits = built.sizes, dict(spared)
    for node in model.graph.nodes:
        if isinstance(node, QuantizedConv):
            short = sizes["shifts"].start - node.requantizer.rounding.shift
            bits = spared.get(node.name, 0) + short
            if short > 0 and bits <= max(_MAX_LOST_BITS, model.encodings[node.name].bits - _ENOUGH_BITS):
                spare_bits[node.name] = bits
        elif isinstance(node, Lookup) and node.ramp and sizes["ramp_shifts"]:
            # A coarser input shortens all of a ramp's shifts.
            excess = int(node.ramp.shifts.max()) - sizes["ramp_shifts"][-1]
            bits = spared.get(node.inputs[0], 0) + excess
            if 0 < excess <= node.ramp.shifts.min() - sizes["ramp_shifts"].start and bits <= _MAX_LOST_BITS:
                spare_bits[node.inputs[0]] = max(bits, spare_bits.get(node.inputs[0], 0))
    return Limits(
        sum_bits=sizes["sum_bits"],
        bias_bits=sizes["bias_bits"],
        biased_bits=REQUANTIZER_INPUT_BITS + sizes["max_drop"],
        total_bits=sizes["total_bits"],
        ramp_in_bits=sizes["ramp_in_bits"],
        max_shift=sizes["shifts"][-1],
        offset_bits=sizes["offset_bits"],
        spare_bits=spare_bits,
    )
