"""What the kernels do for the clock. No tool here shows its effect, so these hold the sources to their form."""

import re

import pytest

from tests.support.environment import ROOT


def source(name):
    return re.sub(r"//.*", "", (ROOT / "hls_templates" / name).read_text())


def enclosing(text, position):
    """The head and the start of the body of each block round a position, innermost first."""
    depth = 0
    for index in range(position, 0, -1):
        depth += {"}": 1, "{": -1}.get(text[index], 0)
        if depth < 0:
            depth = 0
            yield text[:index].rsplit("\n", 1)[1], text[index + 1 :].lstrip()


def is_unbalanced(text, position):
    return any(body.startswith("#pragma HLS expression_balance off") for _, body in enclosing(text, position))


@pytest.mark.parametrize("name", ["kernels/products.hpp", "engine/array.hpp"])
def test_chains_of_dsps_stay_chains_and_other_sums_may_become_trees(name):
    text = source(name)
    links = [is_unbalanced(text, found.start()) for found in re.finditer(r"\bmac<", text)]
    others = re.finditer(r"\b(multiply_in_dsp|multiply_in_luts|add_fields|split)<", text)
    assert links and all(links)
    assert {is_unbalanced(text, found.start()) for found in others} == {False}


@pytest.mark.parametrize("name", ["kernels/products.hpp", "engine/array.hpp"])
def test_only_the_first_link_of_a_chain_may_be_bound(name):
    assert {call.rsplit(", ", 1)[1] for call in re.findall(r"\bmac<.*(?=\);)", source(name))} in (
        {"link == 0", "false"},  # the first product of a lone chain has no adder, and so is no `mac`
        {"link == start"},
    )


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("kernels/convolve.hpp", "pop(in)"),
        ("kernels/convolve_taps.hpp", "pop(in)"),
        ("engine/compute.hpp", "pop(loads)"),
        ("engine/compute.hpp", "receive_weights<"),
    ],
)
def test_no_comparison_lies_before_a_read_that_stalls_the_dsps(name, read):
    text = source(name)
    position = text.index(read)
    heads = [text[:position].rsplit("\n", 1)[1]]
    for head, body in enclosing(text, position):
        heads.append(head)
        if body.startswith("#pragma HLS pipeline"):
            break
    conditions = re.findall(r"if \((.*)\) |for \(.*?; (.*?);", "\n".join(heads))
    terms = [term for pair in conditions for term in re.split(r" && | \|\| ", "".join(pair))]
    terms = [term for term in terms if not re.fullmatch(r"Config::k\w+ == \d+", term)]  # constants
    assert len(terms) > 1
    assert [term for term in terms if not re.fullmatch(r"!?\w+(\.pending\(\)|\.tick\(\))?", term)] == []


def test_a_ram_in_uram_has_an_output_register():
    assert re.findall(r"impl=uram.*", source("kernels/memory.hpp")) == ["impl=uram latency=2"]
