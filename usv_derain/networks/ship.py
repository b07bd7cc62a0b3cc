"""The ship detector: Ultralytics modules, and a decoder that supports export and graph capture at any input size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor, nn

STRIDES = (8, 16, 32)
PADDING_VALUE = 114


def build_ship_net(names: Sequence[str] = ("ship",)) -> nn.Module:
    from ultralytics.nn.tasks import DetectionModel

    config = yaml.safe_load(Path(__file__).with_name("ship-n.yaml").read_text())
    network = DetectionModel(config | {"nc": len(names)}, verbose=False)
    network.names = dict(enumerate(names))
    return network


def compute_head_features(network: Any, rgb: Tensor) -> list[Tensor]:
    """Return the feature map that the detection head reads at each of `STRIDES`."""
    *layers, head = network.model
    # `outputs[i + 1]` is the output of layer i. `layer.f` holds a layer's inputs; -1 is the previous layer.
    outputs: list[Any] = [rgb]
    for layer in layers:
        source_indices = layer.f if isinstance(layer.f, list) else [layer.f]
        inputs = [outputs[source_index + (source_index >= 0)] for source_index in source_indices]
        outputs.append(layer(inputs if isinstance(layer.f, list) else inputs[0]))
    return [outputs[source_index + 1] for source_index in head.f]


def predict_candidates(network: Any, rgb: Tensor) -> Tensor:
    """Return one row per grid cell of a single image: x1, y1, x2, y2 in pixels, then one score per class."""
    head, levels, rows = network.model[-1], compute_head_features(network, rgb), []
    for features, stride, box_head, class_head in zip(levels, STRIDES, head.cv2, head.cv3, strict=True):
        # Decode in FP32: FP16 rounding would move a distant box by a pixel.
        distributions = box_head(features).float().permute(0, 2, 3, 1).reshape(-1, 4, head.reg_max).softmax(2)
        edge_distances = (distributions * torch.arange(head.reg_max, device=rgb.device).float()).sum(2)
        ys, xs = (torch.arange(side, device=rgb.device).float() + 0.5 for side in features.shape[2:])
        centers = torch.stack(torch.meshgrid(ys, xs, indexing="ij")[::-1], 2).reshape(-1, 2)
        corners = torch.cat([centers - edge_distances[:, :2], centers + edge_distances[:, 2:]], 1) * stride
        scores = class_head(features).float().permute(0, 2, 3, 1).reshape(-1, head.nc).sigmoid()
        rows.append(torch.cat([corners, scores], 1))
    return torch.cat(rows)
