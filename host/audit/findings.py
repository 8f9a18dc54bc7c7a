"""What the audit reports: one fault, where it is, and what to do about it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    file: str  # relative to the built folder, such as "hls/accelerator.cpp"
    line: int  # from 1
    message: str
    remedy: str
