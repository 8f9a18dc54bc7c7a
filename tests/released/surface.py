"""The public surface as a set of lines, written so that adding to the product only adds lines."""

import contextlib
import enum
import inspect
import io
import json
import typing

import typer

import convloom
from convloom.cli import main, make_app
from convloom.errors import ProjectError
from convloom.host.runtime.driver import Accelerator

_KEYED_BY_NAME = {"beats_read", "beats_written"}  # their keys are a design's own

# The least that `synth` reads as a report, with one loop.
_CSYNTH = """<profile>
<ReportVersion><Version>2023.2</Version></ReportVersion>
<UserAssignments><Part>none</Part><TopModelName>other</TopModelName>
<TargetClockPeriod>4</TargetClockPeriod><ClockUncertainty>1</ClockUncertainty></UserAssignments>
<PerformanceEstimates>
<SummaryOfTimingAnalysis><EstimatedClockPeriod>2</EstimatedClockPeriod></SummaryOfTimingAnalysis>
<SummaryOfLoopLatency><steps><TripCount>8</TripCount></steps></SummaryOfLoopLatency>
</PerformanceEstimates>
<AreaEstimates><Resources><DSP>1</DSP><BRAM_18K>0</BRAM_18K><LUT>1</LUT><FF>1</FF></Resources>
<AvailableResources><FF>2</FF></AvailableResources></AreaEstimates>
</profile>"""


def _signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    yield f"{name} requires ({', '.join(each.name for each in parameters if each.default is each.empty)})"
    for place, each in enumerate(parameters):
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{name} takes {each.name}{default}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at {place}"


def _attributes(name, value):
    for key in dir(value):
        # What a tuple or a pydantic model inherits is not ours to keep.
        if not key.startswith(("_", "model_")) and not _is_inherited(type(value), key):
            yield f"{name}.{key}"
            if inspect.ismethod(member := getattr(value, key)):
                yield from _signature(f"{name}.{key}", member)


def _is_inherited(kind, key):
    return any(key in vars(base) for base in kind.__mro__ if not base.__module__.startswith("convloom"))


def _keys(name, value):
    if isinstance(value, list):
        for item in value:
            yield from _keys(f"{name}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{name}.{key}"
            if key not in _KEYED_BY_NAME:
                yield from _keys(f"{name}.{key}", item)


def _commands():
    """From the functions' annotations: what typer makes of them differs between its versions."""
    if _output("--version").startswith("convloom "):
        yield "$ convloom --version"
    for command in make_app().registered_commands:
        name = f"$ convloom {command.name or command.callback.__name__}"
        parameters = inspect.signature(command.callback).parameters.values()
        required = sum(each.default is each.empty for each in parameters)
        # A call that gave more values than are now required still works.
        yield from (f"{name} requires {count} value(s)" for count in range(required, len(parameters) + 1))
        for place, each in enumerate(parameters):
            kind, info = typing.get_args(each.annotation)
            if isinstance(info, typer.models.ArgumentInfo):
                yield f"{name} takes {each.name} at {place}"
                continue
            flags = [flag for flag in (info.default, *info.param_decls) if isinstance(flag, str)]
            for flag in flags or ["--" + each.name.replace("_", "-")]:
                yield f"{name} {flag}"
                yield f"{name} {flag}" + (
                    "" if each.default is each.empty else f", by default {each.default}"
                )
                if isinstance(kind, enum.EnumType):
                    yield from (f"{name} {flag} {choice}" for choice in kind)
                if "list[" in str(kind):
                    yield f"{name} {flag} repeats"


def _output(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([str(argument) for argument in arguments])
    return out.getvalue()


def _json(command, *arguments):
    return _keys(f"$ convloom {command} --json: ", json.loads(_output(command, *arguments, "--json")))


def surface(folder, scratch):
    """`folder` holds a project and its built folder."""
    lines = {f"convloom.{name}" for name in convloom.__all__ if hasattr(convloom, name)} | set(_commands())
    for name in convloom.__all__:
        if inspect.isfunction(function := getattr(convloom, name)):
            lines.update(_signature(f"convloom.{name}", function))
    for name, member in inspect.getmembers(Accelerator, inspect.isfunction):
        if not name.startswith("_") or name == "__init__":
            lines.update(_signature(f"driver.Accelerator.{name}", member))

    project, design = convloom.load(folder), convloom.Design.open(folder / "built")
    plan, audit, sweep = convloom.plan(project), design.audit(), convloom.explore(project)
    tiled = "architecture=tiled", "interface=m_axi", "budget.dsp=40"
    values = {
        "project": project,
        "project.settings": project.settings,
        "stream plan": plan,
        "tiled plan": convloom.plan(convloom.load(folder, tiled)),
        "plan.layers[]": plan.layers[0],
        "plan.resources": plan.resources,
        "design": design,
        "evaluation": design.evaluate(on="reference"),
        "layer_errors": design.layer_errors(),
        "audit": audit,
        "audit.processes[]": audit.processes[0],
        "exploration": sweep,
        "exploration.points[]": sweep.points[0],
        "error": ProjectError("", remedy=""),
    }
    for name, value in values.items():
        lines.update(_attributes(name, value))

    lines.update(_json("plan", folder), _json("boards"), _json("audit", design.folder))
    lines.update(_keys("$ convloom plan --json: ", json.loads(json.dumps(values["tiled plan"].to_json()))))
    lines.update(_json("plan", folder, "--set", "budget.lut=1"))
    lines.update(_json("eval", design.folder, "--on", "reference", "--layers"))
    lines.update(_json("explore", folder, "-o", scratch / "sweep", "--fps", 1, "--board", "kv260"))
    (report := scratch / "csynth.xml").write_text(_CSYNTH)
    lines.update(_json("synth", design.folder, "--report", report))
    return lines
