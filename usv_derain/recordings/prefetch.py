"""Overlap the production of an iterator's items with their consumption."""

from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def prefetch(items: Iterable[T]) -> Generator[T, None, None]:
    """Yield `items`, producing each on a background thread while the caller uses the previous one."""
    iterator, sentinel = iter(items), object()
    with ThreadPoolExecutor(1, "prefetch") as pool:
        future: Any = pool.submit(next, iterator, sentinel)
        while (item := future.result()) is not sentinel:
            future = pool.submit(next, iterator, sentinel)
            yield item
