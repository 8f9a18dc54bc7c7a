"""The stage that runs a whole network, layer after layer, on a few multipliers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convloom.network.geometry import Tensor, ceil_div
from convloom.network.quantized import MULTIPLIER_BITS, REQUANTIZER_INPUT_BITS, signed_bits
from convloom.planner.stream.sequencer.nests import Nest, Nests
from convloom.planner.stream.series import Series
from convloom.planner.stream.stages.stage import Beat, Events, KernelType, Stage
from convloom.planner.target.families import Family
from convloom.planner.target.logic import clamp, control, delay_line, multiplexer, shifter
from convloom.planner.target.memories import Memory
from convloom.planner.target.multipliers import SCALED_BITS, fabric_products, scaling
from convloom.planner.target.roms import RomContents, packed_rom, rom
from convloom.planner.target.terms import (
    ACCUMULATOR_BIT,
    ADDER_BIT,
    COMPARATOR_BIT,
    DSP,
    GATE_BIT,
    LOOP,
    REGISTER_BIT,
    RUNTIME_COUNTER_BIT,
    Tally,
)

_MAX_PAGES, _MIN_PAGE_BITS = 12, 11  # a smaller page would not fill a block with bytes
_MAX_LUT_ROWS = (
    256  # Yosys merges a deeper ROM in LUTs with the logic behind it, and takes four times its price
)
_NEST_CYCLES = 18  # in which its two pipelines start and drain, as the audit counts them


def _fields(nest: Nest, lanes: int) -> dict[str, int]:
    """Its row of the table, apart from where its weights and tables start. The kernel says what each means."""
    rows, columns = nest.window
    _, width, channels = nest.input_shape
    tap = columns.dilation * channels if nest.branch_distance is None else nest.branch_distance
    loops = {  # innermost first: its count, and the addresses from one step to the next
        "channel": (nest.channels, 1),
        "kernel_column": (columns.kernel, tap),
        "kernel_row": (rows.kernel, rows.dilation * width * channels),
        "block": (nest.outputs // nest.block_lanes(lanes), 0),
        "group": (nest.groups, nest.channels),
        "column": (columns.outputs, columns.stride * channels),
        "row": (rows.outputs, rows.stride * width * channels),
    }
    fields: dict[str, int] = {}
    within = 0
    for name, (count, stride) in loops.items():
        fields |= {f"last_{name}": count - 1, f"{name}_jump": stride - within}
        within += (count - 1) * stride
    del fields["channel_jump"]
    rounding, out_channels = nest.requantizer.rounding, nest.output_shape.channels
    return fields | {
        "steps": nest.steps(lanes),
        "block_lanes": nest.block_lanes(lanes),
        "first_address": nest.source - (rows.pad * width + columns.pad) * channels,
        "out_address": nest.target,
        "out_column_jump": out_channels,
        "out_row_jump": (nest.output_shape.width - columns.outputs + 1) * out_channels,
        "first_x": -columns.pad,
        "first_y": -rows.pad,
        "width": width,
        "height": nest.input_shape.height,
        "column_stride": columns.stride,
        "row_stride": rows.stride,
        "column_dilation": columns.dilation,
        "row_dilation": rows.dilation,
        "fill": nest.fill[0] * (len(nest.fill) == 1),
        "fills_vary": len(nest.fill) > 1,
        "has_weights": nest.weights is not None,
        "first_factor": nest.factors[0],
        "other_factor": nest.factors[1],
        "takes_maximum": nest.takes_maximum,
        "drop": nest.requantizer.drop_bits,
        "low": rounding.low,
        "high": rounding.high,
        "tie_mask": ((1 << rounding.tie_bits) - 1),
        "tie_parity": rounding.tie_parity,
    }


def _pages(words: int) -> tuple[int, int]:
    """How many a memory of this depth has, and the bits of an address within one."""
    bits = max(_MIN_PAGE_BITS, (ceil_div(words, _MAX_PAGES) - 1).bit_length())
    return ceil_div(words, 1 << bits), bits


def _in_pages(rows: Tensor) -> Tensor:
    """Side by side in the rows of one table."""
    pages, bits = _pages(len(rows))
    padded = np.pad(rows, ((0, -len(rows) % (1 << bits) * (pages > 1)), (0, 0)))
    return np.hstack(np.split(padded, pages))


def _bits(values: Tensor) -> int:
    return signed_bits(values.min(), values.max())


@dataclass(frozen=True, kw_only=True, eq=False)
class RunNests(Stage):
    kernel = "run_nests"
    header = "sequencer.hpp"
    role = "sequencer"
    pipeline_depth = 2 * _NEST_CYCLES
    counted_depth = 1  # the last nest's drain is among its cycles
    program: Nests
    in_bits: int
    out_bits: int
    lanes: int
    in_luts: bool

    @property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat(self.in_bits, 1),)

    @property
    def outputs(self) -> tuple[Beat, ...]:
        return (Beat(self.out_bits, 1),)

    @cached_property
    def cycles(self) -> int:
        return sum(len(self._rows) + nest.steps(self.lanes) + _NEST_CYCLES for nest in self.program.nests)

    @property
    def drains(self) -> int:
        return len(self.program.nests)

    @property
    def fabric_multipliers(self) -> int:
        return (self.lanes + 1) * self.in_luts

    @cached_property
    def _weights(self) -> tuple[Tensor, list[int]]:
        """The ROM's rows, and each nest's first. The zones of a layer share theirs."""
        blocks, firsts = [np.zeros((1, self.lanes), np.int8)], {id(None): 0}
        for nest in self.program.nests:
            if nest.weights is not None and id(nest.weights) not in firsts:
                firsts[id(nest.weights)] = sum(map(len, blocks))
                used = nest.block_lanes(self.lanes)
                rows = nest.weights.reshape(-1, used, nest.sum_steps).transpose(0, 2, 1).reshape(-1, used)
                blocks.append(np.pad(rows, ((0, 0), (0, self.lanes - used))))
        return np.concatenate(blocks), [firsts[id(nest.weights)] for nest in self.program.nests]

    @cached_property
    def _tables(self) -> list[Tensor]:
        """For each nest, channel x (bias, multiplier, that of negative sums, shift, offset)."""

        def of(nest: Nest) -> Tensor:
            rounding, channels = nest.requantizer.rounding, nest.groups * nest.outputs
            columns = [np.broadcast_to(table.ravel(), channels) for table in nest.requantizer.tables]
            return np.asarray(
                np.stack(columns, axis=1) + np.array([0, 0, 0, rounding.shift, rounding.offset])
            )

        return list(map(of, self.program.nests))

    @cached_property
    def _tie_bits(self) -> int:
        return max(nest.requantizer.rounding.tie_bits for nest in self.program.nests)

    @cached_property
    def _rows(self) -> dict[str, Tensor]:
        """The table of nests, by field."""
        rows = [_fields(nest, self.lanes) for nest in self.program.nests]
        fields = {name: np.array([row[name] for row in rows], np.int64) for name in rows[0]}
        ties = np.array([nest.requantizer.rounding.tie_bits for nest in self.program.nests])
        return fields | {
            "tie_mask": fields["tie_mask"] << self._tie_bits - ties,
            "weight_row": np.array(self._weights[1]),
            "table_row": np.cumsum([0, *map(len, self._tables[:-1])]),
        }

    @cached_property
    def _roms(self) -> dict[str, RomContents]:
        nests, tables = self.program.nests, np.concatenate(self._tables)
        is_sloped = bool((tables[:, 1] != tables[:, 2]).any())
        varies = any(np.ptp(table[:, 3:], axis=0).any() for table in self._tables)
        roundings = tables if varies else np.stack([table[0] for table in self._tables])
        weights, fields = self._weights[0], np.stack(list(self._rows.values()), axis=1).reshape(-1, 1)
        roms = {
            "nests": RomContents(fields, _bits(fields)),
            "weights": RomContents(_in_pages(weights), max(_bits(weights), 2), packed=_bits(weights) < 8),
            "biases": RomContents(tables[:, :1], self._biased_bits),
            "multipliers": RomContents(
                tables[:, 1 : 2 + is_sloped], MULTIPLIER_BITS + 1, unsigned=not is_sloped
            ),
            "shifts": RomContents(roundings[:, 3:4] - roundings[:, 3].min()),
            "offsets": RomContents(roundings[:, 4:], SCALED_BITS),
        }
        fills = [nest.fill for nest in nests if len(nest.fill) > 1]
        return roms | ({"fills": RomContents(np.array([0, *fills[0]])[:, None])} if fills else {})

    @property
    def _sum_bits(self) -> int:
        return max(self.program.map_bits, *(nest.sum_bits for nest in self.program.nests))

    @property
    def _biased_bits(self) -> int:
        return max(self._sum_bits, *(nest.requantizer.biased_bits for nest in self.program.nests))

    @cached_property
    def _sizes(self) -> dict[str, int]:
        rows, roms, nests = self._rows, self._roms, self.program.nests

        def bits(*names: str) -> int:
            return max(1, *(int(rows[name].max()).bit_length() for name in names))

        # A coordinate before the map must wrap to beyond its end, and one beyond its end must not wrap.
        sides = (
            max(size + max(sweep.pad, 0), sweep.span - min(sweep.pad, 0))
            for nest in nests
            for sweep, size in zip(nest.window, nest.input_shape, strict=False)
        )
        weight_bits = roms["weights"].bits or 0
        return {
            "field_bits": _bits(roms["nests"].values),
            "bits": self.program.map_bits,
            "out_bits": self.out_bits,
            "code_bits": max(self.program.map_bits, self.out_bits),
            "weight_bits": weight_bits,
            "factor_bits": max(weight_bits, _bits(rows["first_factor"]), _bits(rows["other_factor"])),
            "sum_bits": self._sum_bits,
            "biased_bits": self._biased_bits,
            "kept_bits": min(self._biased_bits, REQUANTIZER_INPUT_BITS),
            "drop_bits": int(rows["drop"].max()).bit_length(),
            "min_shift": int(min(table[:, 3].min() for table in self._tables)),
            "shift_bits": int(roms["shifts"].values.max()).bit_length(),
            "tie_bits": self._tie_bits,
            "address_bits": max(self.program.map_depth - 1, 1).bit_length(),
            "side_bits": max(sides).bit_length(),
            "channel_bits": bits("last_channel"),
            "kernel_bits": bits("last_kernel_column", "last_kernel_row"),
            "block_bits": bits("last_block", "last_group"),
            "step_bits": bits("steps"),
            "weight_row_bits": len(self._weights[0]).bit_length(),
            **dict(zip(("weight_pages", "weight_page_bits"), _pages(len(self._weights[0])), strict=True)),
            **dict(zip(("map_pages", "map_page_bits"), _pages(self.program.map_depth), strict=True)),
            "map_page_words": min(self.program.map_depth, 1 << _pages(self.program.map_depth)[1]),
            "table_row_bits": len(roms["biases"].values).bit_length(),
        }

    def tally(self, family: Family) -> Tally:
        size = self._sizes
        bits, sum_bits, address_bits = size["bits"], size["sum_bits"], size["address_bits"]
        counted = size["channel_bits"] + 2 * (size["kernel_bits"] + size["block_bits"]) + size["step_bits"]
        counted += 6 * size["side_bits"] + 3 * address_bits + size["weight_row_bits"] + size["table_row_bits"]
        loops = (
            control(self.drains, len(self._rows), self.drains * len(self._rows))
            + LOOP * 2
            + RUNTIME_COUNTER_BIT * counted
        )
        loops += multiplexer(family, 7, address_bits) + COMPARATOR_BIT * (2 * size["side_bits"])
        loops += REGISTER_BIT * (len(self._rows) * size["field_bits"]) + delay_line(
            family, address_bits + size["table_row_bits"] + 8, 8
        )
        products = DSP * self.lanes
        if self.in_luts:
            products = fabric_products(1, size["factor_bits"] + (self.lanes - 1) * size["weight_bits"], bits)
        lanes = products + (ACCUMULATOR_BIT * sum_bits + multiplexer(family, 3, sum_bits)) * self.lanes
        lanes += multiplexer(family, size["map_pages"] + 2, bits) + GATE_BIT * size["factor_bits"]
        lanes += multiplexer(family, size["weight_pages"], self.lanes * size["weight_bits"])
        whole_bits = SCALED_BITS - size["min_shift"]
        requantizer = (
            ADDER_BIT * size["biased_bits"]
            + shifter(family, size["kept_bits"], (1 << size["drop_bits"]) - 1)
            + scaling(family, size["kept_bits"], in_luts=self.in_luts)
            + shifter(family, whole_bits + size["tie_bits"], (1 << size["shift_bits"]) - 1)
            + clamp(whole_bits, size["code_bits"], size["tie_bits"])
            + multiplexer(family, 3, size["code_bits"])
        )
        return loops + lanes + requantizer

    @cached_property
    def memories(self) -> dict[str, Memory]:
        memories, size = {}, self._sizes
        for name, table in self._roms.items():
            rows, lanes = table.values.shape
            bits = MULTIPLIER_BITS if table.unsigned else _bits(table.values)
            memory = (
                packed_rom(rows, lanes, size["weight_bits"]) if name == "weights" else rom(rows, lanes, bits)
            )
            memories[name] = memory._replace(needs_block=rows > _MAX_LUT_ROWS)
        return memories | {"maps": Memory("ram", size["map_page_words"], size["bits"], size["map_pages"])}

    def rom_contents(self) -> dict[str, RomContents]:
        return self._roms

    def types(self) -> dict[str, KernelType]:
        return {"fills": KernelType("AllZero")}

    def constants(self) -> dict[str, int]:
        nests, roms = self.program.nests, self._roms
        return {
            "nests": len(nests),
            "lanes": self.lanes,
            "in_luts": int(self.in_luts),
            "max_pools": int(any(nest.takes_maximum for nest in nests)),
            "sloped": roms["multipliers"].values.shape[1] - 1,
            "own_roundings": int(len(roms["shifts"].values) > len(nests)),
            **self._sizes,
            "fields": len(self._rows),
            **{name: place for place, name in enumerate(self._rows)},
        }

    def events(self) -> Events:
        first, last = self.program.nests[0], self.program.nests[-1]
        start = self.cycles - last.steps(self.lanes) + last.sum_steps - 1
        writes = start + np.arange(last.block_lanes(self.lanes))
        return Events(
            (Series.counting(first.steps(self.lanes)),),
            (Series.repeating(writes, last.sum_steps, last.blocks(self.lanes)),),
        )
