"""The compiler's pipeline: a project to a plan, and a plan to a checked folder."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from convloom.compiler.contents import folder_contents
from convloom.compiler.design import Design
from convloom.compiler.figures import gather_figures, write_report
from convloom.compiler.inputs import check_spared, project_inputs
from convloom.compiler.planning import plan_for, read_inputs
from convloom.compiler.reuse import BuiltHardware
from convloom.compiler.staging import check_replaceable, staged_folder
from convloom.compiler.verification import check_audit, check_simulation, make_vectors
from convloom.config.project import Project
from convloom.data import Samples, open_samples
from convloom.data.sources import source_files
from convloom.evaluate.accuracy import check_accuracy, random_samples
from convloom.evaluate.detection.drawing import report_pictures
from convloom.evaluate.evaluation import Evaluation
from convloom.evaluate.prequantized import FileComparison
from convloom.host.audit import Audit
from convloom.host.sim.toolchain import find_compiler
from convloom.network.model import Model
from convloom.planner.plan import Plan
from convloom.planner.reuse import plan_on_built

_MAX_KEPT_BYTES = 16 << 20  # of evaluation data in a built folder


@dataclass(frozen=True, kw_only=True, eq=False)
class Build:
    """What a build made and measured."""

    plan: Plan
    design: Design
    audit: Audit
    accuracy: Evaluation
    accuracy_data: str  # "evaluation", "calibration" or "random"
    file_comparison: FileComparison | None  # for a prequantized model
    test_frames: int
    reused: BuiltHardware | None


def build(
    project: Project,
    folder: str | os.PathLike[str],
    *,
    force: bool = False,
    hardware: str | os.PathLike[str] | None = None,
) -> Design:
    """Plan, render, compile and check a design. `force` gives up edits in a built folder, and names them.

    `hardware` is a built folder whose engine is kept as it is, so that its bitstream runs this model too.
    """
    return run_build(
        project, Path(folder), force=force, hardware=None if hardware is None else Path(hardware)
    ).design


def run_build(project: Project, folder: Path, *, force: bool, hardware: Path | None = None) -> Build:
    reused = BuiltHardware.open(hardware) if hardware else None
    bitstream = reused.bitstream if reused else {}
    if reused:
        reused.check_apart(folder)
    check_spared(project_inputs(project), folder)
    check_replaceable(folder, force=force, carried=bitstream)

    # Import the model, and open the data.
    model, calibration = read_inputs(project)
    if model.head:  # only now is it known which files a data.yaml or a COCO file stands for
        listed = (source_files(source, model.head) for source in (project.calibration, project.evaluation))
        check_spared(itertools.chain(*listed), folder)
    evaluation = open_evaluation(project, model)
    kept = evaluation.subset(max_bytes=_MAX_KEPT_BYTES).load() if evaluation else None

    # Quantize, and choose the design.
    planned: Plan
    if reused:
        samples = calibration.samples if calibration else None
        planned = plan_on_built(reused.blueprint, reused.build_id, model, samples, project.settings)
    else:
        planned = plan_for(model, calibration, project)
    if planned.problem:
        raise planned.problem
    find_compiler()  # without one, fail before the slow steps

    # Compare the integer model with the float one.
    examples = calibration or kept or random_samples(planned.model)
    accuracy_data = "evaluation" if evaluation else "calibration" if calibration else "random"
    accuracy, levels, file_comparison = check_accuracy(
        model, planned.model, evaluation or examples, examples, project.settings
    )

    # Generate the files.
    vectors = make_vectors(planned, examples)
    files = folder_contents(project, planned, vectors, evaluation, kept)
    if reused:
        reused.check_sources(files)

    # Simulate, audit and report. The files reach `folder` only if all of this passes.
    with staged_folder(folder, files, force=force, carried=bitstream) as staged:
        check_simulation(staged, planned.model, vectors)
        design = Design.open(staged)
        audit = check_audit(design)
        figures = gather_figures(project.name, planned, audit, accuracy, accuracy_data, levels)
        pictures = report_pictures(evaluation or examples, planned.model)
        write_report(design, figures | {"pictures": pictures} if pictures else figures)

    return Build(
        plan=planned,
        design=Design.open(folder),
        audit=audit,
        accuracy=accuracy,
        accuracy_data=accuracy_data,
        file_comparison=file_comparison,
        test_frames=len(vectors.inputs),
        reused=reused,
    )


def open_evaluation(project: Project, model: Model) -> Samples | None:
    if project.evaluation is None:
        return None
    return open_samples(project.evaluation, model.graph.input, project.settings.input, model.head)
