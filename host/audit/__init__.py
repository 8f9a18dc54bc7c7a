"""Hardware checks on a built folder's C++: that it fits, keeps its rate and cannot deadlock."""

from convloom.host.audit.depths import least_depth, least_depths
from convloom.host.audit.findings import Finding
from convloom.host.audit.replay import UNBOUNDED, Conditions, Timing, replay
from convloom.host.audit.report import Audit, FifoAudit, MemoryUse, PortAudit, ProcessAudit
from convloom.host.audit.verdict import Recording, audit, judge, record

__all__ = [
    "UNBOUNDED",
    "Audit",
    "Conditions",
    "FifoAudit",
    "Finding",
    "MemoryUse",
    "PortAudit",
    "ProcessAudit",
    "Recording",
    "Timing",
    "audit",
    "judge",
    "least_depth",
    "least_depths",
    "record",
    "replay",
]
