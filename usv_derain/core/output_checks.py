"""Refuse outputs that would destroy an input or an earlier result, under any alias of their paths."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

from usv_derain.core.errors import ConfigurationError

LOCK_SUFFIX = ".usv-derain-lock"
# Tells an earlier output inside an input directory from a subdirectory of originals.
OUTPUT_MARKER = ".usv-derain-output"
# No command reads these from an input directory, so an earlier result there may be replaced.
RESULT_SUFFIXES = (".html", ".jsonl", ".safetensors", ".onnx")
# The device and inode, which are equal across hard links, bind mounts and case-insensitive names.
FileId = tuple[int, int]


def check_outputs(paths: Sequence[Path], force: bool, input_paths: Iterable[Path]) -> None:
    """Raise `ConfigurationError` unless all of `paths` can be written. `force` permits replacing earlier results."""
    for first, second in combinations(paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise ConfigurationError(f"{first} and {second} are the same file; the outputs must be different paths")
    # An output that does not exist yet can replace nothing, so the inputs need not be listed.
    inputs, containers = _index_inputs(input_paths if any(map(has_content, paths)) else ())
    for path in paths:
        for target in _follow_links(path):
            _check_target(target, inputs, containers)
        check_overwrite(path, force)


def check_overwrite(path: Path, force: bool) -> None:
    if not force and has_content(path):
        raise ConfigurationError(f"{path} already exists; pass --force to replace it")


def check_directory_holds_no_input(directory: Path, input_paths: Iterable[Path]) -> None:
    """For a working directory, whose contents a command may delete."""
    if directory.is_dir() and (input_path := _index_inputs(input_paths)[1].get(_get_file_id(directory))):
        raise ConfigurationError(f"{directory}: is a working directory, so it cannot hold the input {input_path}")


def _index_inputs(input_paths: Iterable[Path]) -> tuple[dict[FileId, Path], dict[FileId, Path]]:
    """Return the inputs by their own ids, and by the ids of the directories that contain them."""
    paths = [path for input_path in input_paths for path in _follow_links(input_path)]
    containers = {file_id: path for path in paths for file_id in _get_ancestor_ids(path)}
    return {_get_file_id(path): path for path in paths}, containers


def _check_target(path: Path, inputs: dict[FileId, Path], containers: dict[FileId, Path]) -> None:
    if not (os.path.isfile(path) or os.path.isdir(path)):
        raise ConfigurationError(f"{path}: is a pipe, socket or device; an output must be a regular file or directory")
    file_id = _get_file_id(path)
    if input_path := inputs.get(file_id) or containers.get(file_id):
        raise ConfigurationError(f"{path}: writing there would replace the input {input_path}")
    is_result = (path / OUTPUT_MARKER).exists() if path.is_dir() else path.resolve().suffix.lower() in RESULT_SUFFIXES
    if has_content(path) and not is_result:
        for ancestor_id in _get_ancestor_ids(path.resolve()) & inputs.keys():
            raise ConfigurationError(f"{path}: is part of the input {inputs[ancestor_id]}; choose an output outside it")


def has_content(path: Path) -> bool:
    path = Path(os.path.realpath(path))
    return any(not name.endswith(LOCK_SUFFIX) for name in os.listdir(path)) if path.is_dir() else path.exists()


def _get_file_id(path: Path) -> FileId:
    status = path.stat()
    return status.st_dev, status.st_ino


def _get_ancestor_ids(path: Path) -> set[FileId]:
    """Return the directories above `path` itself and, if it is a link, above its target."""
    directories = path.parent.resolve(), path.resolve().parent
    is_entry = path.name not in ("", "..")
    return {_get_file_id(each) for directory in directories[not is_entry :] for each in (directory, *directory.parents)}


def _follow_links(path: Path) -> Iterator[Path]:
    """Yield `path` if it exists, and each symbolic link and special file below it, through linked directories too."""
    # `missing/../name` does not exist as spelt, but it is written as `name`.
    path = path if os.path.exists(path) else Path(os.path.realpath(path))
    if not os.path.exists(path):
        return
    yield path
    visited = set()
    for directory, directory_names, file_names in os.walk(path, followlinks=True):
        if (file_id := _get_file_id(Path(directory))) in visited:
            directory_names.clear()
            continue
        visited.add(file_id)
        for entry in (os.path.join(directory, name) for name in (*directory_names, *file_names)):
            if os.path.exists(entry) and (os.path.islink(entry) or not (os.path.isfile(entry) or os.path.isdir(entry))):
                yield Path(entry)
