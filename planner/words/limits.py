"""What holds a design back, in words, for each value of `Plan.limited_by`."""

from convloom.planner.target.resources import RESOURCE_LABELS

LIMITS = {key: f"the budget of {label} (budget.{key})" for key, label in RESOURCE_LABELS.items()} | {
    "all": "several budgets at once",
    "lanes": "the lanes of the slowest layer: its pins, or the widest word",
    "bandwidth": "the external memory's bandwidth",
    "clock": "the clock: it takes a frame in every cycle",
    "fifos": "the memory that the FIFOs need (budget.bram18, budget.lut)",
    "shape": "the layers' shapes, which would leave a larger array idle",
    "hardware": "the hardware that is reused",
    "area": "the wish for the least area (optimize, min_fps)",
    "latency": "the wish for the least latency (optimize)",
    "rule": "the serial-fallback rule",
}
