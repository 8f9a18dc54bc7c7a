"""Every kind of layer in both architectures. benchmarks/random_designs.py runs many more graphs."""

import re
from html.parser import HTMLParser

import pytest

import convloom
from tests.support.designs import check_design, make_csim
from tests.support.onnx_models import Net
from tests.support.random_layers import LAYERS, STREAM_LAYERS, project_of

pytestmark = pytest.mark.slow

NAMES = "int", "input", "123", "a.b", "a_b", "*/", "[exit]", "<script>", "卷积", "two\nlines\\", "$(x) {"


def side_by_side(kinds):
    """Each kind on a branch of its own, so that no layer hides the error of another."""
    net = Net((1, 3, 4, 6))
    x = net.conv(net.input, 4)
    return net, [net.conv(LAYERS[kind](net, x), 2, 1) for kind in kinds]


@pytest.mark.parametrize("half", [0, 1])
@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_each_layer_is_exact_passes_the_audit_and_is_close_to_float(tmp_path, architecture, half):
    kinds = STREAM_LAYERS if architecture == "stream" else tuple(LAYERS)
    project = project_of(*side_by_side(kinds[half::2]), tmp_path, architecture)
    assert check_design(project, tmp_path / "built") == []
    assert convloom.Design.open(tmp_path / "built").evaluate(project.calibration).sqnr_db > 25


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found.append(tag)


@pytest.mark.parametrize("architecture", ["stream", "tiled"])
def test_names_stay_text_in_every_kind_of_layer(tmp_path, architecture):
    net = Net((1, 2, 3, 3), input_name="[exit] */")
    x = net.conv(net.conv_transpose(net.input, 2, 3), 2, 1)
    gate = net.op("Sigmoid", net.conv(net.global_average_pool(x), 2, 1))
    x = net.concat(net.multiply(x, gate), net.op("Sub", x, net.prelu(net.batch_norm(x))))
    net.conv(x, 2, 1, output="<script>\n*/")
    for node, name in zip(net.nodes, NAMES, strict=True):
        node.name = name
    folder = tmp_path / "mes modèles"
    folder.mkdir()
    design = convloom.build(project_of(net, None, folder, architecture), folder / "déjà construit")

    assert make_csim(design.folder).returncode == 0
    assert {"int", "input", "$(x) {"} <= {layer["name"] for layer in design.plan["layers"]}
    assert "script" not in Tags((design.folder / "report.html").read_text()).found
    for script in design.folder.rglob("*.tcl"):
        assert not re.search(r"\[exit\]|\$\(x\)|^lines", script.read_text(), re.MULTILINE)
