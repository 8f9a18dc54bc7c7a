"""The audit's counts, which come from the C++ alone, held against a folder's plan.json."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from convloom.host.audit import Audit, Finding
from convloom.planner.target.resources import RESOURCE_LABELS

SLOWER_THAN_PLAN = "slower-than-plan"
_RESIZER = "Camera"  # the audit names a process after its constants

# A share of the cycles, or if that is less, a number of them: an engine may wait for a few bursts more or fewer.
_CYCLE_TOLERANCE = {"stream": (0.02, 0), "tiled": (0.05, 250)}
# A stream design's latency may differ by a share, for waits at full FIFOs, and by two stages of each pipeline.
_LATENCY_SHARE, _DEPTH_TOLERANCE = 0.02, 2


def within_budget(audit: Audit, plan: Mapping[str, Any]) -> Audit:
    """The audit, with a finding for each resource that the code takes more of than the budget allows."""
    findings = [
        Finding(
            rule="over-budget",
            file="hls/accelerator.cpp",
            line=1,
            message=f"the code takes {count:,} {RESOURCE_LABELS[key]} and the budget allows {plan['budget'][key]:,}",
            remedy=f"undo the edit, or raise budget.{key} and build again",
        )
        for key, count in audit.resources._asdict().items()
        if count > plan["budget"][key]
    ]
    return replace(audit, findings=(*audit.findings, *findings))


def within_rate(audit: Audit, plan: Mapping[str, Any], as_built: Mapping[str, Any]) -> Audit:
    """The audit, with a finding if the code takes more cycles for a frame than planned.

    `as_built` is the build's own audit as JSON, or empty. It tells which process has changed. A build that was
    slower than its plan warned of it, and its folder answers to the rate that it reported.
    """
    planned = max(plan["cycles_per_frame"], as_built.get("cycles_per_frame") or 0)
    cycles = audit.cycles_per_frame
    if cycles is None or cycles <= planned + cycle_tolerance(plan, planned):
        return audit
    before = {(one["name"], one["kernel"]): _busy_cycles(one) for one in as_built.get("processes", ())}
    slowed = [
        one for one in audit.processes if _busy_cycles(asdict(one)) > before.get((one.name, one.kernel), 0)
    ]
    if not slowed and any(finding.rule == "throttle" for finding in audit.findings):
        return audit  # that finding names the cause
    process = max(slowed or audit.processes, key=lambda one: _busy_cycles(asdict(one)))
    name = process.name if process.name == process.kernel else f"{process.kernel}<{process.name}>"
    message = (
        f"a frame takes {cycles:,} cycles and the plan has {plan['cycles_per_frame']:,}: "
        f"{'' if slowed else 'the busiest process, '}{name} runs {process.iterations_per_frame:,} iterations "
        f"at II={process.interval}"
    )
    remedy = "bring this loop back to II=1" if process.interval > 1 else "undo the edit that added cycles"
    finding = Finding(SLOWER_THAN_PLAN, process.file, process.line, message, remedy)
    return replace(audit, findings=(*audit.findings, finding))


def _busy_cycles(process: Mapping[str, Any]) -> int:
    steps = process["iterations_per_frame"] * process["interval"]
    return int(steps + process["loop_entries"] * process["pipeline_depth"])


def cycle_tolerance(plan: Mapping[str, Any], cycles: int) -> float:
    share, min_cycles = _CYCLE_TOLERANCE[plan["architecture"]]
    return max(share * cycles, min_cycles)


def _stream_steps(audit: Audit, plan: Mapping[str, Any]) -> list[str]:
    """The processes whose iterations differ. Where a pipeline drains, its depth is among them."""
    planned = {process["name"]: (process["cycles"], process["lead_cycles"]) for process in plan["processes"]}
    counted = {
        process.name: (process.iterations_per_frame, process.extra_iterations) for process in audit.processes
    }
    for process in plan["processes"]:
        name, slack = process["name"], _DEPTH_TOLERANCE * process.get("drains", 0)
        if name in counted and abs(counted[name][0] - process["cycles"]) <= slack:
            counted[name] = process["cycles"], counted[name][1]
    return [
        f"{name} has {counted.get(name)} iterations for each frame and each call, planned {planned.get(name)}"
        for name in sorted(planned.keys() | counted.keys())
        if planned.get(name) != counted.get(name)
    ]


def _engine_steps(audit: Audit, plan: Mapping[str, Any]) -> list[str]:
    """The same, for the process that has the array."""
    counted = [each.iterations_per_frame for each in audit.processes if each.dsp and each.name != _RESIZER]
    planned = plan["engine"]["iterations"]
    return (
        [] if counted == [planned] else [f"the array's process has {counted} iterations, planned {planned}"]
    )


def disagreements(audit: Audit, plan: Mapping[str, Any], *, with_latency: bool = True) -> list[str]:
    """Where the code is not what the plan says. A folder that nobody has edited has none."""
    is_stream, cycles = plan["architecture"] == "stream", plan["cycles_per_frame"]
    found = (_stream_steps if is_stream else _engine_steps)(audit, plan)
    tolerance = cycle_tolerance(plan, cycles)
    if audit.cycles_per_frame is None or abs(audit.cycles_per_frame - cycles) > tolerance:
        found.append(f"{audit.cycles_per_frame} cycles per frame, planned {cycles}")
    if is_stream and with_latency:  # an engine's is its cycles
        latency = plan["latency_cycles"]
        slack = _LATENCY_SHARE * latency + _DEPTH_TOLERANCE * len(plan["processes"])
        if audit.latency_cycles is None or abs(audit.latency_cycles - latency) > slack:
            found.append(f"a latency of {audit.latency_cycles} cycles, planned {latency}")
    for key in ("ddr_bytes_per_frame", "fabric_multipliers"):
        if getattr(audit, key) != plan[key]:
            found.append(f"{key} is {getattr(audit, key)}, planned {plan[key]}")
    for key, count in audit.resources._asdict().items():
        estimate = plan["resources"][key]
        if count > estimate if key == "lut" else count != estimate:  # the audit's LUTs are a floor
            found.append(f"{count} {RESOURCE_LABELS[key]}, planned {estimate}")
    return found
