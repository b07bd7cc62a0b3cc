"""`usv-derain export`: ONNX files for other runtimes. Their input is 1 x 3 x H x W RGB in 0..1."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from usv_derain.core.errors import ConfigurationError, WeightsError
from usv_derain.core.output_files import atomic_write
from usv_derain.inference.graphs.conversions import pad_to_multiple
from usv_derain.inference.onnx_export import export_onnx
from usv_derain.inference.protocol import GraphSpec
from usv_derain.networks.ship import predict_candidates
from usv_derain.networks.veil import VEIL_INPUT_SIZE, apply_maps
from usv_derain.networks.weights_file import Weights
from usv_derain.synthetic.seascape import SyntheticRecording

TRACE_SIZE, VALIDATION_SIZE = (64, 96), (288, 416)
# Relative to the largest output value: half a grey level, or one pixel of a box.
TOLERANCE = 2e-3


class ExportedNetwork(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.descriptor = weights.descriptor
        self.network: Any = weights.build_network()

    def forward(self, rgb: Tensor) -> Tensor:
        graph_kind, (height, width) = self.descriptor.graph_kind, rgb.shape[2:]
        if graph_kind == "haze_level":
            return self.network(rgb).sigmoid()
        if graph_kind == "view":
            class_logits, map_logits = self.network(rgb)
            return torch.cat([class_logits.softmax(1), map_logits.sigmoid().flatten(1)], 1)
        if graph_kind == "detector":  # Ultralytics' output layout, so that its tools can read the file
            candidates = predict_candidates(self.network, rgb)
            top_left, bottom_right = candidates[:, :2], candidates[:, 2:4]
            return torch.cat([(top_left + bottom_right) / 2, bottom_right - top_left, candidates[:, 4:]], 1).T[None]
        if graph_kind == "haze_maps":
            rows, columns = VEIL_INPUT_SIZE
            thumbnail = _make_resize_matrix(height, rows) @ rgb @ _make_resize_matrix(width, columns).T
            return apply_maps(rgb, self.network.predict_maps(thumbnail)).clamp(0, 1)
        return self.network(pad_to_multiple(rgb, self.descriptor.size_multiple))[..., :height, :width].clamp(0, 1)


def _make_resize_matrix(input_length: int, output_length: int) -> Tensor:
    """Return antialiased bilinear resizing as a matrix, because the exporter has no such operator."""
    centers = torch.arange(input_length).float() + 0.5
    scale = (centers[-1] + 0.5) / output_length
    distances = (centers - (torch.arange(output_length)[:, None] + 0.5) * scale).abs()
    weights = (1 - distances / scale.clamp(min=1)).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)


def export_model(weights: Weights, path: Path) -> float:
    """Write the file, and return its maximum difference from torch at a size other than the traced one."""
    try:
        import onnxruntime
    except ImportError:
        raise ConfigurationError("export validates its files with onnxruntime: pip install onnxruntime") from None
    module, descriptor = ExportedNetwork(weights).eval(), weights.descriptor
    example_inputs = {"images": torch.zeros(1, 3, *(descriptor.input_size or TRACE_SIZE))}
    dynamic_inputs = () if descriptor.input_size else ("images",)
    spec = GraphSpec(weights.architecture, lambda _: module, example_inputs, ("output0",), dynamic_inputs)
    model = onnx.load_from_string(export_onnx(spec, axes=(2, 3)))
    if descriptor.graph_kind == "detector":
        metadata = {
            "task": "detect",
            "stride": descriptor.size_multiple,
            "batch": 1,
            "imgsz": [640, 640],
            "args": {"dynamic": True},
            "names": dict(enumerate(weights.class_names)),
        }
        onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    content = model.SerializeToString()

    bgr = np.asarray(next(SyntheticRecording(1, descriptor.input_size or VALIDATION_SIZE).read_frames()).bgr)
    rgb = torch.from_numpy(bgr).flip(2).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        expected = module(rgb).numpy()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (actual,) = session.run(None, {"images": rgb.numpy()})
    difference = float(np.abs(actual - expected).max())
    if not difference <= TOLERANCE * max(np.abs(expected).max(), 1):
        raise WeightsError(
            f"{weights.origin}: its ONNX graph differs from torch by {difference:.2g} and was not written"
        )
    with atomic_write(path) as temp_path:
        temp_path.write_bytes(content)
    return difference
