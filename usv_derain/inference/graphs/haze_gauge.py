"""The haze gauge graph: a uint8 BGR thumbnail in, a haze level in 0..1 out."""

from torch import Tensor, nn

from usv_derain.inference.graphs.conversions import convert_to_nchw, make_example_frame, swap_red_and_blue
from usv_derain.inference.protocol import GraphSpec
from usv_derain.networks.gauge import GAUGE_INPUT_SIZE
from usv_derain.networks.weights_file import Weights


class HazeLevelGraph(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, thumbnail: Tensor) -> tuple[Tensor]:
        return (self.network(swap_red_and_blue(convert_to_nchw(thumbnail, self)) / 255).sigmoid(),)


def make_haze_level_spec(weights: Weights) -> GraphSpec:
    return GraphSpec(
        weights.architecture,
        lambda _: HazeLevelGraph(weights.build_network()),
        {"thumbnail": make_example_frame(*GAUGE_INPUT_SIZE)},
        ("haze",),
        weights_digest=weights.digest,
        precisions=weights.descriptor.precisions,
    )
