"""A family is data: the two files beside this one are all that another maker's chip needs."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import convloom
from convloom.compiler.crosscheck import disagreements
from convloom.errors import ProjectError
from convloom.planner.target.boards import built_in_boards, find_board
from convloom.planner.target.families import FAMILY_FILE, built_in_families, family_of_part
from convloom.planner.target.logic import cost, delay_line, flip_flops, multiplexer, shifter
from convloom.planner.target.memories import Memory, Place, memory_cost, placements
from convloom.planner.target.multipliers import dot_products, pre_adders, scaling
from convloom.planner.target.packing import dsp_packings
from tests.support.designs import project_for
from tests.support.onnx_models import Net

BOARD_FILE = Path(__file__).with_name("ecp5-like-board.yaml")
OTHER, AMD = find_board(str(BOARD_FILE)).family, built_in_families()["ultrascale-plus"].with_prices({})


@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_a_new_family_is_planned_built_and_audited(architecture, tmp_path):
    net = Net((1, 2, 4, 4), seed=5)
    net.dense(net.flatten(net.relu(net.conv(net.input, 4))), 4)
    settings = {"board": str(BOARD_FILE), "architecture": architecture, "budget.dsp": 24}
    settings["clock_mhz"] = 200  # so that the requantizers are in DSPs, which the families cut differently
    design = convloom.build(project_for(net, tmp_path, settings), tmp_path / "built")
    assert disagreements(design.audit(), design.plan) == []

    # Held to AMD's DSP and block RAM, the same C++ counts differently.
    (design.folder / "hls" / FAMILY_FILE).unlink()
    as_amd, planned = design.audit().resources, design.plan["resources"]
    assert as_amd.dsp < planned["dsp"]
    assert as_amd.bram18 > planned["bram18"]


@pytest.mark.parametrize(
    ("memory", "place", "on_amd", "on_other"),
    [
        (Memory("ram", 256, 36), Place.BRAM, 2 + 10, 1 + 10),
        (Memory("rom", 1000, 18), Place.BRAM, 1, 2),
        (Memory("rom", 20_000, 2), Place.BRAM, 4, 8),
        (Memory("rom", 2, 800), Place.LUTS, 4, 4),
        (Memory("rom", 128, 8), Place.LUTS, 2 * 8, 8 * 8 + 8 - 1),
        (Memory("ram", 32, 8), Place.LUTS, 8, 2 * 12 + 8),
        (Memory("fifo", 16, 8), Place.LUTS, 8 + 21, 12 + 21),
    ],
)
def test_a_memory_costs_what_its_family_says(memory, place, on_amd, on_other):
    assert [sum(memory_cost(family, memory, place)) for family in (AMD, OTHER)] == [on_amd, on_other]


def test_only_a_family_with_uram_is_offered_it():
    offered = [Place.URAM in placements(family, Memory("ram", 4096, 72)) for family in (AMD, OTHER)]
    assert offered == [True, False]


def test_logic_costs_what_its_family_says():
    def costs(family):
        parts = multiplexer(family, 2, 8), multiplexer(family, 4, 8), shifter(family, 8, 15)
        parts += pre_adders(family, 2, 8), delay_line(family, 8, 5)
        return *(cost(family, part).lut for part in parts), flip_flops(family, parts[-1])

    assert costs(AMD) == (8, 8, 16, 0, 8, 0)
    assert costs(OTHER) == (8, 24, 32, 18, 0, 40)
    assert costs(OTHER.with_prices({"multiplexer_lut": (0.5, 0), "register_bit": (1, 2)})) == (
        4,
        12,
        32,
        18,
        40,
        80,
    )


def test_without_an_adder_in_the_dsp_every_product_takes_one_in_luts():
    families = AMD, built_in_families()["ecp5"].with_prices({})
    assert [cost(each, dot_products(each, 1, 1, 1, 9, 16)) for each in families] == [
        (9, 0, 0, 0),
        (9, 0, 0, 8 * 17),
    ]


def test_a_small_dsp_packs_only_narrow_products_and_takes_two_to_scale():
    assert dsp_packings(OTHER.dsp, 8, 8).outputs.chain == 0
    assert dsp_packings(OTHER.dsp, 4, 4).outputs == (14, 8191 // 56)
    assert [cost(OTHER, scaling(OTHER, bits)) for bits in (18, 19)] == [(1, 0, 0, 0), (2, 0, 0, 36)]


def test_a_short_accumulator_shortens_chains_and_moves_the_offset_to_luts():
    dsp = AMD.dsp.model_copy(update={"accumulator_bits": 36})
    assert dsp_packings(dsp, 8, 8).outputs == (18, 8)
    assert cost(AMD, scaling(AMD.model_copy(update={"dsp": dsp}), 25)) == (1, 0, 0, 42)


@pytest.mark.parametrize("widths", [(4, 4), (8, 8), (8, 11), (8, 16)])
def test_every_lane_has_one_place_in_the_dsp_rows_for_counts_and_for_arrays(widths):
    packings = dsp_packings(AMD.dsp, *widths)
    pixels, outputs = np.indices((5, 5)).reshape(2, -1) + 1
    together = packings.dsp_rows(pixels, outputs, 3)
    assert (sum(kind.rows * kind.sums for kind in together) == 3 * pixels * outputs).all()
    for index, lanes in enumerate(zip(pixels.tolist(), outputs.tolist(), strict=True)):
        assert [kind.rows for kind in packings.dsp_rows(*lanes, 3)] == [kind.rows[index] for kind in together]


def test_the_part_of_a_built_in_board_gives_its_family():
    """That is how the audit knows the chip of a folder without a family file."""
    assert all(family_of_part(board.part) == board.family for board in built_in_boards().values())


def board_with(folder, lines, **family_changes):
    family = OTHER.model_dump(mode="json")
    for section, changes in family_changes.items():
        family[section] |= changes
    (folder / "mine.yaml").write_text(yaml.safe_dump(family))
    text = BOARD_FILE.read_text().replace("format: 2\n", "").replace("family: ecp5-like.yaml", lines)
    (folder / "board.yaml").write_text(text)
    return find_board(str(folder / "board.yaml"))


@pytest.mark.parametrize(
    ("lines", "name", "dsp_type"),
    [
        ("format: 1\ndsp_type: DSP48E1", "7 series", "DSP48E1"),
        ("dsp_type: DSP48E2", "UltraScale+", "DSP48E2"),
        ("family: 7-Series", "7 series", "DSP48E1"),
        ("family: mine.yaml", "ECP5-like", "MULT18X18D"),
    ],
)
def test_each_way_to_name_a_family(lines, name, dsp_type, tmp_path):
    board = board_with(tmp_path, lines)
    assert (board.family.name, board.model_dump()["dsp_type"]) == (name, dsp_type)


@pytest.mark.parametrize(
    ("lines", "changes", "words"),
    [
        ("", {}, "`family` is missing"),
        ("family: 7series", {}, "no built-in family '7series'"),
        ("family: 7", {}, "no built-in family '7'"),
        ("family: absent.yaml", {}, "cannot read .*absent.yaml"),
        ("dsp_type: DSP58", {}, "'DSP58', which no built-in family has"),
        ("family: 7-series\ndsp_type: DSP48E2", {}, "its family has the DSP48E1"),
        ("family: mine.yaml", {"dsp": {"narrow_bits": 16}}, "`dsp.narrow_bits` is 16"),
        ("family: mine.yaml", {"dsp": {"narrow_bits": 27}}, "`wide_bits` of at least `narrow_bits`"),
        ("family: mine.yaml", {"block_ram": {"shapes": [[512, 0]]}}, r"`block_ram.shapes\[0\]\[1\]` is 0"),
    ],
)
def test_a_wrong_family_is_refused_by_its_key(lines, changes, words, tmp_path):
    with pytest.raises(ProjectError, match=words):
        board_with(tmp_path, lines, **changes)
