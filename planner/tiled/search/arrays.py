"""The arrays and the ways into them that are worth sizing memories for."""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from convloom.network.quantized_model import QuantizedModel
from convloom.planner.target.boards import Board
from convloom.planner.target.memories import MAX_WORD_BITS
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.costs import dsp_count
from convloom.planner.tiled.hardware.datapath import Datapath
from convloom.planner.tiled.ir.lowering import lower
from convloom.planner.tiled.ir.program import NIBBLE_BITS
from convloom.planner.tiled.schedule.occupancy import Pins
from convloom.planner.tiled.search.score import Scores

CHANNELS = 4, 8, 16, 32
MAX_PIXELS = 16
MIN_GAIN = 0.001  # a larger engine must be faster by this share
_PARTS = 1, 2, 4, 8
_TURNS = 1, 2, 4
_LOAD_PIXELS = 1, 2, 4


class ArrayOption(NamedTuple):
    datapath: Datapath
    array: Array
    scores: Scores
    unhindered: float  # cycles: see Scores.unhindered


class _Lowered(NamedTuple):
    """One program, with its frame in loads of each width."""

    datapaths: list[Datapath]
    scores: Scores


class ArrayFamily:
    """All options with one size of block. The model is lowered only when they are asked for."""

    def __init__(
        self, model: QuantizedModel, board: Board, channels: int, pins: Pins, bytes_per_cycle: float
    ) -> None:
        self._model, self._board, self.channels = model, board, channels
        self._pins, self._bytes_per_cycle = pins, bytes_per_cycle
        self._options: dict[int, list[ArrayOption]] = {}

    @cached_property
    def _lowered(self) -> list[_Lowered]:
        """With a kernel row in each pixel of the frame, and with the whole kernel."""
        found = []
        for stacks_rows in False, True:
            program = lower(
                self._model, self.channels, self._board.bus_bits, self._pins, stacks_rows=stacks_rows
            )
            datapath = Datapath(program, self._board)
            if not (
                datapath.map_bus_bits <= self._board.bus_bits
                and Array.of(program, pixels=1, parts=1).entry_bytes <= self.channels**2
                and Scores.suits(program, self._pins)
            ):
                break
            frames = (replace(program.frame, load_pixels=count) for count in _LOAD_PIXELS[1:])
            wider = [datapath.with_frame(frame) for frame in frames if frame.is_buildable]
            found.append(_Lowered([datapath, *wider], Scores(datapath, self._pins, self._bytes_per_cycle)))
            if not program.may_stack_rows:
                break
        return found

    @property
    def datapaths(self) -> list[Datapath]:
        return [datapath for lowered in self._lowered for datapath in lowered.datapaths]

    def options(self, dsp: int) -> list[ArrayOption]:
        """Within the DSPs. One is left out if a simpler one with as many pixels is nearly as fast."""
        if dsp not in self._options:
            kept: dict[tuple[int, ...], ArrayOption] = {}
            for key, option in sorted(self._every(dsp), key=lambda item: item[0]):
                simpler = (
                    other.unhindered
                    for other_key, other in kept.items()
                    if other_key[0] == key[0] and all(map(operator.le, other_key, key))
                )
                if min(simpler, default=math.inf) > (1 + MIN_GAIN) * option.unhindered:
                    kept[key] = option
            self._options[dsp] = list(kept.values())
        return self._options[dsp]

    def _every(self, dsp: int) -> Iterator[tuple[tuple[int, ...], ArrayOption]]:
        """By pixels, and then by axes on which a lower number is a simpler choice."""
        for stacks, (datapaths, scores) in enumerate(self._lowered):
            frames = [datapath.program.frame for datapath in datapaths]
            for array in _arrays(datapaths[0], dsp):
                cycles = scores.unhindered(
                    array, [frame for frame in frames if frame.load_pixels <= array.pixels]
                )
                for loads, (datapath, unhindered) in enumerate(zip(datapaths, cycles, strict=False)):
                    key = array.pixels, stacks, loads, -_PARTS.index(array.parts), -_TURNS.index(array.turns)
                    yield key, ArrayOption(datapath, array, scores, unhindered)


def _arrays(datapath: Datapath, dsp: int) -> Iterator[Array]:
    program = datapath.program
    # Only narrow products are worth their LUTs, and only where DSPs are short.
    may_use_luts = datapath.weight_bits <= NIBBLE_BITS
    for pixels in range(1, min(max(op.output.width for op in program.operations), MAX_PIXELS) + 1):
        if pixels * program.channels**2 > 2 * dsp and not may_use_luts:
            return
        plain = Array.of(program, pixels=pixels, parts=1)
        for parts, turns in itertools.product(_PARTS, _TURNS if datapath.shortcuts else (1,)):
            array = replace(plain, parts=parts, turns=turns)
            while may_use_luts and dsp_count(datapath, array) > dsp and array.fabric_pixels < pixels:
                array = replace(array, fabric_pixels=array.fabric_pixels + 1)
            words = (
                array.requantizers * datapath.buffer_bits(True),
                pixels * array.channels * datapath.out_bits,
            )
            if (
                parts * turns <= array.channels
                and max(words) <= MAX_WORD_BITS
                and dsp_count(datapath, array) <= dsp
            ):
                yield array
