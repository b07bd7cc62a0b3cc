"""Every setting, declared once. ROS parameters, command-line flags and keyword arguments are generated from these."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from usv_derain.core.options import CommaSeparated, NameList, Options

Stage = Literal["derain", "dehaze", "detect"]
NameOrPath = Annotated[
    str, BeforeValidator(lambda value: "" if value is None else str(value) if isinstance(value, Path) else value)
]
FrameName = Annotated[NameOrPath, AfterValidator(lambda name: "" if name == "none" else name.strip().lstrip("/"))]
AUTO_WHOLE_FRAME_SIZE = 640


def parse_class_confidence(entries: tuple[str, ...]) -> dict[str, float]:
    """Return the thresholds of `CLASS=SCORE` entries by case-folded class name."""
    thresholds = {}
    for entry in entries:
        name, _, number = entry.rpartition("=")
        name = name.strip().casefold()
        if not name or name in thresholds or not 0 <= float(number) <= 1:
            raise ValueError("expected CLASS=SCORE once per class, with a score from 0 to 1")
        thresholds[name] = float(number)
    return thresholds


def _check_class_confidence(entries: tuple[str, ...]) -> tuple[str, ...]:
    parse_class_confidence(entries)
    return entries


class Settings(Options):
    stages: Annotated[tuple[Stage, ...], CommaSeparated] = Field(
        default=("derain", "dehaze", "detect"),
        description="any of derain, dehaze and detect; none passes frames through",
    )
    derain_model: NameOrPath = Field(
        default="auto",
        description="streak-small (auto on a CPU or Jetson), streak-base (auto elsewhere), two-stage or a file",
    )
    dehaze_model: NameOrPath = Field(default="veil", description="veil, dbcgan-slim or a file")
    detector_model: NameOrPath = Field(
        default="ship-n", description="ship-n, a file from train, or an Ultralytics .pt, .onnx or .engine"
    )
    gate_model: NameOrPath = Field(default="haze-gauge", description="the gate's haze classifier: haze-gauge or a file")
    view_model: NameOrPath = Field(
        default="view-gauge", description="the network that recognises a blind camera: view-gauge or a file"
    )
    classes: NameList = Field(
        default=(),
        description="classes to report; by default all, or the vessels of a general-purpose model like COCO's",
    )
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N")
    backend: Literal["auto", "torch", "openvino", "tensorrt"] = Field(
        default="auto", description="torch, openvino or tensorrt; auto is openvino on a CPU and torch on CUDA"
    )
    full_precision: bool = Field(default=False, description="compute in FP32 only, with no INT8, FP16 or bfloat16")
    gate: bool = Field(default=True, description="run a restoration stage only when its weather is detected")
    rain_threshold: float = Field(default=0.5, ge=0, le=1, description="rain level at which the gate opens")
    haze_threshold: float = Field(default=0.5, ge=0, le=1, description="haze level at which the gate opens")
    derain_strength: float = Field(default=1.0, ge=0, le=1, description="fraction of the predicted rain to remove")
    dehaze_strength: float = Field(default=1.0, ge=0, le=1, description="fraction of the predicted haze to remove")
    keep_exposure: float = Field(
        default=1.0, ge=0, le=1, description="fraction of the brightness lost to dehazing that is given back"
    )
    mask: NameOrPath = Field(default="", description="an image whose black pixels are the vessel's own hull")
    detect_on: Literal["restored", "raw", "both"] = Field(
        default="restored", description="the detector's input: restored, raw, or both with merged detections"
    )
    detector_size: Annotated[int, Field(ge=32, le=4096)] | Literal["auto"] = Field(
        default="auto",
        description="long side of the detector's input, in pixels; auto is 640 plus the horizon at native resolution",
    )
    confidence: float = Field(
        default=0.25, ge=0, le=1, description="minimum score of a detection; a tenth of it continues a track for 3 s"
    )
    class_confidence: Annotated[NameList, AfterValidator(_check_class_confidence)] = Field(
        default=(), description="`confidence` for single classes, such as buoy=0.4,person=0.15"
    )
    tiles: bool = Field(default=False, description="also detect on native-resolution tiles, for distant ships")
    track: bool = Field(default=True, description="assign track ids to the detections of a stream")
    target_frame: FrameName = Field(
        default="base_link", description="the TF frame of the contacts; none turns them off"
    )
    fixed_frame: FrameName = Field(
        default="",
        description="the TF frame in which contacts are tracked; by default odom, or the root above the vessel",
    )
    waterline_height_m: float = Field(
        default=0.0,
        ge=-100,
        le=100,
        description="height of the sea surface above base_link; negative if base_link is on deck",
    )
    contact_timeout_sec: float = Field(
        default=3.0, ge=0, le=600, description="how long a contact that is not seen is still predicted and published"
    )
    transform_timeout_sec: float = Field(
        default=0.5, ge=0, le=1.5, description="how long a frame's contacts wait for TF at its stamp"
    )
    attitude_sigma_deg: float = Field(
        default=0.5, ge=0.01, le=10, description="standard deviation of the camera's roll and pitch according to TF"
    )
    camera_height_m: float = Field(
        default=0.0,
        ge=0,
        le=1000,
        description="height of the camera above the sea, for a vessel with no TF; 0 takes it from TF",
    )
    camera_yaw_deg: float = Field(
        default=0.0, ge=-360, le=360, description="direction of a camera that is not in TF, anticlockwise from the bow"
    )

    def get_thresholds(self, class_names: Sequence[str]) -> list[float]:
        """Return the minimum score of each class."""
        thresholds = parse_class_confidence(self.class_confidence)
        return [thresholds.get(name.casefold(), self.confidence) for name in class_names]

    def get_whole_frame_size(self) -> int:
        """Return the long side of the detector's pass over the whole frame."""
        return AUTO_WHOLE_FRAME_SIZE if self.detector_size == "auto" else self.detector_size


PATH_SETTINGS = ("derain_model", "dehaze_model", "detector_model", "gate_model", "view_model", "mask")
# These select what is loaded, so they cannot change at run time or differ between cameras.
MODEL_SETTINGS = (
    "derain_model",
    "dehaze_model",
    "detector_model",
    "gate_model",
    "view_model",
    "classes",
    "device",
    "backend",
    "full_precision",
)
# All cameras contribute to the same contacts.
SHARED_SETTINGS = ("target_frame", "fixed_frame", "waterline_height_m", "contact_timeout_sec")


class NodeSettings(Options):
    image: NameList = Field(
        default=("image_raw",), min_length=1, description="the camera topic, or several separated by commas"
    )
    cameras: NameList = Field(
        default=(), description="names for several cameras; by default, the part of each topic that differs"
    )
    lifecycle: bool = Field(
        default=False, description="be a managed node, which waits for the configure and activate transitions"
    )
    silence_sec: float = Field(default=2.0, gt=0, description="frame timeout, after which a camera is an ERROR")
    latency_warn_ms: float = Field(
        default=250.0, gt=0, description="latency from arrival to detections above which a camera is a WARN"
    )
    drop_warn_share: float = Field(
        default=0.1, ge=0, le=1, description="fraction of dropped frames above which a camera is a WARN"
    )
    lens_warn_share: float = Field(
        default=0.03, ge=0, le=1, description="share of the view behind drops or dirt above which a camera is a WARN"
    )
