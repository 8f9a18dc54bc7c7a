"""Room in an engine's words for the weights of a later training, where it costs few LUTs and nothing else."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from convloom.planner.target.memories import MAX_WORD_BITS
from convloom.planner.target.multipliers import SCALED_BITS
from convloom.planner.target.resources import Resources
from convloom.planner.tiled.hardware.array import Entry
from convloom.planner.tiled.hardware.datapath import SIZES
from convloom.planner.tiled.hardware.sizes import Hardware

LUT_SHARE = 0.007
_UNUSED_BITS = 2  # the width in a part that is not built
_MAX_SHIFTS = 16


def _wider(bits: int) -> int:
    return bits + 1 if bits > _UNUSED_BITS else bits


def _filled(shifts: range) -> range:
    """All that the shifter's bits can say."""
    return shifts and range(shifts.start, shifts.start + (1 << (len(shifts) - 1).bit_length()))


def _lower(shifts: range) -> range:
    return shifts and range(max(shifts.start - 1, 0), shifts.stop)


def _longer(shifts: range) -> range:
    return shifts and _filled(
        range(shifts.start, max(shifts.stop, min(shifts.stop + 1, shifts.start + _MAX_SHIFTS)))
    )


# In order of worth. The quantizer can give way on sums, biases and long shifts, so those come later.
_STEPS: tuple[tuple[str, Callable[[Any], Any]], ...] = (
    ("shortcut_shifts", _lower),
    ("shortcut_shifts", _longer),
    ("shortcut_bits", _wider),
    ("ramp_shifts", _lower),
    ("ramp_shifts", _longer),
    ("ramp_in_bits", _wider),
    ("lookup_bits", _wider),
    ("total_bits", _wider),
    ("shifts", _lower),
    ("bias_bits", _wider),
    ("sum_bits", _wider),
    ("shifts", _lower),
    ("offset_bits", _wider),
    ("bias_bits", _wider),
    ("shifts", _longer),
    ("shifts", _filled),
    ("shortcut_shifts", _filled),
    ("ramp_shifts", _filled),
)


def with_headroom(hardware: Hardware, budget: Resources, lut_share: float = LUT_SHARE) -> Hardware:
    """The schedules of `hardware` suit the result too, and take the same cycles."""
    used = hardware.resources
    limit = used._replace(lut=max(used.lut, min(budget.lut, int(used.lut * (1 + lut_share)))))
    for name, step in _STEPS:
        sizes = {key: getattr(hardware.datapath, key) for key in SIZES}
        datapath = replace(hardware.datapath, given=sizes | {name: step(sizes[name])})
        wider = replace(hardware, datapath=datapath)
        if _is_sound(wider) and wider.resources.within(limit):
            hardware = wider
    return hardware


def _is_sound(hardware: Hardware) -> bool:
    datapath, array = hardware.datapath, hardware.array
    entry = Entry(datapath.bias_bits, array.slopes, datapath.offset_bits, len(datapath.ramp_shifts))
    return (
        entry.size_bytes(skips=array.skips) <= array.entry_bytes
        and array.requantizers * datapath.buffer_bits(hardware.partials) <= MAX_WORD_BITS
        and max(datapath.ramp_in_bits, datapath.lookup_bits) <= datapath.code_bits
        and datapath.shortcut_bits <= SCALED_BITS
        and datapath.total_bits <= SCALED_BITS
    )
