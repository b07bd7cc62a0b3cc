"""The detector graph: a uint8 BGR image whose sides are multiples of 32 in, one candidate per grid cell out."""

from typing import Any

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from usv_derain.inference.graphs.conversions import convert_to_nchw, make_example_frame
from usv_derain.inference.protocol import GraphSpec
from usv_derain.networks.ship import predict_candidates
from usv_derain.networks.weights_file import Weights


class DetectorGraph(nn.Module):
    """Folds the batch norms and the BGR channel order into the convolution kernels."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        for module in list(network.modules()):
            children = list(module.named_children())[:2]
            if [type(child) for _, child in children] == [nn.Conv2d, nn.BatchNorm2d]:
                (conv_name, conv), (norm_name, norm) = children
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
        first_conv = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
        first_conv.weight.data = first_conv.weight.data.flip(1)
        self.network = network

    def forward(self, bgr: Tensor) -> tuple[Tensor]:
        return (predict_candidates(self.network, convert_to_nchw(bgr, self) / 255),)


def make_detector_spec(weights: Weights) -> GraphSpec:
    return GraphSpec(
        weights.architecture,
        lambda _: DetectorGraph(weights.build_network()),
        {"bgr": make_example_frame()},
        ("candidates",),
        dynamic_inputs=("bgr",),
        weights_digest=weights.digest,
        precisions=weights.descriptor.precisions,
    )
