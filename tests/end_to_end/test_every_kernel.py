"""Every kernel in C simulation. These must stay in the quick set, and fail if no design here calls a kernel."""

import re

import numpy as np
import pytest

import convloom
from convloom.compiler.crosscheck import disagreements
from tests.support.designs import extreme_samples
from tests.support.environment import ROOT
from tests.support.examples import PROJECTS

NAMES = "every_kernel", "narrow_and_branching", "axis", "every_pass", "spilling"
NAMES += "stream_detector", "tiled_detector", "laid_out", "laid_out_ports", "sequenced"


@pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")  # some samples saturate, on purpose
@pytest.mark.parametrize("name", NAMES)
def test_an_example_is_exact_and_keeps_its_plan(examples, name, tmp_path):
    design = convloom.Design.open(examples[name])
    samples = extreme_samples(PROJECTS[name](tmp_path).calibration)
    np.testing.assert_equal(design.run(samples, "csim"), design.run(samples, "reference"))
    audit = design.audit()
    assert (audit.findings, disagreements(audit, design.plan)) == ((), [])


def test_those_examples_call_every_kernel(examples):
    headers = "".join(path.read_text() for path in (ROOT / "hls_templates").rglob("*.hpp"))
    kernels = set(re.findall(r"void (\w+)\([^{]*{\n#pragma HLS inline off", headers))
    tops = "".join((examples[name] / "hls/accelerator.cpp").read_text() for name in NAMES)
    assert len(kernels) > 20 and kernels <= set(re.findall(r"^  (\w+)<", tops, re.MULTILINE))
