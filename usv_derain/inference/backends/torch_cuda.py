"""PyTorch on CUDA: FP16, pinned transfers, and one CUDA graph per graph and shape."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from usv_derain.inference.backends.torch_eager import TorchBackend
from usv_derain.inference.protocol import Buffer, GraphFunction, GraphRunner, GraphSpec
from usv_derain.inference.shape_cache import ShapeCache, Shapes


class CudaBackend(TorchBackend):
    def __init__(self, device: str, use_fp16: bool) -> None:
        super().__init__(device, use_fp16)
        self._compile_executor = ThreadPoolExecutor(1, "compile")
        self.description += f", CUDA graphs ({torch.cuda.get_device_name(device)})"

    def load_graph(self, spec: GraphSpec) -> GraphRunner:
        if not spec.weights_digest:  # a few elementwise kernels cost less than a CUDA graph's copies
            return super().load_graph(spec)
        eager = self._build_eager_function(spec)
        return ShapeCache(spec.name, self._compile_executor, lambda: eager, partial(self._compile_shapes, spec, eager))

    def upload_array(self, array: NDArray[Any]) -> Buffer:
        # torch's pinned allocator reuses a block only after the copy from it has finished.
        pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
        np.copyto(pinned.numpy(), array)
        return pinned.to(self.device, non_blocking=True)

    def download_buffers(self, *buffers: Buffer) -> list[NDArray[Any]]:
        pinned = [
            torch.empty(buffer.shape, dtype=buffer.dtype, pin_memory=True).copy_(buffer, non_blocking=True)
            for buffer in buffers
        ]
        torch.cuda.current_stream(self.device).synchronize()
        return [tensor.numpy() for tensor in pinned]

    def _compile_shapes(self, spec: GraphSpec, eager: GraphFunction, shapes: Shapes) -> GraphFunction:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            static_inputs = [
                torch.zeros(shape, dtype=example.dtype, device=self.device)
                for shape, example in zip(shapes, spec.example_inputs.values(), strict=True)
            ]
            eager(*static_inputs)  # cuDNN must select its kernels and workspaces before the capture
            stream.synchronize()
            # Thread-local, because the frame thread runs the eager fallback concurrently.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                static_outputs = eager(*static_inputs)

        def replay_graph(*inputs: Tensor) -> Sequence[Tensor]:
            with torch.cuda.device(self.device):
                for static_input, value in zip(static_inputs, inputs, strict=True):
                    static_input.copy_(value)
                graph.replay()
                return [output.clone() for output in static_outputs]

        return replay_graph
