"""ONNX export, for OpenVINO, TensorRT and `usv-derain export`."""

import io
import warnings

import torch

from usv_derain.inference.disk_cache import load_or_build
from usv_derain.inference.protocol import GraphSpec


def load_cached_onnx(spec: GraphSpec, int8: bool = False) -> bytes:
    return load_or_build(spec.name, f"onnx {spec.weights_digest} {int8}", lambda: export_onnx(spec, int8))


def export_onnx(spec: GraphSpec, int8: bool = False, axes: tuple[int, int] = (0, 1)) -> bytes:
    """Serialise the graph. `axes` are the height and width axes of the dynamic inputs."""
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The tracing exporter takes about a second per network and needs no further packages.
        torch.onnx.export(
            spec.build(int8).eval(),
            tuple(spec.example_inputs.values()),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=list(spec.example_inputs),
            output_names=list(spec.output_names),
            dynamic_axes={name: {axes[0]: "height", axes[1]: "width"} for name in spec.dynamic_inputs},
        )
    return file.getvalue()
