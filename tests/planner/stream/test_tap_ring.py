"""A ring is deep enough, and filled early enough, for any window."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from convloom.network.geometry import Shape, Sweep, Window, ceil_div
from convloom.planner.stream.stages.convolution.tap_ring import TapOrder, TapRing
from convloom.planner.stream.stages.stage import Beat

FRAMES = 3


def ring_for(shape, window, pixels, lanes, beat_lanes, out_folds):
    order = TapOrder(window, pixels, lanes, 1, out_folds, ceil_div(shape.channels, lanes))
    return TapRing(shape=shape, beat=Beat(8, beat_lanes), order=order, fill=(0,))


@st.composite
def rings(draw):
    def number(low, high):
        return draw(st.integers(low, high))

    def sweep():
        sizes = {name: number(1, 3) for name in ("kernel", "stride", "dilation")}
        return Sweep(outputs=number(1, 6), pad=number(-1, 4), **sizes)

    beat_lanes, parts = number(1, 2), number(1, 2)
    lanes = beat_lanes * parts
    shape = Shape(number(1, 7), number(1, 7), number(lanes, 2 * lanes + 1))
    ring = ring_for(shape, Window(sweep(), sweep()), number(1, 3), lanes, beat_lanes, number(1, 3))
    assume(ring.beats_in <= ring.cycles)
    return ring


def store_steps(ring):
    """Of each word of several frames: the step after its last beat."""
    beats = np.concatenate([*ring.read_steps().pieces()]).reshape(ring.shape.pixels, -1)
    parts = ring.order.lanes // ring.beat.lanes
    lasts = np.minimum(np.arange(1, ring.order.in_folds + 1) * parts, beats.shape[1]) - 1
    return (beats[:, lasts].ravel() + 1 + ring.cycles * np.arange(FRAMES)[:, None]).ravel()


def reads(ring):
    """The step and the word of each tap of the first frame that falls on the picture."""
    (rows, columns), order, (height, width, _) = ring.order.window, ring.order, ring.shape
    counts = rows.outputs, ceil_div(columns.outputs, order.pixels), order.out_folds, order.in_folds
    nest = itertools.product(*map(range, (*counts, rows.kernel, columns.kernel)))
    for step, (row, position, _, word, down, across) in enumerate(nest, ring.lead):
        y = row * rows.stride + down * rows.dilation - rows.pad
        for pixel in range(position * order.pixels, (position + 1) * order.pixels):
            x = pixel * columns.stride + across * columns.dilation - columns.pad
            if 0 <= y < height and 0 <= x < width:
                yield step, (y * width + x) * order.in_folds + word
            else:
                assert ring.constants()["masked"]


@given(rings())
def test_a_word_is_stored_well_before_it_is_read_and_replaced_well_after(ring):
    stored, constants = store_steps(ring), ring.constants()
    for step, word in reads(ring):
        assert stored[word] + constants["distance"] <= step
        assert all(stored[word + constants["depth"] :][:1] >= step + constants["distance"])


@pytest.mark.parametrize(("stride", "rows"), [(1, 2), (2, 3)])
def test_it_holds_little_more_than_the_rows_that_a_window_spans(stride, rows):
    sweep = Sweep(outputs=32 // stride, kernel=3, stride=stride, pad=1)
    ring = ring_for(Shape(32, 32, 16), Window(sweep, sweep), 1, 16, 4, 2)
    assert 0 < ring.memories["ring"].words - rows * 32 < 10
