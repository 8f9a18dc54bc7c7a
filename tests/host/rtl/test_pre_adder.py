"""Packed weights are added inside the DSP, as the plan counts them."""

import pytest

import convloom
from convloom.host.rtl.compiler import compile_core
from convloom.host.rtl.tools import CLANG
from tests.support.designs import project_for
from tests.support.onnx_models import Net
from tests.support.rtl import require


@pytest.mark.slow
@pytest.mark.parametrize(("activation_bits", "pixels"), [(8, 1), (4, 2)])
def test_narrow_weights_are_packed_by_the_pre_adder(tmp_path, activation_bits, pixels):
    require(CLANG)
    net = Net((1, 2, 2, 4))
    net.conv(net.relu(net.conv(net.input, 18, 1)), 8, 1, name="packed")
    keys = {
        "quantization": {"weight_bits": 4, "activation_bits": activation_bits},
        "layers.packed.lanes": {"window": 1, "in": 18, "out": 2, "pixels": pixels},
    }
    design = convloom.build(project_for(net, tmp_path, keys), tmp_path / "built")
    files = compile_core(design.folder / "hls", design.plan["clock_mhz"]).verilog.files
    (text,) = (text for name, text in files.items() if name.endswith("packed_conv.v"))
    assert text.count("  convloom_dsp #") == 18
    assert ".d(27'd0)" not in text
