"""The two checks that a new folder must pass: C simulation against the reference on a few frames, and the audit."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from convloom.compiler.crosscheck import SLOWER_THAN_PLAN, disagreements
from convloom.compiler.design import Design
from convloom.data import Dataset
from convloom.errors import CheckError, ConvloomWarning
from convloom.host.audit import Audit
from convloom.host.sim.csim import Simulator
from convloom.network.geometry import Tensor
from convloom.network.quantized import code_range
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.plan import Plan
from convloom.util.progress import working

_OUR_FAULT = "this is a fault in Convloom; please report it with the model and the project file"
_REAL_TEST_FRAMES = {"stream": 2, "tiled": 1}


class Vectors(NamedTuple):
    inputs: Tensor  # codes
    expected: list[Tensor]  # the reference's codes, for each output port


def make_vectors(planned: Plan, data: Dataset) -> Vectors:
    """Real samples, and one of random extremes."""
    model = planned.model
    real = model.frames(data.subset(_REAL_TEST_FRAMES[planned.architecture]).samples)
    ends = code_range(model.encodings[model.graph.input.tensor].bits)
    extremes = np.random.default_rng(0).choice(np.array(ends, real.dtype), real[:1].shape)
    if model.input.pixels == "nv12":
        extremes[..., 1:] = extremes[:, ::2, ::2, 1:].repeat(2, axis=1).repeat(2, axis=2)
    codes = np.concatenate([real, extremes])[: planned.most_frames]
    return Vectors(codes, model.run_frames(codes))


def check_simulation(folder: Path, model: QuantizedModel, vectors: Vectors) -> None:
    with working("Compiling the C simulation"):
        found = Simulator(folder / "hls").run(vectors.inputs)
    for port, simulated, reference in zip(model.graph.outputs, found, vectors.expected, strict=True):
        if wrong := np.count_nonzero(simulated != reference.reshape(simulated.shape)):
            raise CheckError(
                f"C simulation differs from the reference in {wrong:,} values of output {port.name!r}",
                remedy=_OUR_FAULT,
            )


def check_audit(design: Design) -> Audit:
    audit = design.audit()
    # The code is as generated, so a rate that differs is the estimate's fault, and only a warning below.
    audit = replace(audit, findings=tuple(one for one in audit.findings if one.rule != SLOWER_THAN_PLAN))
    if not audit.passed:
        findings = (f"{finding.file}:{finding.line}: {finding.message}" for finding in audit.findings)
        raise CheckError("the design fails its audit", cause="\n".join(findings), remedy=_OUR_FAULT)
    if differences := disagreements(audit, design.plan):
        warnings.warn(
            f"the audit differs from the plan: {'; '.join(differences)}", ConvloomWarning, stacklevel=2
        )
    return audit
