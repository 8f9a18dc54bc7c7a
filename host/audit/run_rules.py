"""Findings for what went wrong while the design ran: bad values, and runs that did not end well."""

import signal
from collections.abc import Iterator

from convloom.host.audit.findings import Finding
from convloom.host.audit.log import FaultRecord
from convloom.host.audit.run import FRAMES, Run

_UNDO = "undo the last edit; `make csim SANITIZE=1` in hls/ may show the cause"
_ENDINGS = ("crash", "endless", "out-of-memory", "beyond-port")


def check_run(run: Run) -> Iterator[Finding]:
    faults = run.log.faults
    for fault in faults:
        rule, message, remedy = _describe(fault)
        yield run.sources.blame(fault.trail).finding(
            rule, f"{run.process_name(fault.process)} {message}", remedy
        )
    if not run.log.finished and not (faults and faults[-1].kind in _ENDINGS):
        last = len(run.log.starts) - 1
        yield run.process_location(last).finding(
            "crash", f"the run ended early in {run.process_name(last)}", _UNDO
        )


def _describe(fault: FaultRecord) -> tuple[str, str, str]:
    value, limit = fault.value, fault.limit
    match fault.kind:
        case "overflow":
            needed = (value if value >= 0 else ~value).bit_length() + 1
            message = f"puts {value} into an Int<{limit}>, which would wrap"
            return "overflow", message, f"widen it: this value needs {needed} bits, and others may need more"
        case "index-overflow":
            return (
                "overflow",
                f"puts {value} into an Index<{limit}>, which would wrap",
                "widen it, or wrap it sooner",
            )
        case "unwritten":
            return "unwritten", "uses a value that nothing has written", "write it first, or select it away"
        case "out-of-bounds":
            return (
                "out-of-bounds",
                f"indexes a dimension of {limit} with {value}",
                "mend the index or the size",
            )
        case "beyond-port":
            message = f"accesses word {value} of a port that has {limit} for {FRAMES} frames"
            return "out-of-bounds", message, "mend the address, or k<Port>Words in hls/accelerator.hpp"
        case "endless":
            return "endless", "never finishes its frames", "see that every loop around this line can end"
        case "out-of-memory":
            return "crash", f"needs more than the {limit} GiB that the audit allows itself", _UNDO
    return "crash", f"crashes with {signal.Signals(value).name}", _UNDO
