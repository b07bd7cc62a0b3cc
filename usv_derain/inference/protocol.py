"""The interface between the pipeline and a backend."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Protocol

from numpy.typing import NDArray
from torch import Tensor, nn

from usv_derain.core.frames import Size
from usv_derain.geometry.affine import Affine

# An array in the backend's memory: a NumPy array or a torch tensor.
Buffer = Any
# Runs one graph on its input buffers.
GraphFunction = Callable[..., Sequence[Buffer]]


@dataclass(frozen=True)
class GraphSpec:
    """A graph from buffers to a tuple of buffers. It is built only if no exported copy is cached."""

    name: str
    build: Callable[[bool], nn.Module]  # the argument selects the INT8 variant
    example_inputs: dict[str, Tensor]
    output_names: tuple[str, ...]
    # The inputs whose first two axes vary with the frame size.
    dynamic_inputs: tuple[str, ...] = ()
    # Empty for a graph without weights.
    weights_digest: str = ""
    precisions: tuple[str, ...] = ()


@dataclass
class RunContext:
    """Per-frame options and accounting, passed to every graph call."""

    # If true, a shape that is still compiling runs on the slower shape-independent fallback.
    # If false, the call blocks, so equal inputs give bit-identical outputs.
    allow_fallback: bool = False
    compile_wait_sec: float = 0


class GraphRunner(Protocol):
    def __call__(self, context: RunContext, *inputs: Buffer) -> Sequence[Buffer]: ...


class Backend(Protocol):
    description: str
    device: str
    # numpy or torch, for the array functions that both have.
    array_module: ModuleType

    def load_graph(self, spec: GraphSpec) -> GraphRunner: ...

    def upload_array(self, array: NDArray[Any]) -> Buffer: ...

    def download_buffers(self, *buffers: Buffer) -> list[NDArray[Any]]:
        """Copy `buffers` to the host with one synchronisation."""

    def resize_image(self, image: Buffer, size: Size, antialias: bool = False) -> Buffer:
        """Resize an H x W x C image bilinearly. `antialias` supports scale factors down to 1/3."""

    def warp_image(self, image: Buffer, to_source: Affine, size: Size) -> Buffer:
        """Sample an H x W x C image bilinearly at the coordinates that `to_source` gives, replicating its border."""

    def convert_to_gray(self, bgr: Buffer) -> Buffer:
        """Return BT.601 luma as H x W x 1 uint8."""

    def pad_image(self, image: Buffer, top: int, bottom: int, left: int, right: int, value: int) -> Buffer: ...

    def take_rows(self, array: Buffer, indices: Buffer) -> Buffer:
        """Return `array[indices]`."""
