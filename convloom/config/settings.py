"""The keys of a project file, their types and their defaults."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

PROJECT_FORMAT = 1
_MAX_CAMERA_SIDES = 2160, 3840

DataSource = str | os.PathLike[str] | NDArray[Any] | Mapping[str, NDArray[Any]]
"""Samples: the path of a file or folder, an array, or arrays named as in an .npz file."""


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _count_or_share(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"\s*\d+\s*", value):
        return int(value)
    if isinstance(value, str) and (share := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*%\s*", value)):
        if float(share[1]) > 100:
            raise ValueError("should be at most 100%")
        return f"{share[1]}%"
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise ValueError("should be a count such as 200, or a share such as 80%")
    return value


def _not_nothing(value: int | str) -> int | str:
    if float(str(value).rstrip("%")) == 0:
        raise ValueError("should be more than 0")
    return value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _in_order(value: object) -> object:
    """A list, or a mapping from 0, 1 and so on, as a data.yaml has it."""
    if not isinstance(value, Mapping):
        return _listed(value)
    by_number = {str(number): name for number, name in value.items()}
    if by_number.keys() != set(map(str, range(len(value)))):
        raise ValueError("should be a list, or be numbered from 0 without a gap")
    return [by_number[str(number)] for number in range(len(value))]


def _empty_if_blank(value: object) -> object:
    """A heading with nothing under it, as when its lines are commented out."""
    return {} if value is None else value


def _path_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike) or value == "":
        raise ValueError("should name a file or folder")
    text = os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if re.search(r"[\x00-\x1f\x85\u2028\u2029]", text):
        raise ValueError("should be in 'single quotes': in double quotes a backslash starts an escape")
    return text


def _board_text(value: object) -> str:
    if not value or not isinstance(value, str | os.PathLike):
        raise ValueError("should be a name from `convloom boards`, or the path of a board file")
    return _path_text(value)


Location = Annotated[Path, BeforeValidator(_path_text)]
Count = Annotated[int, BeforeValidator(_no_boolean), Field(gt=0)]
Real = Annotated[float, BeforeValidator(_no_boolean), Field(allow_inf_nan=False)]
Positive = Annotated[Real, Field(gt=0)]
Allowance = Annotated[int | str, BeforeValidator(_count_or_share)]
WeightBits = Annotated[int, Field(ge=2, le=8)]
ActivationBits = Annotated[int, Field(ge=2, le=16)]
Share = Annotated[Real, Field(gt=0, lt=1)]
ClassNames = Annotated[tuple[str, ...], BeforeValidator(_in_order), Field(min_length=1)]
PixelFormat = Literal["rgb", "bgr", "gray", "yuv444", "nv12"]
Fit = Literal["stretch", "crop", "letterbox", "letterbox-corner"]
Filter = Literal["pillow", "pillow-bicubic", "opencv"]
Goal = Literal["speed", "area", "latency"]
HeadKind = Literal["yolov8", "yolov5", "yolox"]


class Section(BaseModel):
    """A mapping in a file that a user types: unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank(cls, value: object) -> object:
        return _empty_if_blank(value)


class Budget(Section):
    """How much of the chip a design may take: counts, or shares such as "80%"."""

    dsp: Allowance = "80%"
    bram18: Allowance = "80%"
    uram: Allowance = "80%"
    lut: Annotated[Allowance, AfterValidator(_not_nothing)] = "70%"


class Camera(Section):
    """The size of the frames that the hardware receives, and resizes itself."""

    width: Count
    height: Count

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        shorter, longer = _MAX_CAMERA_SIDES
        if min(self.width, self.height) > shorter or max(self.width, self.height) > longer:
            raise ValueError(f"should be at most {longer}x{shorter}, or {shorter}x{longer}")
        return self


class Input(Section):
    """What the hardware receives. The model expects (pixel / divide_by - mean) / std."""

    pixels: PixelFormat | None = None
    trained_on: Literal["rgb", "bgr", "gray", "yuv444"] | None = None
    divide_by: Positive = 1.0
    mean: Annotated[tuple[Real, ...], BeforeValidator(_listed), Field(min_length=1)] = (0.0,)
    std: Annotated[tuple[Positive, ...], BeforeValidator(_listed), Field(min_length=1)] = (1.0,)
    shape: Annotated[tuple[Count, ...], Field(min_length=1)] | None = None
    fit: Fit = "stretch"
    resize: Count | None = None  # the shorter side before a crop, as in torchvision
    border: Annotated[int, BeforeValidator(_no_boolean), Field(ge=0, le=255)] = 114
    filter: Filter | None = None
    camera: Camera | None = None
    yuv_matrix: Literal["bt601", "bt709"] = "bt601"
    yuv_range: Literal["limited", "full"] = "limited"

    @property
    def normalises(self) -> bool:
        return self.divide_by != 1 or any(self.mean) or any(std != 1 for std in self.std)

    @property
    def chosen_filter(self) -> Filter:
        """Detectors are trained with OpenCV's, and most others with Pillow's."""
        return self.filter or ("opencv" if self.camera or self.fit.startswith("letterbox") else "pillow")

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.resize and self.fit != "crop":
            raise ValueError("needs `fit: crop` beside `resize`, which is the shorter side before that crop")
        if self.camera and self.pixels is None:
            raise ValueError("needs `pixels` beside `camera`: the format of the camera's frames")
        if self.camera and self.chosen_filter != "opencv":
            raise ValueError(
                "can have no other `filter` than opencv beside `camera`: the hardware has only that"
            )
        if self.camera and self.pixels == "nv12" and (self.camera.width % 2 or self.camera.height % 2):
            raise ValueError("needs an even width and height in `camera`, as NV12 frames have")
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.pixels is None and (self.normalises or self.trained_on):
            raise ValueError(
                "needs `pixels` beside trained_on, divide_by, mean or std, which apply to pictures"
            )
        if self.pixels in ("yuv444", "nv12") and self.trained_on is None:
            raise ValueError(f"needs `trained_on` (rgb, bgr, gray or yuv444) beside `pixels: {self.pixels}`")
        gray = (self.trained_on or self.pixels) == "gray"
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) != 1 and (gray or len(values) != 3):
                wanted = "one number for a gray model" if gray else "one number or three"
                raise ValueError(f"needs {wanted} in `{key}`, not {len(values)}; write decimals with a point")
        return self


class Detect(Section):
    """The model is a detector. A box needs more than this `score`, and at most this `iou` with a better one."""

    head: HeadKind
    score: Share = 0.25
    iou: Share = 0.45
    names: ClassNames | None = None


class Quantization(Section):
    policy: Literal["uniform", "smallest-range", "auto"] = "uniform"
    weight_bits: WeightBits = 8
    activation_bits: ActivationBits = 8
    low_bits: WeightBits = 4
    max_loss: Positive = 1.0


class LanePins(Section):
    """Unroll factors that the user fixed; the planner chooses the others."""

    window: Count | None = None
    in_: Count | None = Field(default=None, alias="in")
    out: Count | None = None
    pixels: Count | None = None


class TilePins(Section):
    m: Count | None = None
    n: Count | None = None
    rows: Count | None = None
    cols: Count | None = None


class LayerPins(Section):
    weight_bits: WeightBits | None = None
    activation_bits: ActivationBits | None = None
    lanes: LanePins = LanePins()
    tile: TilePins | None = None


class Settings(Section):
    """A whole project file. Paths are absolute once it is loaded."""

    format: Annotated[int, Field(ge=1, le=PROJECT_FORMAT)] = PROJECT_FORMAT
    model: Location
    board: Annotated[str, BeforeValidator(_board_text)]
    clock_mhz: Annotated[Real, Field(ge=1, le=1000)] | None = None
    architecture: Literal["auto", "stream", "tiled"] = "auto"
    interface: Literal["m_axi", "axis"] = "m_axi"
    budget: Budget = Budget()
    optimize: Goal = "speed"
    min_fps: Positive | None = None
    input: Input = Input()
    outputs: Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)] | None = None
    detect: Detect | None = None
    calibration: Location | None = None
    evaluation: Location | None = None
    quantization: Quantization = Quantization()
    unroll: Literal["optimal", "serial-fallback"] = "optimal"
    layers: Annotated[dict[str, LayerPins], BeforeValidator(_empty_if_blank)] = {}

    @model_validator(mode="after")
    def _detects_in_pictures(self) -> Self:
        if self.detect and not self.input.pixels:
            raise ValueError("needs `input.pixels` beside `detect`, since a detector takes pictures")
        return self

    def weight_bits(self, layer: str) -> int:
        return self.layers.get(layer, LayerPins()).weight_bits or self.quantization.weight_bits
