"""The figures that a run gives without a replay: resources, traffic, and each process's work."""

from collections.abc import Sequence

from convloom.host.audit.channels import Channel
from convloom.host.audit.findings import Finding
from convloom.host.audit.log import MemoryRecord
from convloom.host.audit.memory_rules import is_used, memory_name
from convloom.host.audit.multipliers import multiplier_cost
from convloom.host.audit.report import Audit, FifoAudit, MemoryUse, ProcessAudit
from convloom.host.audit.run import FRAMES, Run
from convloom.host.audit.storage import fifo_cost, memory_cost, memory_place
from convloom.host.audit.timetable import Pace
from convloom.planner.memories import adapter_cost
from convloom.planner.resources import Resources, total


def count(run: Run, channels: Sequence[Channel], paces: Sequence[Pace], findings: Sequence[Finding]) -> Audit:
    ports = channels[: len(run.log.ports)]
    return Audit(
        findings=tuple(findings),
        ddr_bytes_per_frame=sum(len(end.steps) * port.bits // 8 for port in ports for end in port.ends)
        // FRAMES,
        fabric_multipliers=sum(one.copies for one in run.log.multipliers if one.in_fabric),
        resources=_resources(run, ports),
        processes=tuple(_process(run, channels, number, pace) for number, pace in enumerate(paces)),
        fifos=tuple(
            FifoAudit(name=channel.name, bits=channel.bits, depth=channel.stream.depth)
            for channel in channels
            if channel.stream
        ),
    )


def _resources(run: Run, ports: Sequence[Channel]) -> Resources:
    adapters: dict[
        tuple[str, bool], int
    ] = {}  # one for each direction of a bundle, as wide as its widest port
    for port, channel in zip(run.ports, ports, strict=False):
        for end in channel.ends:
            adapters[port.bundle, end.is_write] = max(
                channel.bits, adapters.get((port.bundle, end.is_write), 0)
            )
    return total(
        [
            multiplier_cost(run.log.multipliers, run.dsp_shape),
            Resources(lut=sum(process.adder_bits for process in run.log.processes)),
            *(memory_cost(memory, run.sources) for memory in filter(is_used, run.log.memories)),
            *(fifo_cost(stream, run.sources) for stream in run.log.streams),
            *(Resources(bram18=adapter_cost(bits).bram18) for bits in adapters.values()),
        ]
    )


def _process(run: Run, channels: Sequence[Channel], number: int, pace: Pace) -> ProcessAudit:
    record = run.log.processes[number]
    ends = [end for end in run.log.ends if end.process == number]
    beats = [
        {channels[end.channel].name: len(end.steps) // FRAMES for end in ends if end.is_write == is_write}
        for is_write in (False, True)
    ]
    return ProcessAudit(
        name=run.process_name(number),
        kernel=run.sources.calls[record.site].function,
        iterations_per_frame=pace.iterations_per_frame,
        extra_iterations=pace.extra_iterations,
        interval=pace.interval,
        pipeline_depth=record.depth,
        dsp=multiplier_cost((one for one in run.log.multipliers if one.process == number), run.dsp_shape).dsp,
        beats_read=beats[False],
        beats_written=beats[True],
        memories=tuple(_memory(run, memory) for memory in run.log.memories if number in memory.readers),
    )


def _memory(run: Run, memory: MemoryRecord) -> MemoryUse:
    return MemoryUse(
        name=memory_name(run, memory),
        is_rom=bool(memory.is_rom),
        place=memory_place(memory, run.sources),
        banks=memory.banks,
        words=memory.words,
        bits=memory.bits,
        reads_per_iteration=memory.per_iteration[0],
        writes_per_iteration=memory.per_iteration[1],
    )
