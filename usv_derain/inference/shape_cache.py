"""A bounded cache of one graph's shape-specific compilations."""

import logging
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from functools import cache

from usv_derain.inference.protocol import Buffer, GraphFunction, RunContext

log = logging.getLogger(__name__)

Shapes = tuple[tuple[int, ...], ...]
MAX_SHAPES = 8
# Each compiled shape keeps its working memory, so the total input size is bounded too.
MAX_ELEMENTS = 3 * 3840 * 2160 * 2


class ShapeCache:
    """A `GraphRunner` that compiles each new input shape on `executor` and evicts the least recently used."""

    def __init__(
        self,
        name: str,
        executor: Executor,
        build_fallback: Callable[[], GraphFunction],
        compile_shapes: Callable[[Shapes], GraphFunction],
    ) -> None:
        self._name, self._executor, self._compile_shapes = name, executor, compile_shapes
        self.get_fallback = cache(build_fallback)
        self._compilations: OrderedDict[Shapes, Future[GraphFunction | None]] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, context: RunContext, *inputs: Buffer) -> Sequence[Buffer]:
        shapes = tuple(tuple(buffer.shape) for buffer in inputs)
        with self._lock:
            fallback = self.get_fallback() if context.allow_fallback else None
            if shapes not in self._compilations:
                self._evict_for(shapes)
                self._compilations[shapes] = self._executor.submit(self._try_compile, shapes)
            self._compilations.move_to_end(shapes)
            compilation = self._compilations[shapes]
            start_time = time.perf_counter()
            function = fallback if fallback and not compilation.done() else compilation.result() or self.get_fallback()
            context.compile_wait_sec += time.perf_counter() - start_time
            return function(*inputs)

    def _try_compile(self, shapes: Shapes) -> GraphFunction | None:
        try:
            return self._compile_shapes(shapes)
        except Exception as error:
            log.warning(
                "%s failed to compile for shape %s and uses the slower fallback: %s", self._name, shapes[0], error
            )
            return None

    def _evict_for(self, shapes: Shapes) -> None:
        def count_elements() -> int:
            return sum(math.prod(cached_shapes[0]) for cached_shapes in (shapes, *self._compilations))

        while self._compilations and (len(self._compilations) >= MAX_SHAPES or count_elements() > MAX_ELEMENTS):
            self._compilations.popitem(last=False)[1].cancel()
