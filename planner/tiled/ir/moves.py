"""A growing list of operations, and those that only move codes where no address can."""

import math
from dataclasses import replace
from statistics import mode

import numpy as np

from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.network.quantized import Integers
from convloom.planner.tiled.ir.epilogues import copy_epilogue
from convloom.planner.tiled.ir.program import Filter, Map, MapSource, Operation, Shuffle
from convloom.planner.tiled.ir.views import SlotView
from convloom.planner.tiled.isa import MAX_RUNS, Mode


def shuffle_slots(count: int, phases: int, channels: int) -> Integers:
    """Where a pixel shuffle wants its input: for each block of the output, a block for each phase."""
    phase, channel = np.divmod(np.arange(count), count // phases)
    return np.asarray((channel // channels * phases + phase) * channels + channel % channels)


def group_slots(groups: int, length: int, channels: int) -> Integers:
    """Each group of `length` channels starts a block."""
    return np.add.outer(np.arange(groups) * ceil_div(length, channels) * channels, np.arange(length)).ravel()


class ProgramBuilder:
    def __init__(self, channels: int, frame_map: Map, frame_bits: int, weight_bits: int) -> None:
        self.channels, self._frame_map = channels, frame_map
        # The widest layer's, so that ones and zeros ask nothing more of the array.
        self._weight_bits = weight_bits
        self.operations: list[Operation] = []
        self.bits = {frame_map: frame_bits}  # of each map's codes

    def add(self, operation: Operation, bits: int, slots: Integers) -> SlotView:
        self.operations.append(operation)
        self.bits[operation.output] = bits
        return SlotView.of(operation.output, slots)

    def copy(self, name: str, view: SlotView, bits: int) -> SlotView:
        return self.shuffle(name, view, bits, Shuffle())

    def gather(
        self,
        name: str,
        view: SlotView,
        bits: int,
        *,
        sources: Integers | None = None,
        slots: Integers | None = None,
        fill: int = 0,
        columns: int = 1,
    ) -> SlotView:
        """Moves channels between lanes, by a convolution with ones and zeros. `columns` pixels become one."""
        if view.repeats:  # only within a Concat; a filter has one weight for each slot
            distinct = {place: channel for channel, place in enumerate(dict.fromkeys(view.places))}
            view, sources = SlotView(tuple(distinct)), np.array([distinct[place] for place in view.places])
        height, width, count = view.shape
        sources = np.arange(columns * count) if sources is None else sources
        slots = np.arange(len(sources)) if slots is None else slots
        source, input_slots = view.source(self.channels)
        output = Map(name, height, width // columns, int(slots.max()) // self.channels + 1)
        ones = (sources[:, None] == np.arange(columns * count)).astype(np.int8).reshape(-1, 1, columns, count)
        copy = copy_epilogue(bits)
        bias = np.where(sources < 0, fill, 0)[None, None]
        operation = Operation(
            name=name,
            output=output,
            sources=(source,),
            epilogues=(replace(copy, bias=bias, multiplier=np.broadcast_to(copy.multiplier, bias.shape)),),
            window=Window(Sweep(outputs=height), Sweep(outputs=output.width, kernel=columns, stride=columns)),
            mode=Mode.DENSE,
            sum_bits=bits,
            filter=Filter(weights=ones, input_slots=input_slots, output_slots=slots, bits=self._weight_bits),
            bundle_outputs=output.blocks,
            bundle_inputs=source.blocks,
        )
        return self.add(operation, bits, slots)

    def arranged(self, name: str, view: SlotView, bits: int, slots: Integers) -> SlotView:
        """The view as one run with these slots."""
        source, own = view.source(self.channels)
        return (
            view
            if len(source.runs) == 1 and (own == slots).all()
            else self.gather(name, view, bits, slots=slots)
        )

    def concat(self, name: str, views: list[SlotView], bits: int) -> SlotView:
        joined = SlotView(())
        for view in views:
            if self._frame_map in view.maps:  # it comes by another way than maps do
                view = self.copy(name, view, bits)
            if len({*joined.maps, *view.maps}) > MAX_RUNS:
                joined, view = (
                    self.gather(name, part, bits) if len(part.maps) > 1 else part for part in (joined, view)
                )
            joined = SlotView(joined.places + view.places)
        return self.gather(name, joined, bits) if joined.repeats else joined

    def shuffle(self, name: str, view: SlotView, bits: int, shuffle: Shuffle) -> SlotView:
        height, width, count = view.shape
        source, slots = view.source(self.channels)
        if not shuffle.repeats:
            wanted = shuffle_slots(count, shuffle.blocks, self.channels)
            source, _ = self.arranged(name, view, bits, wanted).source(self.channels)
            slots = np.arange(count // shuffle.blocks)
        output = Map(
            name, height * shuffle.rows, width * shuffle.columns, ceil_div(source.blocks, shuffle.blocks)
        )
        columns = Sweep(outputs=output.width)
        if shuffle.repeats and width == 1 < shuffle.columns:  # every pixel lane can read that one column
            columns, shuffle = replace(columns, stride=0), shuffle._replace(columns=1)
        operation = Operation(
            name=name,
            output=output,
            sources=(source,),
            epilogues=(copy_epilogue(bits),),
            window=Window(Sweep(outputs=output.height), columns),
            mode=Mode.SUM_OF_TAPS,
            sum_bits=bits,
            shuffle=shuffle,
        )
        return self.add(operation, bits, slots)

    def pick(self, name: str, view: SlotView, bits: int, picks: tuple[Integers, Integers]) -> SlotView:
        """A copy of any rows and columns. It has their commonest stride, and a new zone wherever they break it."""
        source, slots = view.source(self.channels)
        strides = [max(mode(np.diff(each).tolist() or [1]), 1) for each in picks]
        rows, columns = (
            (0, *(np.flatnonzero(np.diff(each) != stride) + 1).tolist())
            for each, stride in zip(picks, strides, strict=True)
        )
        operation = Operation(
            name=name,
            output=Map(name, len(picks[0]), len(picks[1]), source.blocks),
            sources=(source,),
            epilogues=(copy_epilogue(bits),),
            window=Window(
                *(Sweep(outputs=len(each), stride=n) for each, n in zip(picks, strides, strict=True))
            ),
            mode=Mode.SUM_OF_TAPS,
            sum_bits=bits,
            picks=picks,
            zone_rows=rows,
            zone_columns=columns,
        )
        return self.add(operation, bits, slots)

    def grouped(self, name: str, view: SlotView, bits: int, groups: int) -> MapSource:
        """The view as one run of a map, with each group of its channels from the start of a block."""
        if self._frame_map in view.maps:
            view = self.copy(name, view, bits)
        slots = group_slots(groups, view.shape.channels // groups, self.channels)
        return self.arranged(name, view, bits, slots).source(self.channels)[0]

    def reshaped(self, name: str, view: SlotView, bits: int, shape: Shape) -> SlotView:
        """Pixels are cut into the pieces that both shapes share, laid out in new rows, and joined again."""
        piece = math.gcd(view.shape.channels, shape.channels)
        if piece < view.shape.channels:
            view = self.shuffle(name, view, bits, Shuffle(1, view.shape.channels // piece, repeats=False))
        columns = shape.channels // piece
        if view.shape.height != shape.height:
            if self._frame_map in view.maps:
                view = self.copy(name, view, bits)
            aliases = {
                map: Map(map.name, shape.height, shape.width * columns, map.blocks, map.storage)
                for map in view.maps
            }
            view = SlotView(tuple((aliases[map], slot) for map, slot in view.places))
        return self.gather(name, view, bits, columns=columns) if columns > 1 else view
