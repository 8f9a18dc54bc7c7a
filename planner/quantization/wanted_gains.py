"""The gain with which each channel would add the least noise, were it tied to no other.

More gain gives a channel finer codes. But it clips more, and leaves less of their step to the weights that read it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from convloom.config.settings import Settings
from convloom.network.geometry import Tensor
from convloom.network.graph import Graph
from convloom.network.nodes import UNBOUNDED, AveragePool, Bounds, Clipped, Conv, Node, Pointwise, Reals
from convloom.network.quantized import code_range
from convloom.planner.quantization import ramps
from convloom.planner.quantization.calibration import Statistics, clipping_weight
from convloom.planner.quantization.encodings import find_tied_sets
from convloom.planner.quantization.gates import Gating
from convloom.planner.quantization.wide_paths import inner_tensors

_GAINS_PER_OCTAVE = 4
_GAINS = 2 ** (np.arange(11 * _GAINS_PER_OCTAVE + 1) / _GAINS_PER_OCTAVE)
_LEVELS_PER_OCTAVE = 8
_LEVELS = 2 ** (np.arange(-95, 25) / _LEVELS_PER_OCTAVE)  # of a histogram, as shares of a tensor's range
_CLIPPED = np.square(np.maximum(_LEVELS[:, None] - 1 / _GAINS, 0))  # of each level, at each gain
_HEADROOM = 1.5  # one channel's largest value is less certain than a whole tensor's
_DOUBT_QUANTILE = 0.9
_RAMP_CODES = -56, 199  # the range, in steps, that the channels of a ramp are brought to
_INNER_RAMP_CODES = -64, 224
_RAMP_RESERVE = 2  # so that even the loudest channel may choose a range above its peak
_UNCOMPENSATED = 0.5  # of the noise of rounded weights
_BALANCING_ROUNDS = 3
_PRODUCT_GROWTHS = np.geomspace(1, 256, 33)[:, None]
_AUTO_BITS = 4, 6  # typical of the weights and activations that `policy: auto` ends with


class Bits(NamedTuple):
    """The widths that gains are chosen for."""

    weights: Mapping[str, int]
    activations: int

    @classmethod
    def of(cls, graph: Graph, settings: Settings) -> "Bits":
        weights, activations = _AUTO_BITS if settings.quantization.policy == "auto" else (8, 8)
        names = (node.name for node in graph.nodes if isinstance(node, Conv))
        return cls(
            {name: min(settings.weight_bits(name), weights) for name in names},
            min(settings.quantization.activation_bits, activations),
        )


def wanted_gains(
    graph: Graph, statistics: Mapping[str, Statistics], bits: Bits, gatings: list[Gating]
) -> dict[str, Reals]:
    """None is below 1, which would move a channel's clip."""
    makers, inner = {node.name: node for node in graph.nodes}, inner_tensors(graph)
    gains, steps = {}, {}
    for tied in find_tied_sets(graph):
        if any(map(ramps.is_ramp, graph.readers[tied[0]])):  # one table serves all channels
            gains[tied[0]] = np.ones(graph.shapes[tied[0]].channels)
            continue
        members = {tensor: makers.get(tensor) for tensor in tied}
        found, step = _own_gains(members, statistics, bits.activations, may_clip=inner.isdisjoint(tied))
        for tensor, maker in members.items():
            gains[tensor], steps[tensor] = _allowed(found[tensor], step, tensor, maker, statistics), step
    for tensor, readers in graph.readers.items():
        mixers = [node for node in readers if isinstance(node, Conv) and node.weights.shape[3] > 1]
        maker = makers.get(tensor)
        if tensor in inner:
            gains[tensor] = np.sqrt(gains[tensor]) if mixers else gains[tensor]
        elif isinstance(maker, AveragePool) and len(graph.readers[maker.inputs[0]]) > 1:
            # A mean stays within its input's range, and the input's other readers matter more.
            gains[tensor] = np.clip(_within(statistics[tensor], maker.clip), 1, _GAINS[-1])
        elif mixers:
            gains[tensor] = _balanced(gains[tensor], steps[tensor], statistics[tensor], mixers, bits)
    for gating in gatings:
        gains |= _shared(graph, gating, gains, steps, statistics)
    return gains


def _own_gains(
    makers: Mapping[str, Node | None], statistics: Mapping[str, Statistics], bits: int, *, may_clip: bool
) -> tuple[dict[str, Reals], float]:
    """For tensors that share an encoding, by their own error alone. With the step that they will then get."""
    seen = {tensor: statistics[tensor] for tensor in makers}
    low, high = min(each.low for each in seen.values()), max(each.high for each in seen.values())
    if has_ramp := any(map(ramps.is_ramp, makers.values())):
        # A bump is as deep in a quiet channel as in a loud one.
        first, last = _RAMP_CODES if may_clip else _INNER_RAMP_CODES
        unit = ramps.power_of_two_above((high - low) / last) * (_RAMP_RESERVE if may_clip else 1)
        low, high = first * unit, last * unit
    step, gains = (high - low) / (2**bits - 1), {}
    for tensor, maker in makers.items():
        stride = _GAINS_PER_OCTAVE if ramps.is_ramp(maker) else 1
        if may_clip:
            errors = _errors(seen[tensor], (low, high), bits)
            gains[tensor] = _GAINS[::stride][errors[:, ::stride].argmin(axis=1)]
        else:  # rounding a ramp's gains down to powers of two leaves about the least headroom by itself
            gains[tensor] = _within(seen[tensor], (low, high)) * (_HEADROOM if stride > 1 else 1)
    least = min(each.min() for each in gains.values()) if may_clip else 1.0
    least = ramps.power_of_two_above(least) if has_ramp else least
    return {tensor: each / least for tensor, each in gains.items()}, step / least


def _errors(seen: Statistics, ends: Bounds, bits: int) -> Reals:
    """For each channel and each of _GAINS, the error from rounding and clipping."""
    values, pixels = seen.expected()
    channels, step = values.shape[1], (ends[1] - ends[0]) / (2**bits - 1)
    rounded = pixels.astype(np.float32) @ (values != 0) + 1  # zero has a code of its own
    met = np.where(values < 0, np.float32(min(ends[0], -1e-15)), np.float32(max(ends[1], 1e-15)))
    shares = np.clip(values / met, float(_LEVELS[0]), float(_LEVELS[-1])) / float(_LEVELS[0])
    bins = (np.log2(shares) * _LEVELS_PER_OCTAVE + 0.5).astype(np.intp) + len(_LEVELS) * np.arange(channels)
    energies = np.square(met, dtype=np.float64) * pixels[:, None]
    histograms = np.bincount(bins.ravel(), energies.ravel(), channels * len(_LEVELS)).reshape(channels, -1)
    clipping = clipping_weight(bits) * histograms @ _CLIPPED
    return np.asarray(np.outer(rounded, np.square(step / _GAINS) / 12) + clipping)


def _within(seen: Statistics, ends: Bounds) -> Reals:
    """The gains that clip nothing. Where the halves of the samples disagree on the peaks, so will inputs to come."""
    lower, higher = np.sort(seen.half_peaks, axis=0) + 1e-30
    headroom = max(_HEADROOM, np.sort(higher / lower)[round(_DOUBT_QUANTILE * (len(lower) - 1))])
    used = np.maximum(seen.channel_lows / min(ends[0], -1e-30), seen.channel_highs / max(ends[1], 1e-30))
    return np.asarray(1 / (headroom * used + 1e-30))


def _allowed(
    gains: Reals, step: float, tensor: str, maker: Node | None, statistics: Mapping[str, Statistics]
) -> Reals:
    seen, clip = statistics[tensor], maker.clip if isinstance(maker, Clipped) else UNBOUNDED
    gains = np.minimum(gains, _within(seen, clip))
    if isinstance(maker, Pointwise) and maker.gains is not None:
        finest = ramps.finest_step(ramps.input_encoding(statistics[maker.inputs[0]]))
        gains = np.minimum(gains, ramps.power_of_two_above(step * 0.99) / (finest * maker.gains))
    # A channel that never moved says nothing of its range, and a clip beside zero cannot be scaled.
    known = (seen.channel_highs > seen.channel_lows) & (clip[0] <= 0 <= clip[1])
    return np.where(known, np.clip(gains, 1, _GAINS[-1]), 1.0)


def _by_tap(node: Conv) -> Tensor:
    """Group, output, tap, input."""
    return node.weights.reshape(node.groups, -1, node.window.taps, node.weights.shape[3])


def _importance(readers: list[Conv]) -> Reals:
    """How much of each channel's noise these layers pass on."""
    return np.asarray(
        np.sum([np.einsum("gotc,gotc->gc", *[_by_tap(node)] * 2).ravel() for node in readers], axis=0)
    )


def _balanced(most: Reals, step: float, seen: Statistics, mixers: list[Conv], bits: Bits) -> Reals:
    """Weights that share a step lose what a channel gains. These gains have the least sum of both noises."""
    peaks = [np.abs(_by_tap(node), dtype=np.float32).max(axis=2) for node in mixers]
    rounding = _importance(mixers) * step**2
    variances = seen.drawn.var(axis=0, dtype=np.float64) + np.square(step / most) / 12
    gains = np.sqrt(most)
    for _ in range(_BALANCING_ROUNDS):
        coarseness = np.zeros(len(most))  # the squared steps of all the weights that read each channel
        for node, each in zip(mixers, peaks, strict=True):
            largest = (each / gains.astype(np.float32).reshape(node.groups, 1, -1)).max(axis=2)
            squares = np.square(largest / code_range(bits.weights[node.name])[1], dtype=np.float64)
            coarseness += node.window.taps * squares.sum(axis=1).repeat(each.shape[2])
        gains = np.clip((rounding / (_UNCOMPENSATED * coarseness * variances + 1e-200)) ** 0.25, 1, most)
    return np.asarray(gains)


def _shared(
    graph: Graph,
    gating: Gating,
    gains: Mapping[str, Reals],
    steps: Mapping[str, float],
    statistics: Mapping[str, Statistics],
) -> dict[str, Reals]:
    """A product has the gains of both its branches. Either its range grows, or they give way: the gate first."""
    product, gated, gate, gate_has_gains = gating
    both = np.minimum(
        gains[gated] * (gains[gate] if gate_has_gains else 1), _PRODUCT_GROWTHS * gains[product]
    )
    options = {gate: np.maximum(both / gains[gated], 1), gated: np.minimum(both, gains[gated])}
    noises = np.square(_PRODUCT_GROWTHS * steps[product] / both)
    for branch, other in ((gate, gated), (gated, gate)):
        passed = np.square(statistics[other].drawn, dtype=np.float64).mean(axis=0)
        noises += np.square(steps[branch] / options[branch]) * passed
    readers = [node for node in graph.readers[product] if isinstance(node, Conv)]
    best = (noises @ _importance(readers)).argmin()
    return {branch: each[best] for branch, each in options.items()}
