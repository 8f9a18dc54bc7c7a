"""Weights rounded so that a layer's sums, and not the weights themselves, stay close to float.

Each weight's rounding error is made up for by the weights not yet rounded, as in GPTQ (Frantar et al., 2022).
Before that, a least-squares fit takes up the error that earlier layers left in the inputs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convloom.network.geometry import Tensor, ceil_div
from convloom.network.nodes import Conv, Reals

_MAX_ROW_VALUES = 1 << 23
_ROWS_PER_WEIGHT = 32
_MIN_ROWS = 8192
_BLOCK_WEIGHTS = 1152  # that make up for each other: the work grows with the cube of this
_RUN_WEIGHTS = 64  # whose errors are passed on in one matrix product
_BENEFIT_OF_DOUBT = 4.0  # an error left in one layer grows in the next, so a fit needs little confirming
_DAMPING = 0.01  # of each input's variance
_STEP_SHARES = np.linspace(1, 0.4, 13)


class Windows(NamedTuple):
    """What a layer reads at a sample of its output pixels: group x pixel x weight."""

    exact: Tensor  # in the float graph
    found: Tensor  # in the integer graph, decoded

    @property
    def rows_per_weight(self) -> float:
        return float(self.found.shape[1] / self.found.shape[2])


def sample_windows(
    node: Conv, exact: Tensor, found: Tensor, found_fill: Tensor, weight_bits: int = 4
) -> Windows:
    length, pixels = node.weights[0].size, (len(exact), *node.shape[:2])
    affordable = max(_MAX_ROW_VALUES // (length * node.groups), 1)
    wanted = max(_ROWS_PER_WEIGHT * length, _MIN_ROWS) // (2 if weight_bits >= 8 else 1)
    count = min(wanted, affordable, int(np.prod(pixels)))
    chosen = np.unravel_index(np.sort(np.random.default_rng(0).choice(np.prod(pixels), count, False)), pixels)

    def rows(batch: Tensor, fill: Tensor) -> Tensor:
        windows = node.window.patches(batch, fill)[chosen].reshape(count, node.window.taps, node.groups, -1)
        return np.asarray(windows.transpose(2, 0, 1, 3).reshape(node.groups, count, length))

    return Windows(rows(exact, node.padding), rows(found, found_fill))


def min_error_steps(weights: Reals, windows: Windows, max_code: int) -> Reals:
    """For each output channel, the step with the least error from rounding and clipping together."""
    rows = weights.reshape(len(windows.found), -1, weights[0].size).astype(np.float32)
    importance = _cautious(windows.found.var(axis=1), windows.rows_per_weight)[..., None]
    candidates = _STEP_SHARES[:, None, None] * np.abs(rows).max(axis=2) / max_code
    errors = []
    for steps in np.maximum(candidates, 1e-30).astype(np.float32)[..., None]:
        rounded = np.clip(np.rint(rows / steps), -max_code, max_code) * steps
        errors.append((np.square(rounded - rows) @ importance)[..., 0])
    return np.asarray(np.take_along_axis(candidates, np.argmin(errors, axis=0)[None], axis=0).ravel())


def compensated(weights: Reals, windows: Windows, steps: Reals, max_code: int) -> NDArray[np.int8]:
    groups, count, length = windows.found.shape
    columns = weights.reshape(groups, -1, length).transpose(0, 2, 1)  # group, weight, output
    steps = steps.reshape(groups, 1, -1)
    found = windows.found - windows.found.mean(axis=1, keepdims=True)  # the bias takes up the means
    missing = (windows.exact - windows.found) @ columns.astype(np.float32)
    codes = np.empty(columns.shape, np.int8)
    blocks = ceil_div(length, _BLOCK_WEIGHTS)
    for block in (slice(first, None, blocks) for first in range(blocks)):
        inputs = np.ascontiguousarray(found[..., block])
        covariance = (inputs.mT @ inputs).astype(np.float64) / count
        damping = _damping(covariance, count / blocks)
        np.einsum("gww->gw", covariance)[...] += damping
        fitted = columns[:, block] + _correction(inputs, missing, covariance, damping)
        codes[:, block] = _in_turn(fitted / steps, covariance, max_code)
        if blocks > 1:
            missing += inputs @ (columns[:, block] - codes[:, block] * steps).astype(np.float32)
    return codes.transpose(0, 2, 1).reshape(weights.shape)


def mean_drift(weights: Reals, rounded: Tensor, windows: Windows) -> Reals:
    """By how much each output channel's sum exceeds the float graph's, on average."""

    def mean_sums(factors: Tensor, rows: Tensor) -> Tensor:
        means = rows.mean(axis=1, dtype=np.float64)[..., None]
        return np.asarray(factors.reshape(len(rows), -1, rows.shape[2]) @ means).ravel()

    return np.asarray(mean_sums(rounded, windows.found) - mean_sums(weights, windows.exact))


def steady_errors(windows: Windows) -> Reals:
    """The mean error that each weight meets, as far as it is the same at every pixel.

    A nearly constant channel is always rounded the same way. Other errors lie mostly in the few large values,
    and a bias that cancelled their mean would shift all the rest.
    """
    errors = windows.found - windows.exact
    means, energies = errors.mean(axis=1), np.einsum("grw,grw->gw", errors, errors) / errors.shape[1]
    return np.asarray(means * np.square(means) / (energies + 1e-30), np.float64)


def _correction(inputs: Tensor, missing: Tensor, covariance: Reals, damping: Reals) -> Reals:
    """The weights that best give `missing`, shrunk to what each half of the samples confirms of the other's fit."""
    count = inputs.shape[1]
    earlier, later = (
        inputs[:, rows].mT @ missing[:, rows] / count for rows in (slice(count // 2), slice(count // 2, None))
    )
    first, second = np.split(np.linalg.solve(covariance, np.concatenate([earlier, later], axis=2)), 2, axis=2)
    confirmed = 4 * np.einsum("gwo,gwo->g", first, later)
    whole = first + second
    claimed = np.einsum("gwo,gwo->g", whole, earlier + later - damping[..., None] * whole)
    trust = np.clip(_BENEFIT_OF_DOUBT * confirmed / (claimed + 1e-200), 0, 1)
    return np.asarray(whole * trust[:, None, None])


def _cautious(variances: Tensor, rows_per_weight: float) -> Tensor:
    """An input that these samples left quiet may not stay so."""
    return np.asarray(
        variances + variances.mean(axis=1, keepdims=True) / min(rows_per_weight, _ROWS_PER_WEIGHT) + 1e-30
    )


def _damping(covariance: Reals, count: float) -> Reals:
    """Few samples show correlations that are not there, so the fewer there are, the more is added to the variances."""
    length = covariance.shape[1]
    variances = np.diagonal(covariance, axis1=1, axis2=2)
    return np.asarray(_cautious(variances, count / length) * (_DAMPING + length / count))


def _in_turn(wanted: Reals, covariance: Reals, max_code: int) -> Reals:
    """Round the weights of the liveliest inputs first, while the most others can still make up for them."""
    groups, length = np.arange(len(wanted))[:, None], wanted.shape[1]
    order = np.argsort(-np.diagonal(covariance, axis1=1, axis2=2), axis=1, kind="stable")
    # Factored from the last weight back, the covariance says what each error asks of each later weight.
    backwards = order[:, ::-1]
    ordered = covariance[groups[..., None], backwards[..., None], backwards[:, None]]
    factor = np.linalg.cholesky(ordered)[:, ::-1, ::-1]
    shares = np.ascontiguousarray(factor.mT / np.diagonal(factor, axis1=1, axis2=2)[..., None])
    wanted = wanted[groups, order]
    errors = np.zeros_like(wanted)
    for first in range(0, length, _RUN_WEIGHTS):
        run = slice(first, first + _RUN_WEIGHTS)
        aims = wanted[:, run] + shares[:, run, :first] @ errors[:, :first]
        for place in range(first, min(first + _RUN_WEIGHTS, length)):
            objective = (
                aims[:, place - first] + (shares[:, None, place, first:place] @ errors[:, first:place])[:, 0]
            )
            errors[:, place] = wanted[:, place] - np.clip(np.rint(objective), -max_code, max_code)
    codes = np.empty_like(wanted)
    codes[groups, order] = np.rint(wanted - errors)
    return codes
