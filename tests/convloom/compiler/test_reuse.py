"""`build --hardware OLD`: other weights for an engine that is already synthesized."""

import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import convloom
from convloom.compiler.crosscheck import disagreements
from convloom.compiler.planning import read_inputs
from convloom.compiler.staging import rewrite
from convloom.errors import FitError, ProjectError
from convloom.planner.reuse import plan_on_built
from convloom.planner.tiled.blueprint import Blueprint
from convloom.planner.tiled.hardware.datapath import Datapath
from convloom.planner.tiled.hardware.sizes import Ram
from tests.support.designs import extreme_samples, make_csim, project_for, samples_for
from tests.support.engines import on_engine
from tests.support.onnx_models import Net
from tests.vendor.tools import assert_same_outputs, import_file, with_bitstream

PICTURES = {"pixels": "rgb", "mean": 120, "std": 60}
SMALL = {"architecture": "tiled", "budget.dsp": 24, "input": PICTURES}


def plain(seed, *, classes=5, kernel=3, pools=False):
    net = Net((1, 3, 8, 8), seed)
    x = net.relu(net.conv(net.input, 16, kernel, name="first"))
    x = net.relu(net.add(x, net.conv(x, 16, name="long")))
    x = net.max_pool(x, name="pool") if pools else x
    net.dense(net.flatten(net.global_average_pool(x)), classes, name="last")
    return net


def inverted_residual(seed):
    net = Net((1, 3, 8, 8), seed)
    x = net.conv(net.input, 8)
    wide = net.clip(net.conv(net.clip(net.conv(x, 24, 1), 0, 6), 24, groups=24), 0, 6)
    net.conv(net.add(x, net.conv(wide, 8, 1)), 4, 1)
    return net


def silu(seed):
    net = Net((1, 3, 8, 8), seed)

    def layer(x, kernel):
        x = net.conv(x, 8, kernel)
        return net.multiply(x, net.op("Sigmoid", x))

    x = layer(net.input, 3)
    net.conv(net.op("Tanh", net.conv(net.add(x, layer(layer(x, 1), 3)), 8, 1)), 4, 1)
    return net


def centred(seed):
    net = Net((1, 3, 4, 4), seed)
    tokens = net.transpose(net.reshape(net.relu(net.conv(net.input, 8)), 1, 8, 16), 0, 2, 1)
    net.matmul(net.op("Sub", tokens, net.op("ReduceMean", tokens, [-1])), 4)
    return net


def difference(first, second, loaded):
    """The greatest, as a share of the greatest output."""
    exact, found = (next(iter(model.run_reference(loaded.calibration).values())) for model in (first, second))
    return np.abs(found - exact).max() / np.abs(exact).max()


def project(net, folder, overrides=None):
    folder.mkdir(exist_ok=True)
    return project_for(net, folder, SMALL | (overrides or {}))


def planned_on(blueprint, loaded):
    model, calibration = read_inputs(loaded)
    return plan_on_built(blueprint, "0", model, calibration.samples, loaded.settings)


def changed_files(old, new):
    names = (path.relative_to(old) for path in (old / "hls").rglob("*") if path.is_file())
    return {name.as_posix() for name in names if (old / name).read_bytes() != (new / name).read_bytes()}


def assert_runs_on_the_old_bitstream(old, new, pictures):
    assert (new.folder / "host/accelerator.bit").read_bytes() == (old / "host/accelerator.bit").read_bytes()
    expected = new.run(pictures, "reference")
    with import_file(new.folder / "host/driver.py").Accelerator() as accelerator:
        assert_same_outputs(accelerator.run(pictures), expected)
    before = convloom.Design.open(old).run(pictures, "reference")
    assert not any(np.array_equal(values, before[name]) for name, values in expected.items())


@pytest.fixture(scope="module")
def first_plan(tmp_path_factory):
    return convloom.plan(project(plain(0), tmp_path_factory.mktemp("first")))


@pytest.fixture(scope="module")
def blueprint(first_plan):
    return Blueprint.from_json(json.loads(Blueprint.of(first_plan).to_bytes()))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """With a bitstream."""
    folder = tmp_path_factory.mktemp("old")
    built = convloom.build(project(plain(0), folder), folder / "built").folder
    return with_bitstream(built, folder / "board")


def test_the_blueprint_survives_its_file(first_plan, blueprint):
    assert blueprint == Blueprint.of(first_plan)


def test_headroom_takes_few_luts_and_stays_within_the_budget(first_plan, tmp_path):
    hardware = first_plan.engine.hardware
    bare = replace(hardware, datapath=Datapath(hardware.program, first_plan.board))
    assert hardware.datapath.shortcut_bits > bare.datapath.shortcut_bits
    assert hardware.resources._replace(lut=0) == bare.resources._replace(lut=0)
    assert bare.resources.lut < hardware.resources.lut <= 1.007 * bare.resources.lut
    tight = convloom.plan(project(plain(0), tmp_path, {"budget.lut": bare.resources.lut}))
    assert tight.resources == bare.resources


def test_weights_that_exceed_a_sum_by_a_bit_give_way(blueprint, tmp_path):
    loaded = project(plain(1), tmp_path)
    usual = planned_on(blueprint, loaded).model
    bits = max(getattr(node, "sum_bits", 0) for node in usual.graph.nodes)
    narrow = replace(blueprint, sizes={**blueprint.sizes, "sum_bits": bits - 1})
    with pytest.warns(convloom.ConvloomWarning, match=f"'long'.*sum: it needs {bits}, .* has {bits - 1}"):
        steered = planned_on(narrow, loaded).model
    assert 0 < difference(usual, steered, loaded) < 0.03
    with pytest.raises(
        FitError, match=f"(?s)'(first|long)' does not fit.*and the engine has {bits - 4}.*without --hardware"
    ):
        planned_on(replace(blueprint, sizes={**blueprint.sizes, "sum_bits": bits - 4}), loaded)


@pytest.mark.parametrize(
    ("network", "size"), [(silu, "ramp_in_bits"), (silu, "bias_bits"), (centred, "total_bits")]
)
def test_other_words_give_way_by_a_bit(tmp_path, network, size):
    usual = convloom.plan(loaded := project(network(5), tmp_path))
    built, bits = Blueprint.of(usual), getattr(Datapath(usual.engine.hardware.program, usual.board), size)
    with pytest.warns(convloom.ConvloomWarning, match=f"it needs {bits}, and the engine has {bits - 1}"):
        steered = planned_on(replace(built, sizes={**built.sizes, size: bits - 1}), loaded)
    assert difference(usual.model, steered.model, loaded) < 0.1


@pytest.mark.parametrize(
    ("network", "size", "move"), [(plain, "shifts", 1), (plain, "shifts", -1), (silu, "ramp_shifts", -1)]
)
def test_shifts_give_way_at_both_ends(tmp_path, network, size, move):
    usual = convloom.plan(loaded := project(network(1), tmp_path))
    blueprint, needed = (
        Blueprint.of(usual),
        getattr(Datapath(usual.engine.hardware.program, usual.board), size),
    )
    shifts = range(needed.start + move, needed.stop + move)
    with pytest.warns(convloom.ConvloomWarning, match="shifts of"):
        steered = planned_on(replace(blueprint, sizes={**blueprint.sizes, size: shifts}), loaded)
    assert difference(usual.model, steered.model, loaded) < 0.05


@pytest.mark.parametrize(
    ("changes", "overrides", "expected"),
    [
        ({"pools": True}, {}, "'pool'.*it needs a max pool"),
        ({"classes": 40}, {}, "'last'.*words of a frame's results"),
        ({"kernel": 5}, {}, "'first'.*kernel and the stride.*this one needs 5"),
        ({}, {"layers.long.weight_bits": 4}, "'long'.*4 bits or fewer"),
        ({}, {"quantization.activation_bits": 16}, "maps of 16 bits, and the engine's have 8"),
    ],
)
def test_a_layer_that_does_not_fit_is_named(blueprint, tmp_path, changes, overrides, expected):
    with pytest.raises(FitError, match=f"(?s){expected}"):
        planned_on(blueprint, project(plain(1, **changes), tmp_path, overrides))


def strided(tail=lambda net, x: net.average_pool(x, 8)):
    net = Net((1, 3, 16, 32))
    x = net.conv(net.relu(net.conv(net.input, 8, stride=2)), 8, 1)
    tail(net, x)
    return net


def test_a_frame_whose_columns_do_not_fill_the_engines_loads_is_refused(tmp_path):
    net, wider = Net((1, 3, 34, 34)), Net((1, 3, 34, 34))
    net.conv(net.input, 8, stride=2, pads=0)
    wider.conv(wider.input, 8, stride=2, pads=[0, 0, 1, 1])
    with on_engine(pixels=2, load_pixels=2):
        built = Blueprint.of(convloom.plan(project(net, tmp_path)))
    with pytest.raises(FitError) as error:
        planned_on(built, project(wider, tmp_path))
    assert "loads 2 columns of a frame at once, and this layer has 17" in error.value.cause


def test_a_global_pool_takes_the_slow_way_on_an_engine_without_its_adder_tree(tmp_path):
    with on_engine(pixels=2):
        built = Blueprint.of(convloom.plan(project(strided(), tmp_path)))
    assert "global_pools" not in built.parts
    assert planned_on(built, project(strided(Net.global_average_pool), tmp_path)).fits


@pytest.mark.slow
def test_a_stacked_frame_takes_another_mean(tmp_path):
    """Its padding is in the hardware, on all four sides."""
    with on_engine(pixels=2, stacks_rows=True, load_pixels=2):
        old = convloom.build(project(strided(), tmp_path), tmp_path / "old").folder
    other = project(strided(), tmp_path, {"input": PICTURES | {"mean": [90, 120, 150]}})
    assert changed_files(old, convloom.build(other, tmp_path / "new", hardware=old).folder)


def test_too_little_memory_or_too_few_groups_or_counts_name_a_layer(blueprint, tmp_path):
    loaded, ring = project(plain(1), tmp_path), blueprint.rams["ring"]
    for changes, expected in [
        ({"rams": {**blueprint.rams, "ring": Ram(2, ring.place)}}, "'first'.*no room"),
        ({"extent": blueprint.extent._replace(groups=0)}, "'first'.*stops after 0"),
        ({"rams": {**blueprint.rams, "maps": Ram(1 << 16, ring.place)}}, "counters"),
    ]:
        with pytest.raises(FitError, match=f"(?s){expected}"):
            planned_on(replace(blueprint, **changes), loaded)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"board": "zcu102"}, "board: the project has ZCU102, .* built for Kria KV260"),
        ({"clock_mhz": 123}, "clock_mhz: the project has 123,"),
        ({"architecture": "stream"}, "architecture: the project has stream"),
        ({"input": PICTURES | {"pixels": "nv12", "trained_on": "rgb"}}, "input.pixels: the project has nv12"),
        (
            {"input": PICTURES | {"camera": {"width": 16, "height": 16}}},
            "input.camera: .* 16 x 16, .* for none",
        ),
    ],
)
def test_what_the_hardware_was_built_for_must_stay(blueprint, tmp_path, overrides, expected):
    with pytest.raises(ProjectError, match=expected):
        planned_on(blueprint, project(plain(1), tmp_path, overrides))


def test_the_rate_that_is_asked_for_must_be_reached(first_plan, blueprint, tmp_path):
    with pytest.raises(FitError, match="min_fps"):
        planned_on(blueprint, project(plain(1), tmp_path, {"min_fps": 1.01 * first_plan.frames_per_second}))


def test_a_policy_keeps_the_narrow_layers_that_it_chose_before(tmp_path):
    policy = {"quantization.policy": "smallest-range"}
    first, other = convloom.plan(project(plain(0), tmp_path, policy)), plain(1)
    (name,) = (node.input[1] for node in other.nodes if node.name == "last")
    other.initializers[name] = numpy_helper.from_array(
        numpy_helper.to_array(other.initializers[name]) / 4, name
    )
    loaded = project(other, tmp_path, policy)
    before, alone, reused = (
        [layer.weight_bits for layer in plan.layers]
        for plan in (first, convloom.plan(loaded), planned_on(Blueprint.of(first), loaded))
    )
    assert reused == before != alone


@pytest.mark.slow
def test_resnet20_with_other_weights_runs_on_the_first_builds_engine(shared, pynq, tmp_path):
    pictures = np.load(shared / "data/cifar10_test_1000.npz")["images"][:32]
    settings = {"architecture": "tiled", "calibration": pictures, "evaluation": None}
    first = convloom.load(shared / "cases/resnet20.yaml", settings)
    old = with_bitstream(convloom.build(first, tmp_path / "first").folder, tmp_path / "old")
    model, random = onnx.load(first.settings.model), np.random.default_rng(0)
    for tensor in (each for each in model.graph.initializer if len(each.dims) > 1):
        values = numpy_helper.to_array(tensor)
        drawn = random.normal(0, values.std(), values.shape).astype(values.dtype)
        tensor.CopyFrom(numpy_helper.from_array(drawn, tensor.name))
    second = convloom.load(shared / "cases/resnet20.yaml", settings | {"model": model})
    new = convloom.build(second, tmp_path / "new", hardware=old)
    assert {name.split("/")[1] for name in changed_files(tmp_path / "first", new.folder)} == {
        "data",
        "vectors",
    }
    assert_runs_on_the_old_bitstream(old, new, pictures[:8])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::convloom.ConvloomWarning")  # the extremes saturate
@pytest.mark.parametrize("network", [inverted_residual, silu])
def test_other_kinds_of_layer_take_new_weights(network, pynq, tmp_path):
    old = with_bitstream(
        convloom.build(project(network(0), tmp_path), tmp_path / "first").folder, tmp_path / "old"
    )
    loaded = project(network(1), tmp_path)
    new = convloom.build(loaded, tmp_path / "new", hardware=old)
    assert_runs_on_the_old_bitstream(old, new, extreme_samples(loaded.calibration))


@pytest.mark.slow
def test_another_mean_and_fewer_classes_from_the_command_line(old, pynq, run, tmp_path):
    net = plain(1, classes=3)
    net.save(tmp_path / "model.onnx")
    np.savez(tmp_path / "pictures.npz", images=(pictures := samples_for(net, pictures=True)))
    arguments = ["build", "model.onnx", "--board", "kv260", "--calibration", "pictures.npz", "-o", "new"]
    arguments += ["--set", "input={pixels: rgb, mean: [60, 100, 180], std: 60}"]
    for _ in range(2):  # the copy of the bitstream is no loss
        code, out, err = run(*arguments, "--hardware", old)
        assert code == 0, err
    new, build_id = (
        convloom.Design.open("new"),
        json.loads((old / "host/design.json").read_text())["build_id"],
    )
    assert new.plan["reused_build"] == build_id
    for text in (out, (new.folder / "report.html").read_text()):
        assert f"reuses the hardware of build {build_id}" in text
    assert (new.folder / "hls/data/schedule.bin").stat().st_size > (
        old / "hls/data/schedule.bin"
    ).stat().st_size
    assert make_csim(shutil.copytree(new.folder, tmp_path / "copy")).returncode == 0
    assert_runs_on_the_old_bitstream(old, new, pictures)
    code, _, err = run(*arguments)
    assert code == 2 and "host/accelerator.bit" in err


@pytest.mark.slow
def test_a_shorter_schedule_is_filled_with_empty_groups(spilling_example, tmp_path):
    net = Net((1, 3, 16, 24), seed=4)
    net.conv(net.max_pool(net.conv(net.input, 8), 2), 8, 1)
    pictures = {"pixels": "nv12", "trained_on": "rgb", "mean": 120, "std": 60}
    loaded = project(net, tmp_path, {"board": "pynq-z2", "input": pictures})
    new = convloom.build(loaded, tmp_path / "new", hardware=spilling_example)  # which simulates and audits it
    assert new.plan["engine"]["groups"] > convloom.plan(loaded).to_json()["engine"]["groups"]
    assert not disagreements(new.audit(), new.plan)


def _edit(folder):
    (folder / "hls/sizes.hpp").write_text("// mine")


def _as_another_version(folder):
    rewrite(folder, "hls/engine/array.hpp", b"// earlier")


def _as_a_later_format(folder):
    rewrite(folder, "model/engine.json", b'{"format": 3}')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (_edit, "was edited.*hls/sizes.hpp"),
        (_as_another_version, "hls/engine/array.hpp.*another version"),
        (_as_a_later_format, "newer Convloom"),
        (
            lambda folder: rewrite(folder, "model/engine.json", b'{"format": 1}'),
            "earlier release.*other instructions",
        ),
        (lambda folder: (folder / "model/engine.json").unlink(), "missing: model/engine.json"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "is damaged.*manifest.json"),
        (shutil.rmtree, "not a built folder"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused(old, tmp_path, fault, expected):
    fault(copy := shutil.copytree(old, tmp_path / "copy"))
    with pytest.raises(ProjectError, match=f"(?s){expected}"):
        convloom.build(project(plain(1), tmp_path), tmp_path / "new", hardware=copy)
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_the_synthesized_folder_is_never_replaced(old, tmp_path):
    (tmp_path / "link").symlink_to(old)
    for target in (old, tmp_path / "link", old.parent, old / "new"):
        with pytest.raises(ProjectError, match="must stay as it is"):
            convloom.build(project(plain(1), tmp_path), target, hardware=old, force=True)
