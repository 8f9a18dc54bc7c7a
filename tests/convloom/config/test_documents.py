import pytest

from convloom.config.documents import MAX_DOCUMENT_BYTES, read_document
from convloom.config.settings import Count, Section, Settings
from convloom.errors import ProjectError

BASE = "model: m.onnx\nboard: kv260\n"


@pytest.fixture
def read(tmp_path):
    def read(content, schema=Settings):
        path = tmp_path / "typed.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_document(path, schema)

    return read


def refusal(read, content, schema=Settings):
    with pytest.raises(ProjectError) as caught:
        read(content, schema)
    assert "typed.yaml" in caught.value.message
    return caught.value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows(read, encoding):
    text = (BASE + "outputs: [größe]\n").replace("\n", "\r\n")
    assert read(text.encode(encoding)).outputs == ("größe",)


def test_names_stay_text(read):
    names = ["010", "1.10", "on", "12:30", "2024-01-02", "123", "1e3"]
    pins = "".join(f"  {name}: {{weight_bits: 4}}\n" for name in [*names, "null", "true"])
    settings = read(f"{BASE}outputs: [{', '.join(names)}]\nlayers:\n{pins}")
    assert settings.outputs == tuple(names)
    assert list(settings.layers) == [*names, "null", "true"]


def test_numbers_as_people_type_them(read):
    settings = read(BASE + "budget: {dsp: 0200, lut: 50 %}\ninput: {pixels: rgb, mean: .5, std: 1e-2}\n")
    assert read(BASE + "format: '1'").format == 1
    assert (settings.budget.dsp, settings.budget.lut) == (200, "50%")
    assert (settings.input.mean, settings.input.std) == ((0.5,), (0.01,))


def test_headings_with_nothing_under_them(read):
    assert read(BASE + "budget:\ninput:\n  # pixels: rgb\nlayers:\n") == read(BASE)


def test_merged_keys_may_be_replaced(read):
    layers = read(BASE + "layers:\n  a: &low {weight_bits: 4}\n  b: {<<: *low, weight_bits: 5}\n").layers
    assert (layers["a"].weight_bits, layers["b"].weight_bits) == (4, 5)


@pytest.mark.parametrize(
    ("line", "cause", "remedy"),
    [
        ("calibraton: c.npz", "`calibraton` is not a known key", "did you mean `calibration`?"),
        ("budget: {DSP: 5}", "`budget.DSP`", "did you mean `dsp`?"),
        ("layers: {lanes: {lanes: {inn: 2}}}", "`layers.lanes.lanes.inn`", "did you mean `in`?"),
        ("layers: {a: {tile: {row: 2}}}", "`layers.a.tile.row`", "did you mean `rows`?"),
        ("pixels: rgb", "`pixels`", "indented under `input:`"),
        ("budget.dsp: 5", "`budget.dsp`", "write `dsp` indented under `budget:`"),
        ("unroll: best", "`unroll` is 'best'", "'optimal' or 'serial-fallback'"),
        ("budget: {lut: 0}", "`budget.lut` is 0", "more than 0"),
        ("min_fps: 0", "`min_fps` is 0", "0"),
        ("optimize: size", "`optimize` is 'size'", "'area'"),
        ("budget: {lut: -5}", "`budget.lut` is -5", "a share such as 80%"),
        ("budget: {dsp: 0.8}", "`budget.dsp`", "a share such as 80%"),
        ("budget: {uram: 120%}", "`budget.uram`", "at most 100%"),
        ("budget: 200", "`budget` is 200", "dsp, bram18, uram, lut"),
        ("clock_mhz: 250 MHz", "'250 MHz'", "should be a number"),
        ("clock_mhz: true", "`clock_mhz`", "should be a number"),
        ("quantization: {weight_bits: 9}", "`quantization.weight_bits` is 9", "8"),
        ("input: {pixels: rgb, std: [1, 0, 1]}", "`input.std[1]` is 0", "greater than 0"),
        ("input: {pixels: rgb, mean: [0,5]}", "`input`", "one number or three in `mean`, not 2"),
        ("input: {pixels: gray, std: [1, 2, 3]}", "`input`", "one number for a gray model"),
        ("input: {mean: 3}", "`input`", "needs `pixels`"),
        ("input: {shape: 1x3x8x8}", "`input.shape`", "a list"),
        ("outputs: []", "`outputs` is empty", "at least 1"),
        ('calibration: "data\\test.npz"', "`calibration`", "single quotes"),
        ('calibration: "C:\\Users\\me"', "line 3", "single quotes"),
        ("board: zcu104", "line 3: `board` is already set on line 2", "keep one"),
        ("budget:\n\tdsp: 5", "line 4", "not tabs"),
        ("outputs: [a", "line 3", "close brackets"),
        ("clock_mhz: !!int many", "tag", "remove the tag"),
        ("clock_mhz: !!python/name:int", "line 3", "key: value"),
        pytest.param("outputs: " + "[" * 1500, "nested too deeply", "bracket", id="deep"),
        ("format: 2\nnovelty: 1", "`format: 2`", "upgrade"),
    ],
)
def test_a_mistake_gives_its_cause_and_remedy(read, line, cause, remedy):
    error = refusal(read, BASE + line)
    assert cause in error.cause
    assert remedy in error.remedy
    assert "problems" not in error.message


def test_a_misspelt_key_is_not_also_missing(read):
    assert refusal(read, "modle: m.onnx\nboard: kv260").cause == "`modle` is not a known key"


def test_all_problems_come_at_once(read):
    error = refusal(read, "model: m.onnx\nunroll: 3\n")
    assert error.cause.splitlines() == ["`board` is missing", "`unroll` is 3"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# nothing\n", "empty"),
        (b"- model\n", "a list"),
        (b"model:m.onnx", "'model:m.onnx'"),
        ("model: größe.onnx".encode("cp1252"), "UTF-8"),
        pytest.param(b"#" * (MAX_DOCUMENT_BYTES + 1), "limit", id="large"),
    ],
)
def test_files_that_hold_no_settings(read, content, cause):
    assert cause in refusal(read, content).cause


def test_a_missing_file(tmp_path):
    with pytest.raises(ProjectError, match=r"cannot read .*absent\.yaml"):
        read_document(tmp_path / "absent.yaml", Settings)


class Bank(Section):
    width_bits: Count


class Memory(Section):
    banks: tuple[Bank, ...]


def test_any_section_serves_as_a_schema(read):
    assert read("banks: [{width_bits: 64}]", Memory).banks == (Bank(width_bits=64),)
    error = refusal(read, "banks: [{width: 64}]", Memory)
    assert "`banks[0].width`" in error.cause
    assert "`width_bits`" in error.remedy
