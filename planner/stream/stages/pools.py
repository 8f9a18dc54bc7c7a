"""The two pooling stages: over any window's beats, and over tiles with no line buffer."""

from dataclasses import dataclass

import numpy as np

from convloom.network.geometry import Shape, Window, ceil_div
from convloom.planner.stream.series import Series, repeated
from convloom.planner.stream.stages.stage import NO_RAM, Beat, Events, Stage
from convloom.planner.stream.stages.window import WindowBeat
from convloom.planner.target.families import Family
from convloom.planner.target.logic import control, multiplexer
from convloom.planner.target.memories import Memory
from convloom.planner.target.terms import COMPARATOR_BIT, GATE_BIT, REGISTER_BIT, TREE_BIT, Tally


def combiner(family: Family, bits: int, *, maximum: bool) -> Tally:
    """The greater of two values, or their sum."""
    return COMPARATOR_BIT * bits + multiplexer(family, 2, bits) if maximum else TREE_BIT * bits


@dataclass(frozen=True, kw_only=True, eq=False)
class Pool(Stage):
    header = "pool.hpp"
    role = "pool"
    shape: Shape  # of the input
    maximum: bool  # or a sum
    bits: int
    out_bits: int

    def constants(self) -> dict[str, int]:
        return {"maximum": int(self.maximum), "out_bits": self.out_bits}


@dataclass(frozen=True, kw_only=True, eq=False)
class PoolWindows(Pool):
    kernel = "pool_windows"
    beat: WindowBeat

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.beat.values),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.out_bits, self.beat.pixels * self.beat.lanes),)

    @property
    def cycles(self) -> int:
        return self.beat.positions * ceil_div(self.shape.channels, self.beat.lanes)

    @property
    def pipeline_depth(self) -> int:
        return 4 + self.beat.window.taps.bit_length()

    def tally(self, family: Family) -> Tally:
        combiners = self.outputs[0].lanes * (self.beat.window.taps - 1)
        return control(self.cycles) + combiner(family, self.out_bits, maximum=self.maximum) * combiners

    def constants(self) -> dict[str, int]:
        return super().constants() | self.beat.constants() | {"lanes": self.beat.lanes}


def is_tiled(window: Window, shape: Shape) -> bool:
    """Whether the windows lie side by side from the corner, with no padding."""
    return not window.is_padded(shape) and all(
        sweep.pad == 0
        and sweep.extent == sweep.kernel
        and (sweep.stride == sweep.kernel or sweep.outputs == 1)
        for sweep in window
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class PoolTiles(Pool):
    kernel = "pool_tiles"
    pipeline_depth = 7
    window: Window
    lanes: int

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.bits, self.lanes),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.out_bits, self.lanes),)

    @property
    def _folds(self) -> int:
        return ceil_div(self.shape.channels, self.lanes)

    @property
    def cycles(self) -> int:
        return self.shape.pixels * self._folds

    def tally(self, family: Family) -> Tally:
        rows, columns = self.window
        counting = control(
            self._folds, self._folds * columns.outputs, rows.kernel, columns.kernel, *self.shape[:2]
        )
        axis = (
            combiner(family, self.out_bits, maximum=self.maximum) + (GATE_BIT + REGISTER_BIT) * self.out_bits
        )
        return counting + axis * (self.lanes * ((rows.kernel > 1) + (columns.kernel > 1)))

    @property
    def memories(self) -> dict[str, Memory]:
        bits = self.outputs[0].word_bits
        down = Memory("ram", self.window.columns.outputs * self._folds, bits)
        return {
            "across": Memory("ram", self._folds, bits),
            "down": down if self.window.rows.kernel > 1 else NO_RAM,
        }

    def constants(self) -> dict[str, int]:
        return super().constants() | {
            "height": self.shape.height,
            "width": self.shape.width,
            "lanes": self.lanes,
            "folds": self._folds,
            "tile_rows": self.window.rows.kernel,
            "tile_columns": self.window.columns.kernel,
            "out_height": self.window.rows.outputs,
            "out_width": self.window.columns.outputs,
        }

    def events(self) -> Events:
        rows, columns = self.window
        row_steps = self.cycles // self.shape.height
        beats = row_steps // self.shape.width
        first = (rows.kernel - 1) * row_steps + (columns.kernel - 1) * beats
        closing = repeated(first + np.arange(beats), columns.kernel * beats, columns.outputs)
        return Events(
            (Series.counting(self.cycles),),
            (Series.repeating(closing, rows.kernel * row_steps, rows.outputs),),
        )
