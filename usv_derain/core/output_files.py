"""Exclusive and atomic writes."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.output_checks import LOCK_SUFFIX, check_outputs, check_overwrite


@contextmanager
def reserve_outputs(paths: Iterable[Path | None], force: bool, inputs: Iterable[Path | str | None]) -> Iterator[None]:
    """Check that `paths` may be written, and keep other processes from reserving them. `None` entries are skipped."""
    output_paths = [path for path in paths if path]
    check_outputs(output_paths, force, [Path(path) for path in inputs if path])
    with ExitStack() as stack:
        for path in output_paths:
            stack.enter_context(_lock_output(path))
            check_overwrite(path, force)  # another run may have finished since the first check
        yield


@contextmanager
def _lock_output(path: Path) -> Iterator[None]:
    resolved_path = Path(os.path.realpath(path))
    resolved_path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = resolved_path.with_name(f".{resolved_path.name[-60:]}{LOCK_SUFFIX}")
    with lock_path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The previous owner unlinks the file before it unlocks it.
            is_locked = os.path.samestat(os.fstat(file.fileno()), lock_path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_locked = False
        if not is_locked:
            raise ConfigurationError(f"{path}: another usv-derain process is writing it")
        try:
            yield
        finally:
            lock_path.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and move it to `path` if the block succeeds.

    An existing directory keeps the files that the block did not write.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as temp_directory:
        temp_path = Path(temp_directory, path.name)
        yield temp_path
        if temp_path.is_dir() and path.is_dir():
            _merge_directory(temp_path, path)
            return
        if temp_path.is_file():
            with temp_path.open("rb") as file:
                os.fsync(file.fileno())  # otherwise a power cut can leave zeros under the final name
        os.replace(temp_path, path)


def _merge_directory(source: Path, destination: Path) -> None:
    try:
        shutil.copytree(source, destination, copy_function=os.replace, dirs_exist_ok=True)
    except (KeyboardInterrupt, SystemExit):
        _merge_directory(source, destination)  # a mixture of old and new files would look complete
        raise
