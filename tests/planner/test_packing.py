import subprocess
from pathlib import Path

from convloom import hls_templates
from convloom.host.toolchain import find_compiler
from convloom.planner.packing import output_packing, pixel_packing, quad_packing

TEMPLATES = Path(hls_templates.__file__).parent
WIDTHS = [(dsp, weight, value) for dsp in (25, 27) for weight, value in ((8, 8), (7, 8), (8, 10), (6, 7))]
QUAD_WIDTHS = [(27, 4, 4, False), (25, 4, 4, False), (27, 4, 4, True), (27, 3, 6, False), (27, 6, 3, False)]


def test_the_chains_of_both_families():
    assert [tuple(output_packing(bits, 8, 8)) for bits in (27, 25)] == [(19, 16), (17, 4)]
    assert [tuple(pixel_packing(bits, 8, 8)) for bits in (27, 25)] == [(18, 8), (16, 2)]


def test_four_products_of_four_bits_and_the_most_negative_weight():
    assert [tuple(quad_packing(bits, 4, 4, lowest=True)) for bits in (27, 25)] == [(11, 15), (10, 7)]
    assert [tuple(output_packing(bits, 8, 8, lowest=True)) for bits in (27, 25)] == [(18, 7), (16, 1)]
    assert quad_packing(27, 4, 8).chain == 0


def test_wide_inputs_do_not_pack():
    assert output_packing(27, 8, 16).chain == pixel_packing(27, 8, 16).chain == 0


def cases(extra_links):
    """A call of the kernel's own dot product for each packing, with operand ranges."""
    for dsp, weight_bits, value_bits in WIDTHS:
        weights = weight_bits, 1 - 2 ** (weight_bits - 1)
        values = value_bits, -(2 ** (value_bits - 1))
        for packing, paired, shared in (
            (output_packing(dsp, weight_bits, value_bits), weights, values),
            (
                output_packing(dsp, weight_bits, value_bits, lowest=True),
                (weight_bits, weights[1] - 1),
                values,
            ),
            (pixel_packing(dsp, weight_bits, value_bits), values, weights),
        ):
            if packing.chain:
                assert (-paired[1] << packing.shift) - paired[1] <= 2 ** (dsp - 1)
                numbers = packing.shift, packing.chain + extra_links, *paired, *shared
                yield f"check<{', '.join(map(str, numbers))}>();"
    for dsp, weight_bits, value_bits, lowest in QUAD_WIDTHS:
        shift, chain = quad_packing(dsp, weight_bits, value_bits, lowest)
        assert 2 * shift + weight_bits + lowest <= dsp
        assert shift + value_bits + 1 <= 18
        numbers = shift, chain + extra_links, weight_bits, int(lowest), value_bits
        yield f"check_quad<{', '.join(map(str, numbers))}>();"


def verdicts(folder, extra_links, *flags):
    (folder / "cases.inc").write_text("\n".join(cases(extra_links)))
    source = Path(__file__).with_name("packing_check.cpp")
    command = [find_compiler(), "-std=c++14", "-w", *flags, f"-I{TEMPLATES}", f"-I{folder}", source]
    subprocess.run([*command, "-o", folder / "check"], check=True)
    return set(subprocess.run([folder / "check"], capture_output=True, text=True, check=True).stdout.split())


STAND_INS = "-DCONVLOOM_STAND_INS", f"-I{TEMPLATES / 'sim'}"


def test_the_kernel_is_exact_at_the_worst_operands(tmp_path):
    assert verdicts(tmp_path, 0, *STAND_INS) == {"exact"}


def test_it_is_exact_with_amd_types_too(tmp_path, amd_headers):
    assert verdicts(tmp_path, 0, f"-I{amd_headers}") == {"exact"}


def test_one_more_link_overflows_every_chain(tmp_path):
    assert verdicts(tmp_path, 1, *STAND_INS) == {"wrong"}
