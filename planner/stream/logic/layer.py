"""The option of building one convolution as logic, which gives a whole pixel in every cycle."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from convloom.network.quantized import QuantizedConv
from convloom.planner.stream.logic.layout import lay_out_pixel
from convloom.planner.stream.logic.netlist import Netlist
from convloom.planner.stream.search.layers import ListedLayer
from convloom.planner.stream.search.move_options import joined
from convloom.planner.stream.search.options import Demand, Option
from convloom.planner.stream.search.window_generators import WindowSpec, sliding_generators
from convloom.planner.stream.stages.logic import RunLogic
from convloom.planner.stream.stages.stage import Beat

_MAX_WEIGHTS = 4096  # that are not zero. It bounds the search's time
_MAX_PIXEL_CYCLES = 8  # with more time for each pixel, folded multipliers are smaller


class LogicLayer(ListedLayer):
    def __init__(self, node: QuantizedConv) -> None:
        super().__init__(node.name, node.inputs, node.name)
        self._node = node

    @staticmethod
    def suits(node: QuantizedConv) -> bool:
        """Its tables must be the same at every pixel. A binary layer has its own kind of product."""
        is_even = not node.requantizer.varies_by_pixel
        return is_even and node.weight_bits > 1 and int(np.count_nonzero(node.weights)) <= _MAX_WEIGHTS

    @cached_property
    def _netlist(self) -> Netlist:
        return lay_out_pixel(self._node)

    def _list(self, demand: Demand) -> Iterator[Option]:
        node, source, target = self._node, demand.links[self.inputs[0]], demand.links[self.name]
        if not node.shape.pixels <= demand.cycles <= _MAX_PIXEL_CYCLES * node.shape.pixels:
            return
        spec = WindowSpec(node.window, 1, source.shape.channels, node.fill_codes)
        for stages, beat in sliding_generators(source, spec, demand.cycles):
            taps, codes = Beat(source.bits, beat.values), Beat(target.bits, target.shape.channels)
            stage = RunLogic(netlist=self._netlist, source=taps, result=codes, beats=node.shape.pixels)
            yield from joined((*stages, stage), codes.lanes, target)
