"""OpenVINO on the CPU: INT8 for calibrated weights, and bfloat16 if the CPU supports it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import ModuleType
from typing import Any

import cv2
import numpy as np
import openvino as ov
from numpy.typing import NDArray

from usv_derain.core.frames import Size
from usv_derain.geometry.affine import Affine
from usv_derain.inference.onnx_export import load_cached_onnx
from usv_derain.inference.protocol import Buffer, GraphFunction, GraphRunner, GraphSpec
from usv_derain.inference.resizing import resize_on_host, warp_on_host
from usv_derain.inference.shape_cache import ShapeCache, Shapes


class OpenVinoBackend:
    device = "cpu"
    array_module: ModuleType = np

    def __init__(self, full_precision: bool, preload_fallbacks: bool) -> None:
        self._core, self._compile_executor = _get_core(), ThreadPoolExecutor(1, "compile")
        self._full_precision, self._preload_fallbacks = full_precision, preload_fallbacks
        self._has_bfloat16 = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        precision = "FP32" if full_precision else "INT8 and bfloat16" if self._has_bfloat16 else "INT8 and FP32"
        self.description = f"openvino on cpu, {precision}"

    def load_graph(self, spec: GraphSpec) -> GraphRunner:
        precisions = () if self._full_precision else spec.precisions
        model = self._core.read_model(load_cached_onnx(spec, "int8" in precisions))
        # bfloat16 between INT8 layers would add rounding errors larger than a quantisation step.
        use_bfloat16 = self._has_bfloat16 and "bf16" in precisions and "int8" not in precisions
        # Every process that pins its threads would compete for the same first cores.
        options = {"INFERENCE_PRECISION_HINT": "bf16" if use_bfloat16 else "f32", "ENABLE_CPU_PINNING": False}

        def compile_static(shapes: Shapes | None = None) -> GraphFunction:
            static_model = model.clone()
            if shapes:
                static_model.reshape(dict(zip(spec.example_inputs, map(list, shapes), strict=True)))
            return partial(_run_request, self._core.compile_model(static_model, "CPU", options).create_infer_request())

        def compile_dynamic() -> GraphFunction:
            return partial(_run_and_release, self._core.compile_model(model.clone(), "CPU", options))

        if not spec.dynamic_inputs:
            function = compile_static()
            return ShapeCache(spec.name, self._compile_executor, lambda: function, lambda _: function)
        runner = ShapeCache(spec.name, self._compile_executor, compile_dynamic, compile_static)
        if self._preload_fallbacks:
            runner.get_fallback()
        return runner

    def upload_array(self, array: NDArray[Any]) -> Buffer:
        return np.ascontiguousarray(array)

    def download_buffers(self, *buffers: Buffer) -> list[NDArray[Any]]:
        return [np.ascontiguousarray(buffer) for buffer in buffers]

    def resize_image(self, image: Buffer, size: Size, antialias: bool = False) -> Buffer:
        return resize_on_host(image, size, antialias)

    def warp_image(self, image: Buffer, to_source: Affine, size: Size) -> Buffer:
        return warp_on_host(image, to_source, size)

    def convert_to_gray(self, bgr: Buffer) -> Buffer:
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)[..., None]

    def pad_image(self, image: Buffer, top: int, bottom: int, left: int, right: int, value: int) -> Buffer:
        return cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(value,) * 3)

    def take_rows(self, array: Buffer, indices: Buffer) -> Buffer:
        return array.take(indices, 0)


@cache
def _get_core() -> Any:
    """One per process. Each `Core` swaps in a signal stack, so freeing two out of order makes the next signal crash."""
    return ov.Core()


def _run_request(request: Any, *inputs: Buffer) -> Sequence[Buffer]:
    return request.infer(list(inputs), share_inputs=True).to_tuple()


def _run_and_release(compiled_model: Any, *inputs: Buffer) -> Sequence[Buffer]:
    """The fallback runs for only a few frames, so it does not keep its working memory."""
    outputs = _run_request(compiled_model.create_infer_request(), *inputs)
    compiled_model.release_memory()
    return outputs
