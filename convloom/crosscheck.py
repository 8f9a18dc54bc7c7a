"""The audit's counts, which come from the C++ alone, held against a folder's plan.json."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from convloom.host.audit import Audit, Finding
from convloom.planner.resources import RESOURCE_LABELS

# A share of the cycles, or if that is less, a number of them: an engine may wait for a few bursts more or fewer.
_CYCLE_TOLERANCE = {"stream": (0.02, 0), "tiled": (0.05, 250)}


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


def _stream_steps(audit: Audit, plan: Mapping[str, Any]) -> tuple[list[str], int]:
    """The processes whose iterations differ, and the cycles to expect."""
    planned = {process["name"]: (process["cycles"], process["lead_cycles"]) for process in plan["processes"]}
    counted = {
        process.name: (process.iterations_per_frame, process.extra_iterations) for process in audit.processes
    }
    found = [
        f"{name} has {counted.get(name)} iterations for each frame and each call, planned {planned.get(name)}"
        for name in sorted(planned.keys() | counted.keys())
        if planned.get(name) != counted.get(name)
    ]
    # The replay's memory is never the limit, so it answers to the slowest process.
    return found, max(iterations for iterations, _ in planned.values())


def _engine_steps(audit: Audit, plan: Mapping[str, Any]) -> tuple[list[str], int]:
    """The same, for the process that has the multipliers."""
    counted = [process.iterations_per_frame for process in audit.processes if process.dsp]
    planned = plan["engine"]["iterations"]
    found = (
        [] if counted == [planned] else [f"the array's process has {counted} iterations, planned {planned}"]
    )
    return found, plan["cycles_per_frame"]


def disagreements(audit: Audit, plan: Mapping[str, Any]) -> list[str]:
    """Where the code is not what the plan says. A folder that nobody has edited has none."""
    found, cycles = (_stream_steps if plan["architecture"] == "stream" else _engine_steps)(audit, plan)
    share, least = _CYCLE_TOLERANCE[plan["architecture"]]
    if audit.cycles_per_frame is None or abs(audit.cycles_per_frame - cycles) > max(share * cycles, least):
        found.append(f"{audit.cycles_per_frame} cycles per frame, planned {cycles}")
    for key in ("ddr_bytes_per_frame", "fabric_multipliers"):
        if getattr(audit, key) != plan[key]:
            found.append(f"{key} is {getattr(audit, key)}, planned {plan[key]}")
    for key, count in audit.resources._asdict().items():
        estimate = plan["resources"][key]
        if count > estimate or (key == "dsp" and count != estimate):
            found.append(f"{count} {RESOURCE_LABELS[key]}, planned {estimate}")
    return found
