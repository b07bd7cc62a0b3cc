"""The view gauge graph: a uint8 BGR thumbnail in, class probabilities and the cover and drop maps out."""

from torch import Tensor, nn

from usv_derain.inference.graphs.conversions import convert_to_nchw, make_example_frame, swap_red_and_blue
from usv_derain.inference.protocol import GraphSpec
from usv_derain.networks.view import VIEW_INPUT_SIZE
from usv_derain.networks.weights_file import Weights


class ViewGraph(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        class_logits, map_logits = self.network(swap_red_and_blue(convert_to_nchw(thumbnail, self)) / 255)
        return class_logits.softmax(1)[0], map_logits.sigmoid()[0]


def make_view_spec(weights: Weights) -> GraphSpec:
    return GraphSpec(
        weights.architecture,
        lambda _: ViewGraph(weights.build_network()),
        {"thumbnail": make_example_frame(*VIEW_INPUT_SIZE)},
        ("probabilities", "maps"),
        weights_digest=weights.digest,
        precisions=weights.descriptor.precisions,
    )
