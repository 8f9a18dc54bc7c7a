"""The audit's timing and sampling for an engine, on one small enough to count by hand.

test_audit_tiled.py plants faults in a generated one.
"""

import json
import re
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from convloom.errors import ProjectError
from convloom.host.audit.record import run
from convloom.planner.ports import Port
from tests.support.edits import TOP, Folder, found, process
from tests.support.environment import ROOT

pytestmark = pytest.mark.slow

WORD, BURST = 16, 64 + 3  # the memory's latency, and the adapter's
PIECE = 16  # words of a write that go out together
ROWS, ROW_WORDS, ROUNDS = 2, 16, 3
BEATS = ROWS * ROW_WORDS
FIELDS = ("number", "start", "to", "rows", "row_words", "stride", "beats", "rounds")
ROUND_END = r"(?=      if \(\+\+beat ==)"


class Engine(Folder):
    def __init__(self, path):
        super().__init__(path)
        self.hls = path / "hls"
        for name in ("kernels", "sim"):
            shutil.copytree(ROOT / "hls_templates" / name, self.hls / name)
        shutil.copy(Path(__file__).with_name("small_engine.cpp"), self.hls / TOP)
        (self.hls / "vectors").mkdir()
        for name in ("vectors/source.bin", "weights.bin"):
            (self.hls / name).write_bytes(np.random.default_rng(0).bytes(512 * WORD))
        self.describe_ports()
        self.schedule()

    def describe_ports(self, memory_bytes_per_cycle=64):
        def port(name, role, words=512, writes=False, **more):
            return Port(
                name=name, role=role, bus_bits=8 * WORD, size_bytes=words * WORD, writes=writes, **more
            )

        ports = [
            port("source", "input"),
            port("result", "output", writes=True),
            port("schedule", "constant", 4, file="schedule.bin"),
            port("weights", "constant", file="weights.bin"),
        ]
        document = {"format": 1, "memory_bytes_per_cycle": memory_bytes_per_cycle, "most_frames": 1}
        (self.hls / "ports.json").write_text(json.dumps(document | {"ports": [asdict(one) for one in ports]}))

    def schedule(self, changes=(), row_words=ROW_WORDS, rounds=ROUNDS):
        """Two groups of two passes. `changes` are by pass."""
        beats = ROWS * row_words
        passes = []
        for number, first in enumerate([0, beats, 0, beats]):
            values = number, first, first, ROWS, row_words, row_words, beats, rounds
            passes.append(dict(zip(FIELDS, values, strict=True)) | dict(changes).get(number, {}))
        np.array([list(one.values()) for one in passes], "<u2").tofile(self.hls / "schedule.bin")

    def add_to_round(self, statement):
        return self.edit(TOP, ROUND_END, f"      {statement}\n")


@pytest.fixture
def engine(tmp_path):
    return Engine(tmp_path)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return Engine(tmp_path_factory.mktemp("engine")).audit()


@pytest.fixture
def sampling(engine, monkeypatch):
    """The engine with 65,536 rounds of a beat, of which the recorder sees a sample."""
    monkeypatch.setattr(run, "SAMPLED_FROM_BYTES", 0)
    engine.schedule(row_words=128, rounds=64)
    return engine


def test_traffic_by_port(sound):
    assert sound.findings == ()
    assert {port.name: (port.bytes_read, port.bytes_written, port.bursts) for port in sound.ports} == {
        "source": (4 * BEATS * WORD, 0, 4 * ROWS),
        "result": (0, 4 * BEATS * WORD, 4),
        "schedule": (4 * WORD, 0, 2),
        "weights": (4 * ROUNDS * WORD, 0, 4),
    }
    assert json.loads(json.dumps(sound.to_json()))["ports"][0]["bursts"] == 4 * ROWS


def test_hardware_is_counted_once_however_often_its_region_runs(sound):
    assert len(sound.processes) == 5
    assert sound.resources[:3] == (4, 6 + 4 * 8, 1)  # DSPs; sums and bus adapters; inputs
    assert [fifo.bits for fifo in sound.fifos] == 4 * [8 * 16] + 3 * [32]
    compute = process(sound, "compute")
    assert (compute.iterations_per_frame, compute.loop_entries) == (4 * (ROUNDS + BEATS + ROUNDS * BEATS), 12)


def test_frames_do_not_overlap(sound):
    assert sound.cycles_per_frame == sound.latency_cycles == sum(sound.region_cycles)
    # The longest path: the schedule's burst; the first pass's rows and rounds; the second pass's first row,
    # which has waited meanwhile, its second, and its rounds; the last piece of the write, and its response.
    # The rest is pipelines filling.
    row = BURST + ROW_WORDS
    path = BURST + ROWS * row + ROUNDS * BEATS + ROW_WORDS + row + ROUNDS * BEATS + PIECE + BURST
    assert [0 < cycles - path < 60 for cycles in sound.region_cycles] == [True, True]


def test_more_iterations_cost_a_cycle_each(engine, sound):
    engine.schedule({3: {"rounds": ROUNDS + 10}})
    assert engine.audit().cycles_per_frame == sound.cycles_per_frame + 10 + 10 * BEATS


def test_each_entry_of_a_loop_drains_and_starts_a_burst(engine, sound):
    engine.schedule({0: {"rows": 2 * ROWS, "row_words": ROW_WORDS // 2, "stride": ROW_WORDS // 2}})
    turn, depth = 1, process(sound, "load_rows").pipeline_depth
    assert engine.audit().cycles_per_frame == sound.cycles_per_frame + ROWS * (turn + BURST + depth + 1)


def test_a_jump_starts_a_burst(engine, sound):
    engine.edit(TOP, r"= weights\[i\]", "= weights[2 * i]")
    report = engine.audit()
    assert report.ports[3].bursts == 4 * ROUNDS
    assert report.cycles_per_frame > sound.cycles_per_frame + 2 * BURST


def test_all_ports_share_the_memory(engine, sound):
    engine.describe_ports(memory_bytes_per_cycle=0.25)
    assert engine.audit().cycles_per_frame == pytest.approx(4 * sound.ddr_bytes_per_frame, rel=0.05)


def test_claimed_distance_that_a_schedule_breaks(engine):
    engine.schedule({3: {"row_words": 3, "beats": 6}})
    assert ("dependence", engine.place(TOP, "dependence variable=sums")) in found(engine.audit())


def test_read_after_a_write_in_one_region(engine):
    peek = (
        "void peek(const Bus* memory) {\n#pragma HLS inline off\n  const Bus word = memory[0];  // here\n}\n"
    )
    engine.edit(TOP, "(?=void run_group)", peek)
    engine.edit(TOP, r"(?<=results, result\);\n)", "  peek(result);\n")
    assert found(engine.audit()) == [("overtake", engine.marked())]


def test_a_claim_holds_for_its_own_loop_only(engine):
    claim = "#pragma HLS dependence variable=sums type=inter false\n"
    engine.edit(TOP, r"(?=      inputs\[i\] = codes)", f"{claim}      sums[i] = filled<24, kLanes>(0);\n")
    assert engine.audit().passed


def test_deadlock_and_its_remedy(engine):
    """Compute sends five beats first that the storer reads last."""
    early = "  for (int i = 0; i < 5; ++i) {\n#pragma HLS pipeline II=1\n    %s;\n  }\n"
    engine.edit(
        TOP,
        r"(?=  for \(int p = .*\n.*\n.*\n    for \(int i = 0; i < pass.rounds; .*\n.*\n +rows)",
        early % "push(out, filled<8, kLanes>(0))",
    )
    engine.edit(TOP, r"(?<=store_words\(in, result \+ pass.to, pass.beats\);\n  }\n)", early % "pop(early)")
    engine.edit(TOP, r"push\(out, filled", "push(early, filled")
    engine.edit(TOP, r"(?<=Stream<Codes>& pixels,)", " Stream<Codes>& early,")
    engine.edit(TOP, r"(?<=void store\()", "Stream<Codes>& early, ")
    engine.edit(TOP, r"pixels, results\);\n  store\(", "pixels, early, results);\n  store(early, ")
    engine.edit(
        TOP, r"(?=  dispatch\()", "  Stream<Codes> early;\n#pragma HLS stream variable=early depth=2\n"
    )
    depth = r"(?<=variable=early depth=)\d+"
    report = engine.audit()
    assert found(report) == [("deadlock", engine.place(TOP, depth))]
    assert report.cycles_per_frame is None
    assert report.findings[0].remedy == "deepen early to 5 or more"
    engine.edit(TOP, depth, "5")
    assert engine.audit().passed


@pytest.mark.parametrize(
    ("pragma", "rule"), [("#pragma HLS pipeline off", "unpipelined"), ("", "loop-unmarked")]
)
def test_inner_loop_without_a_pipeline(engine, pragma, rule):
    place = engine.edit(TOP, r"(round < pass.rounds;\) \{\n).*", rf"\1{pragma}")
    assert found(engine.audit()) == [(rule, place)]


def test_multipliers_may_rest_in_some_passes(engine, sound):
    engine.add_to_round("if (pass.number < 2) mac<24, 8, 8>(0, x.lane[0], x.lane[1]);")
    report = engine.audit()
    assert (report.findings, report.resources.dsp) == ((), sound.resources.dsp + 1)


REGISTER = "    Array<Int<16>, 1> last;\n    place(last, InRegisters());\n    last[0] = Int<16>(0);\n"
SQUARE = "multiply_in_dsp<8, 8>(low_bits<8, 16>({0}), low_bits<8, 16>({0}))"


def test_a_register_passes_on_the_time_of_its_value(engine, sound):
    engine.edit(TOP, "(?=    int beat = 0)", REGISTER)
    engine.add_to_round("const Int<16> before = last[0];")
    engine.add_to_round(f"last[0] = {SQUARE.format('x.lane[0]')};")
    engine.add_to_round(f"if ({SQUARE.format('before')} < 0) beat = 0;")
    # A RAM's read and a multiply, less the iteration between; a multiply, a comparison, and the last stage.
    assert process(engine.audit(), "compute").pipeline_depth == 2 + 3 - 1 + 3 + 1 + 1
    assert process(sound, "compute").pipeline_depth == 2 + 3 + 1 + 1


def test_a_multiply_between_a_register_and_its_next_value(engine):
    engine.edit(TOP, "(?=    int beat = 0)", REGISTER)
    place = engine.add_to_round("const Int<16> before = last[0];")
    engine.add_to_round(f"last[0] = {SQUARE.format('before')};")
    assert found(engine.audit()) == [("recurrence", place)]


def test_a_sample_gives_what_the_whole_run_gives(sampling, monkeypatch):
    """With hardware that only one iteration in the middle of the last pass uses."""
    sampling.add_to_round("const bool rare = pass.number == 3 && round == 40 && beat == 77;")
    sampling.add_to_round("if (rare) multiply_in_luts<8, 8>(x.lane[0], x.lane[1]);")
    sample = sampling.audit()
    monkeypatch.undo()
    assert sample == sampling.audit()
    assert (sample.findings, sample.fabric_multipliers) == ((), 1)


def test_faults_outside_the_sample_are_found(sampling):
    sampling.edit(TOP, "(?=    int beat = 0)", "    const Int<8> cold;\n")
    sampling.add_to_round("const bool rare = pass.number == 3 && round == 40 && beat == 77;")
    faults = [
        ("overflow", "const Int<8> narrow = x.lane[0] + (rare ? 300 : 0);"),
        ("unwritten", "const Int<9> sum = (rare ? cold : x.lane[0]) + 1;"),
        ("out-of-bounds", "inputs[rare ? kMostBeats : 0];"),
    ]
    expected = [(rule, sampling.add_to_round(statement)) for rule, statement in faults]
    sampling.add_to_round("const Sums early = sums[rare ? 76 : beat];")
    arms = "const Int<24> one = p ? mac<24, 8, 8>(0, x.lane[0], 1) : mac<24, 8, 8>(0, x.lane[1], 1);"
    expected.append(("idle-multipliers", sampling.add_to_round(arms)))
    expected.append(("dependence", sampling.place(TOP, "dependence variable=sums")))
    assert set(expected) <= set(found(sampling.audit()))


def test_a_sampled_loop_may_break_continue_and_declare_a_memory(sampling, monkeypatch):
    sampling.add_to_round("const bool rare = pass.number == 3 && round == 40 && beat == 77;")
    sampling.add_to_round("if (rare) { Array<Int<8>, 1> late; late[0] = x.lane[0]; }")
    sampling.add_to_round("if (beat == 100) { beat = 101; continue; }")
    sampling.add_to_round("if (pass.number == 3 && round == 63 && beat == 200) break;")
    sample = sampling.audit()
    monkeypatch.undo()
    assert sample == sampling.audit()


def test_a_crash_outside_the_sample_has_its_line(sampling):
    sampling.add_to_round("const bool rare = pass.number == 3 && round == 40 && beat == 77;")
    place = sampling.add_to_round("if (x.lane[0] / (rare ? pass.rounds - 64 : 1) == 200) break;")
    assert found(sampling.audit()) == [("crash", place)]


def test_missing_constants(engine):
    (engine.hls / "weights.bin").write_bytes(b"short")
    with pytest.raises(ProjectError, match=re.escape("hls/weights.bin are missing, or cut short")):
        engine.audit()


def test_ports_in_another_order(engine):
    engine.edit(TOP, r"(?<=accelerator\()(const Bus\* source), (Bus\* result)", r"\2, \1")
    assert found(engine.audit()) == [("port-interface", engine.place(TOP, "void accelerator"))]
