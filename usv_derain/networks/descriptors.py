"""One descriptor per network architecture: everything that the other layers need to know about it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torch import nn

from usv_derain.core.frames import Size
from usv_derain.networks.dbcgan import Generator
from usv_derain.networks.gauge import GAUGE_INPUT_SIZE, HazeGauge
from usv_derain.networks.ship import STRIDES, build_ship_net
from usv_derain.networks.streak import StreakNet
from usv_derain.networks.two_stage import TwoStageNet
from usv_derain.networks.veil import VeilNet
from usv_derain.networks.view import VIEW_INPUT_SIZE, ViewGauge

GraphKind = Literal["image_to_image", "rain_layer", "haze_maps", "detector", "haze_level", "view"]
Precision = Literal["fp16", "bf16", "int8"]


@dataclass(frozen=True)
class NetworkDescriptor:
    stage: Literal["derain", "dehaze", "detect", "gate", "view"]
    build: Callable[..., nn.Module]
    summary: str
    # Selects the inference graph that wraps the network.
    graph_kind: GraphKind
    # The height and width of the input must be multiples of this value.
    size_multiple: int = 1
    # Set if the network accepts only one input size.
    input_size: Size | None = None
    # The reduced precisions in which the network stays accurate. INT8 also requires calibrated weights.
    precisions: tuple[Precision, ...] = ()
    # Frames with more pixels are restored in tiles with `tile_margin` pixels of context, which bounds memory.
    tile_pixels: int = 0
    tile_margin: int = 0
    has_shipped_weights: bool = True


# StreakNet predicts a small residual, so it tolerates low precision. A network that predicts the image needs FP16.
_describe_streak_net = partial(
    NetworkDescriptor, "derain", graph_kind="rain_layer", size_multiple=16, precisions=("fp16", "bf16", "int8")
)
_describe_paper_network = partial(
    NetworkDescriptor, graph_kind="image_to_image", precisions=("fp16",), tile_pixels=1280 * 736
)

DESCRIPTORS = {
    "streak-small": _describe_streak_net(
        partial(StreakNet, 4, (32, 48, 96), (1, 1, 3)),
        "real-time, for CPUs and Jetsons",
        tile_pixels=4096 * 2304,
        tile_margin=192,
    ),
    "streak-base": _describe_streak_net(
        partial(StreakNet, 2, (32, 64, 96, 128), (1, 2, 2, 3)),
        "real-time, for GPUs",
        tile_pixels=2048 * 1152,
        tile_margin=256,
    ),
    "two-stage": _describe_paper_network(
        "derain", TwoStageNet, "the two-stage attention paper", size_multiple=2, tile_margin=48
    ),
    "veil": NetworkDescriptor("dehaze", VeilNet, "real-time, from a thumbnail", "haze_maps"),
    "dbcgan-slim": _describe_paper_network(
        "dehaze", partial(Generator, 8, 2, 3, 4), "DB-CGAN at a reduced size", size_multiple=16, tile_margin=64
    ),
    "dbcgan": _describe_paper_network(
        "dehaze", Generator, "DB-CGAN at the paper's size", size_multiple=16, tile_margin=64, has_shipped_weights=False
    ),
    "ship-n": NetworkDescriptor(
        "detect",
        build_ship_net,
        "MobileNetV3 backbone with a YOLO11n head",
        "detector",
        size_multiple=STRIDES[-1],
        precisions=("fp16", "bf16"),
    ),
    "haze-gauge": NetworkDescriptor(
        "gate", HazeGauge, "haze classifier for the gate", "haze_level", input_size=GAUGE_INPUT_SIZE
    ),
    "view-gauge": NetworkDescriptor(
        "view", ViewGauge, "recognises a blind camera and drops on the lens", "view", input_size=VIEW_INPUT_SIZE
    ),
}
