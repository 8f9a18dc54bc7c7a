"""The values of a pass's instruction fields. isa.py says what they mean."""

from dataclasses import replace
from functools import partial

from convloom.network.geometry import ceil_div
from convloom.network.quantized import Rounding
from convloom.planner.tiled import isa
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.schedule.records import Pass, Region, ResidentRegion, StagedWeights, Work


def pass_fields(
    hardware: Hardware, pass_: Pass
) -> tuple[isa.PassFields, list[isa.RunFields], isa.ExtraFields]:
    beats, runs = len(pass_.prefetched) * hardware.slice_beats, []
    own, extras = isa.WorkFields.unused(), isa.ExtraFields.unused()
    if work := pass_.work:
        runs = _runs(work)
        own, extras = _work(hardware, pass_, work, len(runs)), _extras(work, hardware.array.channels)
    elif staged := pass_.staged:
        runs = _as_runs(staged.source.addresses(staged.region.blocks))
        own = replace(
            own, addressing=_staging(hardware.array, staged), step=_step_rate(hardware.array, pass_)
        )
        extras = _staging_extras(staged)
    fields = isa.PassFields(
        iterations=pass_.iterations,
        work=own,
        load=isa.RateFields(count=pass_.loads, idle=pass_.iterations - pass_.writes - pass_.loads),
        weight=isa.RateFields(count=beats, idle=pass_.iterations - beats),
        ring_write_address=pass_.prefetched.start % hardware.ring.depth,
    )
    return fields, runs, extras


def max_count(nest: isa.Addressing, runs: list[isa.RunFields], extras: isa.ExtraFields) -> int:
    """No counter of the pass goes beyond this, nor any of the fields that the engine narrows."""
    blocks = max((run.run_last_block + 1 for run in runs), default=0)
    positions = ceil_div(nest.columns, max(nest.pixel_lanes, 1))
    row_steps = nest.row_step, nest.out.row_step, nest.shortcut.row_step
    return max(
        *map(abs, nest.values() + extras.values()),
        extras.reads_identity * (nest.columns + nest.pixel_lanes),
        nest.out_blocks * max(1, nest.block_advance, nest.out.block_step, nest.shortcut.block_step),
        blocks * max(1, nest.block_size),
        (nest.last_row + 1) * max(step.offset + 1 for step in row_steps),
        (nest.last_kernel_row + 1) * (nest.kernel_row_step.offset + 1),
        positions * (nest.position_step.offset + 1),
        (nest.last_kernel_column + 1) * (nest.kernel_step.offset + 1),
    )


def _runs(work: Work) -> list[isa.RunFields]:
    op = work.operation
    if op.transposes:
        return _as_runs([(0, len(work.inputs))])
    first = work.region.blocks.start // op.bundle_outputs * op.bundle_span
    if not op.shuffle.repeats:
        rows, columns, _ = op.shuffle
        first += work.region.rows.start % rows * columns + work.region.columns.start % columns
    return _as_runs(work.source.addresses(range(first + work.inputs.start, first + work.inputs.stop)))


def _as_runs(runs: list[tuple[int, int]]) -> list[isa.RunFields]:
    return [isa.RunFields(run_address=address, run_last_block=blocks - 1) for address, blocks in runs]


def _work(hardware: Hardware, pass_: Pass, work: Work, runs: int) -> isa.WorkFields:
    op, datapath = work.operation, hardware.datapath
    epilogue = op.epilogues[work.branch]
    zone = work.zone if epilogue.bias.size > 1 else (0, 0)
    is_partial = op.branches == 1 and work.tag != isa.Tag.ONLY_BRANCH
    shortcut_sum = isa.ShortcutSum.unused()
    if op.shortcut and work.shortcut:
        shortcut_sum = isa.ShortcutSum(
            own_factor=op.shortcut.own_factor,
            shortcut_factor=op.shortcut.factor,
            sum=_rounding(op.shortcut.rounding, datapath.shortcut_shifts, datapath.tie_bits),
        )
    return isa.WorkFields(
        fill=_planes(op.fill)[0] if work.source.planes > 1 else op.fill,
        addressing=_addressing(hardware, pass_, work, runs),
        tag=work.tag,
        combine=isa.Combine.PARTIAL_SUMS if is_partial else op.combine,
        buffer_address=work.buffer_address,
        bias=0 if op.filter else epilogue.bias[zone].item(),
        multiplier=0 if op.filter else epilogue.multiplier[zone].item(),
        drop=epilogue.drop_bits,
        code=_rounding(epilogue.rounding, datapath.shifts, datapath.tie_bits),
        shortcut_sum=shortcut_sum,
        lookup_slot=pass_.lookup_slot << 1 | (op.lookup is not None and work.makes_codes),
        ramp_high=op.ramp.rounding.high if op.ramp else 0,
        ramp_offset=op.ramp.rounding.offset if op.ramp else 0,
        lookup_entries=pass_.lookup_entries,
        step=_step_rate(hardware.array, pass_),
    )


def _step_rate(array: Array, pass_: Pass) -> isa.RateFields:
    op = pass_.work and pass_.work.operation
    tail = array.tail_cycles(op) if op else array.parts
    return isa.RateFields(count=pass_.busy - tail, idle=pass_.iterations - pass_.busy)


def _planes(code: int) -> tuple[int, int]:
    """The low byte and the high one. Both are signed."""
    half = 1 << isa.PLANE_BITS - 1
    high, low = divmod(code + half, 2 * half)
    return low - half, high


def _extras(work: Work, channels: int) -> isa.ExtraFields:
    op, reducer = work.operation, work.operation.reducer
    shortcut = op.shortcut if work.shortcut else None
    return isa.ExtraFields(
        plane_step_in=work.source.plane_step,
        high_fill=_planes(op.fill)[1] if work.source.planes > 1 else 0,
        plane_step_out=work.target.plane_step if work.target else op.output.planes - 1,
        shortcut_plane_step=work.shortcut.plane_step if work.shortcut else 0,
        shortcut_spreads=bool(shortcut and shortcut.spread),
        shortcut_stays=bool(shortcut and shortcut.stays),
        shortcut_gates=bool(shortcut and shortcut.gates),
        lanes_idle=op.idle_lanes if reducer else 0,
        reduction=reducer.kind if reducer else isa.Reduction.NO_REDUCTION,
        drains_blocks=bool(reducer and reducer.drains_blocks),
        takes_logarithm=bool(reducer and reducer.is_logarithmic),
        stages=False,
        clamps_staged=False,
        reads_identity=op.transposes,
        diagonal_origin=work.region.columns.start - work.inputs.start * channels if op.transposes else 0,
    )


def _staging_extras(staged: StagedWeights) -> isa.ExtraFields:
    op = staged.chunk.operation
    assert op.staging
    idle = op.idle_lanes if staged.chunk.inputs.stop == op.bundle_inputs else 0
    return replace(isa.ExtraFields.unused(), stages=True, clamps_staged=op.staging.clamps, lanes_idle=idle)


def _column(count: int, array: Array) -> isa.Column:
    return isa.Column(offset=count // array.banks, bank=count % array.banks)


def _staging(array: Array, staged: StagedWeights) -> isa.Addressing:
    """Each position is the columns of one output block, and a kernel row's steps read them."""
    chunk, source, region = staged
    return replace(
        isa.Addressing.unused(),
        mode=isa.Mode.SUM_OF_TAPS,
        out_blocks=1,
        columns=len(chunk.outputs),
        pixel_lanes=1,
        last_kernel_column=array.staging_steps - 1,
        block_size=source.block_size,
        pixels=_column(len(source.rows) * len(source.columns), array),
        row_origin=_column((region.rows.start - source.rows.start) * len(source.columns), array),
        origin=_column(region.columns.start - source.columns.start, array),
        lane_step=_column(1, array),
        position_step=_column(array.channels, array),
        kernel_step=_column(array.staged_pixels, array),
        width=_column(len(source.columns), array),
        read_lanes=array.staged_pixels,
    )


def _addressing(hardware: Hardware, pass_: Pass, work: Work, runs: int) -> isa.Addressing:
    op, array, source, region = work.operation, hardware.array, work.source, work.region
    (rows, columns), mapping = op.window, array.mapping(op)
    width, wraps = len(source.columns), array.wraps_in(op, len(region.rows), len(region.columns))
    first_row = region.rows.start // op.shuffle.rows * rows.stride - rows.pad
    first_column = region.columns.start // op.shuffle.columns * columns.stride - columns.pad
    if op.picks:
        first_row, first_column = int(op.picks[0][region.rows.start]), int(op.picks[1][region.columns.start])
    shortcut = _map_address(work.shortcut, region.of_shortcut(op) if op.shortcut else region, array)
    if op.shortcut and op.shortcut.spread:
        shortcut = replace(shortcut, block_step=0)
    if op.shortcut and op.shortcut.stays:
        shortcut = replace(shortcut, row_step=isa.Column.unused())
    top, bottom = work.skipped_edges(array)
    phase_step = 0 if op.shuffle.repeats else source.block_size
    column = partial(_column, array=array)
    return isa.Addressing(
        mode=op.mode,
        out_blocks=len(region.blocks),
        last_row=len(region.rows) - 1,
        columns=len(region.columns),
        last_run=runs - 1,
        last_kernel_row=rows.kernel - 1,
        last_kernel_column=mapping.column_steps - 1,
        drain_wait=work.position(array).wait,
        block_size=source.block_size,
        block_advance=op.bundle_span * source.block_size if op.bundle_outputs == 1 else 0,
        pixels=column(len(source.rows) * width),
        row_origin=column((first_row - source.rows.start) * width),
        row_step=column(rows.stride * width),
        kernel_row_step=column(rows.dilation * width),
        origin=column(first_column - source.columns.start),
        lane_step=column(columns.stride),
        lane_repeats=mapping.repeats,
        position_step=column(mapping.pixels // mapping.repeats * columns.stride),
        wraps_rows=wraps,
        wrap_step=column(wraps * (mapping.pixels * columns.stride - width)),
        out_wrap_step=column(wraps * (mapping.pixels - len(region.columns))),
        wrap_gap=column(wraps * (rows.stride - 1) * width),
        kernel_step=column(mapping.column_stride),
        width=column(width),
        read_lanes=mapping.pixels + mapping.taps - 1,
        last_row_phase=op.shuffle.rows - 1,
        row_phase_step=op.shuffle.columns * phase_step,
        last_column_phase=op.shuffle.columns // mapping.repeats - 1,
        column_phase_step=phase_step,
        skips_top=top,
        skips_bottom=bottom,
        skipped_words=mapping.column_steps,
        has_shortcut=work.shortcut is not None,
        shortcut=shortcut,
        stores=work.target is None,
        out=_map_address(work.target, region, array),
        pixel_lanes=mapping.pixels,
        weight_address=pass_.weights.start % hardware.ring.depth,
        nibbles=op.filter.steps_per_word - 1 if op.filter else 0,
        table_words=array.table_words if op.filter and work.makes_codes else 0,
    )


def _map_address(resident: ResidentRegion | None, region: Region, array: Array) -> isa.MapAddress:
    """Where the pass's own pixels lie in a map."""
    if not resident:
        return isa.MapAddress.unused()
    width, ((address, _),) = len(resident.columns), resident.addresses(region.blocks)
    pixel = (region.rows.start - resident.rows.start) * width + region.columns.start - resident.columns.start
    offset, bank = divmod(pixel, array.banks)
    return isa.MapAddress(
        address=address + offset, bank=bank, block_step=resident.block_size, row_step=_column(width, array)
    )


def _rounding(rounding: Rounding, shifts: range, tie_bits: int) -> isa.RoundingFields:
    high, low = divmod(rounding.offset, 1 << isa.OFFSET_LOW_BITS)
    tie_mask = (1 << tie_bits) - (1 << (tie_bits - rounding.tie_bits))
    ties = tie_mask << 1 | rounding.tie_parity
    shift = (rounding.shift - shifts.start) | (ties << isa.SHIFT_FIELD_BITS)
    return isa.RoundingFields(
        offset_high=high, offset_low=low, shift=shift, low=rounding.low, high=rounding.high
    )
