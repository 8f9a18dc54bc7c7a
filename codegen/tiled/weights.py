"""The tiled engine's weights: every word that it takes in during a frame, in order."""

import functools

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import ceil_div
from convloom.network.quantized import MULTIPLIER_BITS, Integers
from convloom.planner.tiled.engine import Engine
from convloom.planner.tiled.hardware.array import Array
from convloom.planner.tiled.hardware.sizes import Hardware
from convloom.planner.tiled.ir.program import Filter, Operation
from convloom.planner.tiled.isa import Mode
from convloom.planner.tiled.schedule.records import Chunk

Bytes = NDArray[np.int8]


def _dense_words(op: Operation, filter: Filter, lanes: int) -> Bytes:
    """Output block x input block of its bundle x step x output lane x link."""
    outputs, rows, columns, group_inputs = filter.weights.shape
    groups = len(filter.input_slots) // group_inputs
    matrix = np.zeros((op.output.blocks * lanes, op.bundle_inputs * lanes, rows * columns), np.int8)
    slots = filter.input_slots.reshape(groups, -1) % (op.bundle_inputs * lanes)
    weights = filter.weights.reshape(groups, outputs // groups, rows * columns, group_inputs)
    for own, inputs, values in zip(filter.output_slots.reshape(groups, -1), slots, weights, strict=True):
        matrix[np.ix_(own, inputs)] = values.transpose(0, 2, 1)
    return matrix.reshape(op.output.blocks, lanes, op.bundle_inputs, lanes, -1).transpose(0, 2, 4, 1, 3)


def _depthwise_words(op: Operation, filter: Filter, array: Array) -> Bytes:
    """The same axes. Tap t of a step is link 2t of an even output, and the next link of an odd one."""
    mapping, sweep, lanes = array.mapping(op), op.window.columns, array.channels
    words = np.zeros((op.output.blocks * lanes, op.window.rows.kernel, mapping.column_steps, lanes), np.int8)
    places = {
        step * mapping.column_stride + tap * sweep.stride: (step, tap)
        for step in range(mapping.column_steps)
        for tap in range(mapping.taps)
    }
    slots = filter.output_slots
    for column in range(sweep.kernel):
        step, tap = places[column * sweep.dilation]
        words[slots, :, step, 2 * tap + slots % 2] = filter.weights[:, :, column, 0]
    return words.reshape(op.output.blocks, 1, lanes, -1, lanes).transpose(0, 1, 3, 2, 4)


def _table_words(op: Operation, filter: Filter, zone: tuple[int, int], hardware: Hardware) -> Bytes:
    """Output block x word x byte. See table_entry in engine/epilogue.hpp."""
    (epilogue,), array, datapath = op.epilogues, hardware.array, hardware.datapath
    lanes, bias_bits, offset_bits = array.channels, datapath.bias_bits, datapath.offset_bits

    def field(values: Integers, bits: int, raised: int) -> Bytes:
        by_slot = np.full(op.output.blocks * lanes, raised, "<i8")
        by_slot[filter.output_slots] += values
        return by_slot[:, None].view(np.int8)[:, : ceil_div(bits, 8)]

    bias, *edges = (field(biases[zone], bias_bits, 1 << (bias_bits - 1)) for biases in op.biases)
    slopes = (epilogue.multiplier if epilogue.slope is None else epilogue.slope)[zone]
    fields = [field(epilogue.multiplier[zone], MULTIPLIER_BITS, 0), bias]
    if array.slopes:
        fields.append(field(slopes, MULTIPLIER_BITS + 1, 1 << MULTIPLIER_BITS))
    if offset_bits:
        fields.append(field(epilogue.shifts[zone] - datapath.shifts.start, 8, 1 << 7))
        fields.append(field(epilogue.offsets[zone], offset_bits, 1 << (offset_bits - 1)))
    if len(datapath.ramp_shifts) > 1:
        shifts = op.ramp.shifts - datapath.ramp_shifts.start if op.ramp else np.zeros(1, np.int64)
        fields.append(field(shifts, 8, 0))
    if array.skips:
        fields += edges
    entries = np.concatenate(fields, axis=1)
    entries = np.pad(entries, ((0, 0), (0, array.entry_bytes - entries.shape[1])))
    words = np.zeros((op.output.blocks, array.table_words * lanes**2), np.int8)
    words[:, : lanes * array.entry_bytes] = entries.reshape(op.output.blocks, -1)
    return words.reshape(op.output.blocks, array.table_words, -1)


def _nibbles(words: Bytes) -> Bytes:
    """Each two steps of an output block in one word, the first in the low nibbles."""
    even = np.pad(words, ((0, 0), (0, words.shape[1] % 2), (0, 0)))
    return np.asarray(even[:, 1::2] << 4 | even[:, ::2] & 15, np.int8)


def weight_files(engine: Engine) -> list[bytes]:
    """For each port, its slice of every word."""
    hardware, array = engine.hardware, engine.hardware.array

    @functools.lru_cache(maxsize=8)  # a segment's operations take turns
    def step_words(op: Operation) -> Bytes:
        assert op.filter
        if op.mode == Mode.DEPTHWISE:
            return _depthwise_words(op, op.filter, array)
        return _dense_words(op, op.filter, array.channels)

    def chunk_words(chunk: Chunk) -> Bytes:
        op, outputs = chunk.operation, slice(chunk.outputs.start, chunk.outputs.stop)
        assert op.filter
        steps = step_words(op)[outputs, chunk.inputs.start : chunk.inputs.stop]
        parts = [steps.reshape(len(chunk.outputs), -1, array.channels**2)]
        if op.filter.steps_per_word > 1:
            parts = [_nibbles(parts[0])]
        if chunk.has_table:
            parts.insert(0, _table_words(op, op.filter, chunk.zone, hardware)[outputs])
        return np.concatenate(parts, axis=1).reshape(-1, array.channels**2)

    words, first = np.zeros((max(engine.weight_words, 1), array.channels**2), np.int8), 0
    for chunk, count in engine.schedule.chunks:
        words[first : first + count] = chunk_words(chunk)
        first += count
    return [part.tobytes() for part in np.split(words, hardware.weight_ports, axis=1)]
