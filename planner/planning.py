"""From an imported model, its calibration samples and the settings to a plan, in the architecture that suits."""

from dataclasses import replace

from convloom.config.settings import LanePins, LayerPins, Settings
from convloom.errors import FitError, ModelError, ProjectError, did_you_mean
from convloom.network.fake_quantization import FakeQuantize
from convloom.network.geometry import Tensor
from convloom.network.model import Model
from convloom.network.nodes import Clipped, Conv, MatrixProduct, Windowed
from convloom.network.quantized_model import QuantizedModel
from convloom.planner.board_limits import warn_of_large_buffers, with_room_for_interconnect
from convloom.planner.link import MAX_OUTPUTS
from convloom.planner.plan import Plan
from convloom.planner.quantization import quantize
from convloom.planner.quantization.memo import Memo, Remembered
from convloom.planner.quantization.policies.automatic import plan_automatically
from convloom.planner.quantization.prequantized.model import import_quantization
from convloom.planner.quantization.sample_checks import check_samples
from convloom.planner.request import Request
from convloom.planner.stream.obstacles import first_obstacle
from convloom.planner.stream.planning import StreamPlanner
from convloom.planner.target.boards import Board, find_board
from convloom.planner.tiled.planning import TiledPlanner
from convloom.planner.wish import held_to_rate
from convloom.util.progress import working


def check_settings(model: Model, settings: Settings) -> None:
    """Refuse pins that do not suit their layer, and keys that ask for different architectures."""
    nodes = {node.name: node for node in model.graph.nodes if not isinstance(node, FakeQuantize)}
    for name, pins in settings.layers.items():
        if name not in nodes:
            raise ProjectError(
                f"layers.{name}: the model has no layer of that name",
                cause="a BatchNorm, ReLU or Clip is part of the layer before it",
                remedy=did_you_mean(name, nodes, "{!r}") + "`convloom plan` lists the layers",
            )
        usable = {"weight_bits", "lanes"} if isinstance(nodes[name], Conv) else set()
        usable |= {"activation_bits"} if isinstance(nodes[name], Clipped) else set()
        usable |= {"tile"} if isinstance(nodes[name], Clipped | Windowed) else set()
        for key in LayerPins.model_fields:
            if key not in usable and getattr(pins, key) != getattr(LayerPins(), key):
                raise ProjectError(
                    f"layers.{name}.{key}: this {type(nodes[name]).__name__} layer has no such setting",
                    remedy="remove that key",
                )
    _demanded(settings)


def _demanded(settings: Settings) -> tuple[str, str] | None:
    """The architecture that the settings leave, and the key that rules out the other."""
    demands = [
        (settings.architecture, "architecture", settings.architecture != "auto"),
        ("stream", "interface", settings.interface == "axis"),
        ("stream", "unroll", settings.unroll != "optimal"),
    ]
    for name, pins in settings.layers.items():
        demands.append(("stream", f"layers.{name}.lanes", pins.lanes != LanePins()))
        demands.append(("tiled", f"layers.{name}.tile", bool(pins.tile)))
    keys = [(architecture, key) for architecture, key, is_set in demands if is_set]
    for architecture, key in keys:
        if architecture != keys[0][0]:
            raise ProjectError(
                f"{key}: a {keys[0][0]} design has no such setting",
                cause=f"{keys[0][1]} asks for a {keys[0][0]} design",
                remedy="remove one of those two keys",
            )
    return keys[0] if keys else None


def _check_board(board: Board, settings: Settings) -> None:
    """Refuse a budget, a clock or an architecture that the board does not have."""
    board.allowance(settings.budget)
    if board.top_level:
        board.top_level.pll(settings.clock_mhz or board.clock_mhz)
    if not board.memory_gb_per_s and (demand := _demanded(settings)) and demand[0] == "tiled":
        raise ProjectError(
            f"{demand[1]}: the tiled engine cannot run on the {board.name}",
            cause="it keeps its weights and maps in external memory, and this board has no memory port",
            remedy=f"remove `{demand[1]}` to get a stream design, or choose a board with a memory port",
        )


def make_plan(model: Model, samples: Tensor | None, settings: Settings, labels: Tensor | None = None) -> Plan:
    """Only a prequantized model may be without calibration `samples`."""
    check_settings(model, settings)
    plan = held_to_rate(plan_on(find_board(settings.board), model, samples, settings, labels), settings)
    if plan.fits:
        warn_of_large_buffers(plan)
    return plan


def plan_on(
    board: Board, model: Model, samples: Tensor | None, settings: Settings, labels: Tensor | None
) -> Plan:
    _check_board(board, settings)  # before the slow steps
    macs = layer_macs(model)

    def design(quantized: QuantizedModel) -> Plan:
        with working("Planning"):
            return choose_design(Request(model=quantized, layer_macs=macs, settings=settings, board=board))

    if model.is_prequantized or settings.quantization.policy != "auto":
        return design(integer_model(model, samples, settings))
    assert samples is not None
    check_samples(model.graph, samples, settings.input)
    return plan_automatically(model, samples, labels, settings, design)


def layer_macs(model: Model) -> dict[str, int]:
    return {
        node.name: node.shape.size * (node.weights[0].size if isinstance(node, Conv) else node.length)
        for node in model.graph.nodes
        if isinstance(node, Conv | MatrixProduct)
    }


def integer_model(model: Model, samples: Tensor | None, settings: Settings) -> QuantizedModel:
    """For every policy but auto, whose bits depend on the designs that they give."""
    if model.is_prequantized:
        return import_quantization(model, samples, settings)
    assert samples is not None
    check_samples(model.graph, samples, settings.input)
    found = Memo(model, samples, settings).recall(
        "model", lambda: Remembered(quantize(model, samples, settings))
    )
    assert found.model
    return found.model


def choose_design(request: Request) -> Plan:
    _check_board(request.board, request.settings)
    choose = _choose_core if request.board.memory_gb_per_s else _stream_without_memory
    return with_room_for_interconnect(request, choose)


def _stream_without_memory(request: Request) -> Plan:
    """Its ports are streams, whatever `interface` says."""
    if request.board.top_level and (count := len(request.model.graph.outputs)) > MAX_OUTPUTS:
        raise ProjectError(
            f"the model has {count} outputs, and the serial link of the {request.board.name} carries {MAX_OUTPUTS}",
            remedy="name fewer under `outputs`",
        )
    if obstacle := first_obstacle(request.model):
        raise obstacle.error("choose a board with a memory port, which the tiled engine needs")
    settings = request.settings.model_copy(update={"interface": "axis"})
    stream = StreamPlanner(replace(request, settings=settings))
    plan = stream.best() or stream.smallest(engine_fits=False)
    reason = f"the {request.board.name} has no memory port, which m_axi and the tiled engine need"
    if not (problem := plan.problem):
        return replace(plan, reason=reason)
    cause = f"{problem.cause}\nall weights must stay on the chip: {reason}"
    return replace(plan, problem=FitError(problem.message, cause=cause, remedy=problem.remedy))


def _choose_core(request: Request) -> Plan:
    demand = _demanded(request.settings)
    if demand is None:
        return _better(request)
    architecture, key = demand
    plan: Plan
    if architecture == "tiled":
        tiled = TiledPlanner(request)
        plan = tiled.best() or tiled.smallest()
    elif obstacle := first_obstacle(request.model):
        raise obstacle.error(f"remove `{key}`, to get the tiled engine")
    else:
        stream = StreamPlanner(request)
        plan = stream.best() or stream.smallest(engine_fits=_only_architecture_prevents_engine(request))
    if key == "architecture":
        return plan
    setting = f"{key}: {getattr(request.settings, key)}" if key in Settings.model_fields else key
    return replace(plan, reason=f"the project sets `{setting}`, which no other architecture offers")


def _only_architecture_prevents_engine(request: Request) -> bool:
    try:
        _demanded(request.settings.model_copy(update={"architecture": "tiled"}))
        return bool(TiledPlanner(request).fastest())
    except (ModelError, ProjectError):
        return False


def _better(request: Request) -> Plan:
    """Plans both architectures."""
    tiled = TiledPlanner(request)
    if obstacle := first_obstacle(request.model):
        return replace(tiled.best() or tiled.smallest(), reason=f"{obstacle.message}: {obstacle.cause}")
    stream = StreamPlanner(request)
    try:
        engine = tiled.best()
    except ModelError as error:
        return replace(stream.best() or stream.smallest(engine_fits=False), reason=error.message)
    if not stream.weights_fit:
        reason = "a stream design keeps all weights on chip, and these exceed the budget"
        return replace(engine or tiled.smallest(), reason=reason)
    pipeline = stream.best(engine)
    if pipeline and engine:
        better, worse = sorted((pipeline, engine), key=request.wish.rank)
        return replace(
            better, reason=f"the best {worse.architecture} design {request.wish.shortcoming(worse)}"
        )
    if found := pipeline or engine:
        reason = "no tiled design fits the budget" if pipeline else "no stream design as fast fits the budget"
        return replace(found, reason=reason)
    return stream.smallest(engine_fits=False)
