"""What a respawned node needs from its predecessor: the parameters set at run time, and the track ids already used."""

import hashlib
import itertools
import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from usv_derain.core.output_files import atomic_write
from usv_derain.core.paths import expand_path

log = logging.getLogger(__name__)

# Ids are reserved in blocks, so that the file is rarely written.
TRACK_ID_BLOCK_SIZE = 1000


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


class RestartState:
    """A file that a clean exit removes. Only a process with the same parent and arguments, since boot, reads it."""

    def __init__(self, node_name: str) -> None:
        file_name = _compute_digest(node_name, os.environ.get("ROS_DOMAIN_ID", "0"))
        self._path = expand_path(os.environ.get("ROS_HOME") or "~/.ros") / "usv_derain" / f"{file_name}.json"
        self._owner = _compute_digest(Path("/proc/sys/kernel/random/boot_id").read_text(), os.getppid(), sys.argv)
        self._lock = threading.Lock()
        self.parameters: dict[str, Any] = {}
        self._first_free_id = 1
        with suppress(OSError, ValueError, KeyError):
            content = json.loads(self._path.read_bytes())
            if content["owner"] == self._owner:
                self.parameters, self._first_free_id = content["parameters"], content["first_free_id"]

    def create_track_ids(self) -> Iterator[int]:
        """Return the ids for all cameras. The first block is reserved now, so that no frame waits for the disk."""
        return itertools.chain(self._reserve_ids(), itertools.chain.from_iterable(iter(self._reserve_ids, None)))

    def record_parameters(self, changes: dict[str, Any]) -> None:
        self.parameters = self.parameters | changes
        self._write_file()

    def remove_file(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _reserve_ids(self) -> range:
        first_id, self._first_free_id = self._first_free_id, self._first_free_id + TRACK_ID_BLOCK_SIZE
        self._write_file()
        return range(first_id, self._first_free_id)

    def _write_file(self) -> None:
        try:
            with self._lock, atomic_write(self._path) as temp_path:
                content = {"owner": self._owner, "parameters": self.parameters, "first_free_id": self._first_free_id}
                temp_path.write_text(json.dumps(content))
        except OSError as error:
            log.warning("a respawn will lose run-time parameters and reuse track ids; set ROS_HOME (%s)", error)
