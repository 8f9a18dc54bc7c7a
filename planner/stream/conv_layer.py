"""The options of a convolution: every choice of window, input, output and pixel lanes."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from convloom.errors import ProjectError
from convloom.network.geometry import Shape, Window, ceil_div
from convloom.network.quantized import QuantizedConv
from convloom.planner.lanes import Lanes, divisors, lane_counts
from convloom.planner.memories import WIDEST_WORD_BITS, placements
from convloom.planner.packing import output_packing, pixel_packing
from convloom.planner.resources import Resources
from convloom.planner.stream.convolve import Convolve, Folding
from convloom.planner.stream.ends import Front, Sums, WindowNeed, requantizing_backs, window_fronts
from convloom.planner.stream.options import Chain, Demand, Flow, Layer, Option, shallow_fifo_cost
from convloom.planner.stream.stage import Beat, control_luts
from convloom.settings import LanePins

_MOST_PIXEL_LANES = 64


class ConvLayer(Layer):
    def __init__(self, node: QuantizedConv, pins: LanePins, operand_bits: int) -> None:
        super().__init__(node.name, node.inputs, node.name)
        self.node = node
        self._operand_bits = operand_bits
        # Without a window, rows mean nothing: pixel lanes may run on from one into the next.
        self._one_row = node.window == Window.pointwise(node.input_shape)
        self._window = Window.pointwise(self._viewed(node.shape)) if self._one_row else node.window
        self._fill = tuple(map(int, node.fill if len(set(node.fill)) > 1 else node.fill[:1]))
        self._folding = functools.cache(lambda lanes: Folding(node, lanes, operand_bits))
        self._option = functools.cache(self._build)
        self._bounds = functools.cache(self._lower_bounds)
        self._tabulate(pins)

    def _viewed(self, shape: Shape) -> Shape:
        return Shape(1, shape.pixels, shape.channels) if self._one_row else shape

    def _choices(self, pins: LanePins) -> list[Iterable[int]]:
        outputs, _, _, inputs = self.node.weights.shape
        group_outputs, width = outputs // self.node.groups, self._window.columns.outputs
        limits = {
            "window": self.node.window.taps,
            "in": inputs,
            "out": outputs + outputs % 2,
            "pixels": width + width % 2,
        }
        pinned = pins.model_dump(by_alias=True)
        for key, limit in limits.items():
            if (pinned[key] or 0) > limit:
                raise ProjectError(
                    f"layers.{self.name}.lanes.{key} is {pinned[key]}, more than the layer can use",
                    remedy=f"set it to at most {limit}",
                )
        out_counts = lane_counts(outputs, paired=True)
        if self.node.groups > 1:
            whole_groups = range(1, self.node.groups + 1) if pins.out else lane_counts(self.node.groups)
            out_counts = tuple(
                sorted({*divisors(group_outputs), *(group_outputs * count for count in whole_groups)})
            )
            if pins.out and pins.out not in out_counts:
                raise ProjectError(
                    f"layers.{self.name}.lanes.out is {pins.out}, which would straddle the layer's groups",
                    remedy=f"use a divisor or a multiple of {group_outputs}, up to {outputs}",
                )
        pixel_counts = [count for count in lane_counts(width, paired=True) if count <= _MOST_PIXEL_LANES]
        free = lane_counts(self.node.window.taps), lane_counts(inputs), out_counts, pixel_counts
        return [[pinned[key]] if pinned[key] else counts for key, counts in zip(limits, free, strict=True)]

    def _tabulate(self, pins: LanePins) -> None:
        """Every choice of lanes, cheapest first, with its cycles and a lower bound on its DSPs."""
        node = self.node
        grid = np.stack(np.meshgrid(*map(list, self._choices(pins))), axis=-1).reshape(-1, 4)
        window, inputs, outputs, pixels = grid.T
        folds = (
            -(-node.window.taps // window)
            * -(-node.weights.shape[3] // inputs)
            * -(-len(node.weights) // outputs)
        )
        cycles = self._window.rows.outputs * -(-self._window.columns.outputs // pixels) * folds
        widths = self._operand_bits, node.weight_bits, node.input_bits
        depthwise = node.groups == len(node.weights)
        per_dsp = 2 if output_packing(*widths).chain or pixel_packing(*widths).chain else 1
        dots = outputs * -(-pixels // per_dsp) if depthwise else -(-outputs * pixels // per_dsp)
        dsp = window * inputs * dots
        narrow = (outputs * pixels * node.sum_bits <= WIDEST_WORD_BITS) & (
            node.window.taps * inputs * node.input_bits <= WIDEST_WORD_BITS
        )
        order = np.flatnonzero(narrow)[np.argsort(dsp[narrow], kind="stable")]
        self._grid, self._cycles, self._dsp = grid[order], cycles[order], dsp[order]

    def all_lanes(self) -> list[Lanes]:
        return [Lanes(*row) for row in self._grid.tolist()]

    def _requantizers(self, demand: Demand) -> int:
        return ceil_div(self.node.shape.size, demand.cycles)

    def least(self, demand: Demand) -> Resources | None:
        fast_enough = self._dsp[self._cycles <= demand.cycles]
        return Resources(dsp=int(fast_enough[0]) + self._requantizers(demand)) if len(fast_enough) else None

    def options(self, demand: Demand, room: Resources) -> list[Option]:
        requantizers = self._requantizers(demand)
        (rows,) = np.nonzero((self._cycles <= demand.cycles) & (self._dsp + requantizers <= room.dsp))
        options: list[Option] = []
        front = np.empty((0, 4), np.int64)
        least_bram = self.node.weights.size * 8 // 18432
        for row, dsp in zip(rows.tolist(), self._dsp[rows].tolist(), strict=True):
            # Past this point every option has more DSPs, and so more LUTs, than ones already found.
            if _beats(
                front,
                np.array(
                    [[dsp, least_bram, 0, 45 * dsp], [dsp, 0, 0, 45 * dsp + self.node.weights.size // 8]]
                ),
            ):
                break
            bounds = self._bounds(row) + np.array([requantizers, 0, 0, 0])
            bounds = bounds[(bounds <= room).all(axis=1)]
            if not _beats(front, bounds):
                found = self.with_lanes(Lanes(*self._grid[row].tolist()), demand)
                options += found
                front = np.array([*front, *(cost for option in found for cost in option.costs)]).reshape(
                    -1, 4
                )
        return options

    def _lower_bounds(self, row: int) -> np.ndarray:
        """What any option with these lanes takes at least, for each place of its weights."""
        folding = self._folding(Lanes(*self._grid[row].tolist()))
        operands = Beat(
            self.node.input_bits,
            self.node.window.taps * min(folding.slice_lanes, self.node.input_shape.channels),
        )
        fixed = folding.arithmetic.plus(shallow_fifo_cost(folding.sums)).plus(
            Resources(lut=2 * control_luts())
        )
        if not self._one_row:
            fixed = fixed.plus(shallow_fifo_cost(operands)).plus(Resources(lut=control_luts()))
        return np.array([fixed.plus(cost) for cost in placements(folding.weights).values()])

    def with_lanes(self, lanes: Lanes, demand: Demand) -> list[Option]:
        """The options with these lanes that keep the rate."""
        source, target = (self._flow(demand, tensor) for tensor in (self.inputs[0], self.name))
        need = WindowNeed(self._window, lanes.pixels, self._folding(lanes).slice_lanes, self._fill)
        sums = Sums(self.node.requantizer, self.node.sum_bits, lanes.pixels, lanes.outputs)
        ends = itertools.product(
            window_fronts(source, need, demand.cycles), requantizing_backs(sums, target, demand.cycles)
        )
        options = (self._option(lanes, front, back) for front, back in ends)
        return [option for option in options if option.cycles <= demand.cycles]

    def _flow(self, demand: Demand, tensor: str) -> Flow:
        flow = demand.flows[tensor]
        return flow._replace(shape=self._viewed(flow.shape))

    def _build(self, lanes: Lanes, front: Front, back: Chain) -> Option:
        return Option(
            (*front.stages, Convolve(folding=self._folding(lanes), beat=front.beat), *back), lanes=lanes
        )


def _beats(costs: np.ndarray, bounds: np.ndarray) -> bool:
    """Whether each of the bounds is matched in every resource by one of the costs."""
    return bool((costs[:, None] <= bounds).all(axis=2).any(axis=0).all())
