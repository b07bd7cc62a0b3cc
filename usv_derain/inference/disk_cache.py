"""Exported graphs and engines on disk. Entries carry a checksum, since power can fail during a write."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from usv_derain.core.output_files import atomic_write

log = logging.getLogger(__name__)

CHECKSUM_BYTES = 32


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "usv_derain")


def load_or_build(name: str, key: str, build: Callable[[], bytes]) -> bytes:
    """Return the entry for `key`, calling `build` if it is missing or corrupt."""
    path = get_cache_directory() / f"{name}-{hashlib.sha256((_hash_sources() + key).encode()).hexdigest()[:20]}.bin"
    if os.access(path, os.R_OK):
        entry = path.read_bytes()
        if hashlib.sha256(entry[CHECKSUM_BYTES:]).digest() == entry[:CHECKSUM_BYTES]:
            return entry[CHECKSUM_BYTES:]
    content = build()
    try:
        with atomic_write(path) as temp_path:
            temp_path.write_bytes(hashlib.sha256(content).digest() + content)
    except OSError as error:
        log.warning("%s cannot be cached and will be rebuilt at every start: %s", name, error)
    return content


def list_graph_sources() -> list[Path]:
    """Return the source files that determine a graph. A change to any of them invalidates the cache."""
    package = Path(__file__).parents[1]
    patterns = ("networks/*.py", "networks/*.yaml", "inference/**/*.py")
    return sorted(path for pattern in patterns for path in package.glob(pattern))


@cache
def _hash_sources() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in list_graph_sources())).hexdigest()
