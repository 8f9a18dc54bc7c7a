"""Warnings for calibration samples that look wrong for their model."""

import warnings
from collections.abc import Iterator

import numpy as np

from convloom.errors import ConvloomWarning
from convloom.network.geometry import Tensor
from convloom.network.graph import Graph
from convloom.network.nodes import Scale
from convloom.settings import Input

_LEAST_SAMPLES = 8
_NORMALISED_REACH = 5  # normalised pictures stay within this of zero
_PIXEL_GAIN = 1 / 32  # a model that starts with a smaller gain expects bytes


def check_samples(graph: Graph, samples: Tensor, settings: Input) -> None:
    for fault in _faults(graph, samples, settings):
        warnings.warn(f"the calibration data {fault}", ConvloomWarning, stacklevel=2)


def _faults(graph: Graph, samples: Tensor, settings: Input) -> Iterator[str]:
    low, high = float(samples.min()), float(samples.max())
    if len(samples) < _LEAST_SAMPLES:
        yield f"has too few samples ({len(samples)}) to show each layer's range. Give 100 or more real inputs"
    if low == high:
        yield f"is constant: every value is {low:g}. Give real inputs"
        return
    if len(samples) > 1 and (samples == samples[0]).all():
        yield f"is constant: its {len(samples)} samples are all the same. Give inputs that differ"
    first = graph.readers[graph.input.tensor][0]
    if settings.pixels and high <= _NORMALISED_REACH:
        yield f"looks already normalised: no pixel is above {high:g}. Give pictures from 0 to 255"
    elif settings.pixels or not isinstance(first, Scale):
        return
    elif np.abs(first.gain).max() < _PIXEL_GAIN and max(-low, high) <= _NORMALISED_REACH:
        yield (
            f"looks already normalised: it lies from {low:.3g} to {high:.3g}, and the model's own node "
            f"{first.name!r} divides it by {1 / max(np.abs(first.gain).max(), 1e-30):.3g}. Give the raw values"
        )
