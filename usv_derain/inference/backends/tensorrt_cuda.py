"""TensorRT 10, with one cached engine per graph and shape. Eager PyTorch is the fallback while an engine builds."""

from collections.abc import Sequence

import tensorrt as trt
import torch
from torch import Tensor

from usv_derain.inference.backends.torch_cuda import CudaBackend
from usv_derain.inference.disk_cache import load_or_build
from usv_derain.inference.onnx_export import load_cached_onnx
from usv_derain.inference.protocol import GraphFunction, GraphRunner, GraphSpec
from usv_derain.inference.shape_cache import Shapes

_LOGGER = trt.Logger(trt.Logger.ERROR)


class TensorRtBackend(CudaBackend):
    def __init__(self, device: str, use_fp16: bool) -> None:
        super().__init__(device, use_fp16)
        self._runtime = trt.Runtime(_LOGGER)
        self._onnx_models: dict[str, bytes] = {}
        precision = "FP16" if use_fp16 else "FP32"
        self.description = f"tensorrt {trt.__version__} on {torch.cuda.get_device_name(device)}, {precision}"

    def load_graph(self, spec: GraphSpec) -> GraphRunner:
        if spec.weights_digest:  # exported now, since tracing on the compile thread would stall frames
            self._onnx_models[spec.weights_digest] = load_cached_onnx(spec)
        return super().load_graph(spec)

    def _compile_shapes(self, spec: GraphSpec, eager: GraphFunction, shapes: Shapes) -> GraphFunction:
        with torch.cuda.device(self.device):
            key = f"{self.description} {spec.weights_digest} {shapes}"
            serialized_engine = load_or_build(spec.name, key, lambda: self._build_engine(spec, shapes))
            engine = self._runtime.deserialize_cuda_engine(serialized_engine)
            context = engine.create_execution_context()

        def run_engine(*inputs: Tensor) -> Sequence[Tensor]:
            outputs = [
                torch.empty(
                    tuple(context.get_tensor_shape(name)),
                    dtype=torch.uint8 if engine.get_tensor_dtype(name) == trt.uint8 else torch.float32,
                    device=self.device,
                )
                for name in spec.output_names
            ]
            tensors = [*(value.contiguous() for value in inputs), *outputs]
            for name, tensor in zip((*spec.example_inputs, *spec.output_names), tensors, strict=True):
                context.set_tensor_address(name, tensor.data_ptr())
            with torch.cuda.device(self.device):
                if not context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
                    raise RuntimeError(f"TensorRT failed to run {spec.name}")
            return outputs

        return run_engine

    def _build_engine(self, spec: GraphSpec, shapes: Shapes) -> bytes:
        builder = trt.Builder(_LOGGER)
        network = builder.create_network(0)
        parser = trt.OnnxParser(network, _LOGGER)
        if not parser.parse(self._onnx_models[spec.weights_digest]):
            raise RuntimeError(parser.get_error(0).desc())
        for index, shape in enumerate(shapes):
            network.get_input(index).shape = shape
        config = builder.create_builder_config()
        if self._use_fp16 and "fp16" in spec.precisions:
            config.set_flag(trt.BuilderFlag.FP16)
        engine = builder.build_serialized_network(network, config)
        if engine is None:
            raise RuntimeError(f"TensorRT failed to build an engine for {spec.name}")
        return bytes(engine)
