"""Sums of constant multiples as shared shifts and adds."""

from collections import Counter

import numpy as np
import pytest

from convloom.planner.stream.logic.netlist import Adder, Netlist, NetlistBuilder
from convloom.planner.stream.logic.sharing import shared_sums
from convloom.planner.target.multipliers import signed_digits


def solved(matrix):
    builder = NetlistBuilder()
    inputs = [builder.input(lane, 6).terms[0].signal for lane in range(matrix.shape[1])]
    sums = shared_sums(builder, [dict(zip(inputs, row, strict=True)) for row in matrix.tolist()])
    return Netlist(tuple(map(builder.signal, sums)))


def evaluated(netlist, values):
    known = {}
    for signal in netlist.signals:
        if isinstance(signal, Adder):
            known[signal] = sum(
                sign * known[each] << shift for each, shift, sign in (signal.left, signal.right)
            )
        else:
            known[signal] = values[signal.lane] if hasattr(signal, "lane") else signal.low
        assert signal.low <= known[signal] <= signal.high
    return [known[signal] for signal in netlist.outputs]


def test_signed_digits_sum_to_their_constant_and_are_never_neighbours():
    for constant in range(-600, 600):
        digits = signed_digits(constant)
        assert sum(sign << shift for shift, sign in digits) == constant
        assert all(np.diff([shift for shift, _ in digits]) > 1)


@pytest.mark.parametrize("seed", range(12))
def test_the_trees_give_the_matrix_product(seed):
    random = np.random.default_rng(seed)
    reach = [2, 8, 128][seed % 3]
    matrix = random.integers(-reach + 1, reach, (random.integers(1, 9), random.choice([1, 7, 70])))
    netlist = solved(matrix)
    for values in (*random.integers(0, 64, (3, matrix.shape[1])), *(63 * (matrix > 0)), *(63 * (matrix < 0))):
        assert evaluated(netlist, values.tolist()) == (matrix @ values).tolist()


def test_sharing_saves_a_third_of_the_adders_for_one_more_level():
    matrix = np.random.default_rng(0).integers(-31, 32, (32, 16))
    digits = [sum(len(signed_digits(weight)) for weight in row) for row in matrix.tolist()]
    netlist = solved(matrix)
    assert Counter(map(type, netlist.signals))[Adder] < (sum(digits) - len(digits)) * 2 / 3
    assert netlist.depth <= (max(digits) - 1).bit_length() + 1


def test_a_zero_weight_costs_nothing():
    assert len(solved(np.array([[0, 1, 0, 0]])).signals) == 1
