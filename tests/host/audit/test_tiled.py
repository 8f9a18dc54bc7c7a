"""The audit of a generated engine that keeps maps in external memory: its traffic, and faults planted in it."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from convloom.compiler.crosscheck import disagreements
from convloom.host.audit import Conditions, record_design, replay_recording
from convloom.planner.tiled.isa import INSTRUCTION_FIELDS, PassFields, TransferFields, pass_instructions
from tests.support.edits import TOP, Folder, found

pytestmark = pytest.mark.slow

WORDS, FIRST, LINES, PLANES, TO_RESULTS = (
    1 + list(TransferFields.meanings()).index(name)  # the queue's number comes first
    for name in ("burst_words", "first_word", "lines", "planes", "destination")
)
READ, WRITE = (
    ("engine/bursts.hpp", pattern) for pattern in (r"= memory\[first \+ i\]", r"memory\[first \+ i\] =")
)
COMPUTE = "engine/compute.hpp"


class TiledFolder(Folder):
    """`groups` holds the schedule's instructions, to be changed in place before the audit."""

    def __init__(self, path):
        super().__init__(path)
        self.file = path / "hls/data/schedule.bin"
        words = np.fromfile(self.file, "<i4")
        headers = words[: words[0]].reshape(-1, 2)
        self.groups = [
            words[first : first + count].reshape(-1, 1 + INSTRUCTION_FIELDS) for first, count in headers
        ]
        call = re.search(r"dispatch<.*", (path / "hls" / TOP).read_text())[0]
        self.queues = re.findall(r"(\w+)_queue", call)

    def size(self, name):
        return int(re.search(rf"{name} = (\d+)", (self.path / "hls/sizes.hpp").read_text())[1])

    def port_words(self, name):
        ports = json.loads((self.path / "hls/ports.json").read_text())["ports"]
        return next(8 * port["size_bytes"] // port["bus_bits"] for port in ports if port["name"] == name)

    def instructions(self, queue):
        return [
            instruction
            for group in self.groups
            for instruction in group
            if instruction[0] == self.queues.index(queue)
        ]

    def transfers(self, queue):
        """The instructions to a port, but for those that end a group."""
        return [instruction for instruction in self.instructions(queue) if instruction[WORDS]]

    def change_pass(self, wanted, **changes):
        """Of the first pass that is `wanted`, set each named field to a function of all of them."""
        instructions = self.instructions("compute")
        names, each = list(PassFields.meanings()), pass_instructions(self.size("kRuns"))
        for first in range(0, len(instructions), each):
            values = np.concatenate([instruction[1:] for instruction in instructions[first : first + each]])
            fields = SimpleNamespace(**dict(zip(names, values, strict=False)))
            if wanted(fields):
                for name, change in changes.items():
                    row, column = divmod(names.index(name), INSTRUCTION_FIELDS)
                    instructions[first + row][1 + column] = change(fields)
                return
        pytest.fail("the schedule has no such pass")

    def audit(self):
        counts = np.array([group.size for group in self.groups])
        firsts = 2 * len(counts) + np.cumsum(counts) - counts
        parts = [np.stack([firsts, counts], axis=1), *self.groups]
        np.concatenate([part.ravel() for part in parts]).astype("<i4").tofile(self.file)
        return super().audit()


@pytest.fixture
def engine(spilling_example, tmp_path):
    shutil.copytree(spilling_example / "hls", tmp_path / "hls")
    return TiledFolder(tmp_path)


@pytest.fixture(scope="module")
def recording(spilling_example):
    return record_design(spilling_example)


@pytest.fixture(scope="module")
def sound(recording):
    return replay_recording(recording)


def test_it_agrees_with_its_plan(sound, spilling_example):
    assert sound.findings == ()
    assert disagreements(sound, json.loads((spilling_example / "plan.json").read_text())) == []


def test_traffic_is_what_the_schedule_asks_for(engine, sound):
    def requested(transfers, word_bytes):
        bursts = [transfer[LINES] * transfer[PLANES] for transfer in transfers]
        return word_bytes * np.dot(bursts, [transfer[WORDS] for transfer in transfers]), sum(bursts)

    ports, word_bytes = {port.name: port for port in sound.ports}, engine.size("kChannels")
    maps_in, maps_out = ports["maps_in"], ports["maps_out"]
    stores = [transfer for transfer in engine.transfers("write") if not transfer[TO_RESULTS]]
    assert (maps_in.bytes_read, maps_in.bursts) == requested(engine.transfers("maps"), word_bytes)
    assert (maps_out.bytes_written, maps_out.bursts) == requested(stores, word_bytes)
    assert ports["schedule"].bytes_read == engine.file.stat().st_size
    assert sound.ddr_bytes_per_frame == sum(port.bytes_read + port.bytes_written for port in sound.ports)
    assert len(sound.region_cycles) == len(engine.groups) > 1


def test_stalls_and_deeper_pipelines_slow_it_without_failing_it(recording, sound):
    report = replay_recording(recording, Conditions(stall_share=0.5, depth_factor=2, seed=1))
    assert report.passed
    assert report.cycles_per_frame > 1.05 * sound.cycles_per_frame


@pytest.mark.parametrize(
    ("queue", "port", "access"), [("maps", "maps_in", READ), ("write", "maps_out", WRITE)]
)
def test_address_outside_a_port(engine, queue, port, access):
    engine.transfers(queue)[0][FIRST] = engine.port_words(port)
    assert found(engine.audit()) == [("out-of-bounds", engine.place(*access))]


def test_address_outside_the_eltwise_buffer(engine):
    last = engine.size("kBufferDepth") - 1
    engine.change_pass(lambda fields: fields.tag, buffer_address=lambda _: last)
    assert ("out-of-bounds", engine.place("engine/drain.hpp", r"buffer\[address\] = ")) in found(
        engine.audit()
    )


def test_address_outside_the_map_memory(engine):
    depth = engine.size("kMapDepth")
    engine.change_pass(lambda fields: fields.out_blocks > 1, block_advance=lambda _: depth)
    assert ("out-of-bounds", engine.place("engine/banks.hpp", r"= maps\[bank\]")) in found(engine.audit())


def test_read_that_could_overtake_its_write(engine):
    """The first two groups become one, which C simulation runs to the right result."""
    first, second = engine.groups[:2]
    work = np.flatnonzero(first[:, 1:].any(axis=1))[-1] + 1
    ends = len(engine.queues) - 1 + np.count_nonzero(first[work:, 0] == engine.queues.index("compute"))
    engine.groups[:2] = np.concatenate([first[:-ends], second]), first[-ends:]
    assert ("overtake", engine.place(*WRITE)) in found(engine.audit())


def test_read_of_a_map_before_any_write(engine):
    engine.groups[:2] = engine.groups[1::-1]
    assert ("unwritten", engine.place(*READ)) in found(engine.audit())


@pytest.mark.parametrize(("change", "rule"), [(-1, "empty-read"), (1, "left-over")])
def test_burst_of_the_wrong_length(engine, change, rule):
    engine.transfers("maps")[0][WORDS] += change
    assert rule in dict(found(engine.audit()))


def test_weights_that_arrive_over_those_in_use(engine):
    engine.change_pass(
        lambda fields: fields.weight_count and fields.table_words,
        ring_write_address=lambda fields: fields.weight_address,
    )
    assert ("dependence", engine.place(COMPUTE, "dependence variable=ring type=inter")) in found(
        engine.audit()
    )


def test_removed_partition_of_the_map_memory(engine, sound):
    engine.edit(COMPUTE, r"#pragma HLS array_partition variable=maps .*", "")
    report = engine.audit()
    assert found(report) == [("memory-ports", engine.place(COMPUTE, r"Array<.*> maps;"))]
    assert report.cycles_per_frame > 1.5 * sound.cycles_per_frame


def test_memory_that_is_not_static_is_lost_between_groups(engine):
    engine.edit(COMPUTE, r"static (?=Array<.*> ring;)", "")
    assert "unwritten" in dict(found(engine.audit()))
