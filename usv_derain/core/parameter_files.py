"""Read ROS parameter files, and order their blocks for a node as ROS does."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.settings import PATH_SETTINGS

PARAMETERS_KEY = "ros__parameters"
ALL_NODES = "/**"


@dataclass(frozen=True)
class ParameterBlock:
    node_pattern: str
    # Nested mappings are flattened to dotted names, as in ROS.
    values: dict[str, Any]
    origin: str
    nested_names: frozenset[str] = field(default_factory=frozenset)
    # True if a parent launch file supplied the block, possibly for other nodes.
    is_inherited: bool = False

    @property
    def is_shared(self) -> bool:
        """Whether the block applies to nodes of any name, so that it may hold other nodes' parameters."""
        return self.node_pattern.endswith("*")

    def matches_node(self, node_name: str) -> bool:
        wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
        tokens = self.node_pattern.removeprefix("/").split("/")
        return bool(re.fullmatch("".join(wildcards.get(token, f"/{re.escape(token)}") for token in tokens), node_name))


class _Pairs(list[tuple[Any, Any]]):
    """A YAML mapping that keeps duplicate keys, since ROS merges them where PyYAML would keep only the last."""


class _PairsLoader(yaml.SafeLoader):
    def construct_pair_list(self, node: yaml.MappingNode) -> _Pairs:
        self.flatten_mapping(node)
        return _Pairs(self.construct_pairs(node, deep=True))


_PairsLoader.add_constructor("tag:yaml.org,2002:map", _PairsLoader.construct_pair_list)


def read_parameter_file(path: Path) -> list[ParameterBlock]:
    """Return the blocks in file order. Raise `ConfigurationError` for a structure that ROS would reject."""
    try:
        content = yaml.load(path.read_bytes(), _PairsLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigurationError(f"{path}: {' '.join(str(error).split())}") from None
    blocks = list(_find_blocks(path, content, ())) if isinstance(content, _Pairs) else []
    if not blocks:
        raise ConfigurationError(f"{path}: no `{PARAMETERS_KEY}` block; start from config/perception.yaml")
    return blocks


def select_blocks(blocks: Sequence[ParameterBlock], node_names: Sequence[str]) -> list[ParameterBlock]:
    """Return the blocks that match one of `node_names`, lowest precedence first.

    ROS ranks node patterns by their first appearance, and not by how specific they are. The blocks that match only a
    later entry of `node_names` rank above those that match an earlier one.
    """
    patterns = [block.node_pattern for block in blocks]
    ranked = sorted(blocks, key=lambda block: patterns.index(block.node_pattern))
    return [
        block
        for index, node_name in enumerate(node_names)
        for block in ranked
        if block.matches_node(node_name) and not any(map(block.matches_node, node_names[:index]))
    ]


def _find_blocks(path: Path, pairs: _Pairs, parent_keys: tuple[str, ...]) -> Iterator[ParameterBlock]:
    for key, value in ((str(key), value) for key, value in pairs):
        if key == PARAMETERS_KEY:
            if not parent_keys or not isinstance(value, _Pairs | None):
                raise ConfigurationError(f"{path}: `{key}` must be under a node name and contain `name: value` lines")
            entries = list(_flatten_values(value or _Pairs(), ()))
            values = {".".join(keys): _resolve_path(path, keys[-1], each) for keys, each in entries}
            nested_names = frozenset(".".join(keys) for keys, _ in entries if len(keys) > 1)
            yield ParameterBlock("/".join(parent_keys), values, str(path), nested_names)
        elif get_close_matches(key.lower(), [PARAMETERS_KEY], cutoff=0.85):
            raise ConfigurationError(f"{path}: `{key}` must be spelt `{PARAMETERS_KEY}`, with two underscores")
        elif isinstance(value, _Pairs):
            yield from _find_blocks(path, value, (*parent_keys, key))
        else:
            raise ConfigurationError(f"{path}: `{key}` is outside a `{PARAMETERS_KEY}` block; check its indentation")


def _flatten_values(pairs: _Pairs, parent_keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in pairs:
        if isinstance(value, _Pairs):
            yield from _flatten_values(value, (*parent_keys, str(key)))
        else:
            yield (*parent_keys, str(key)), value


def _resolve_path(parameter_file: Path, name: str, value: Any) -> Any:
    """Make a path setting absolute if it names a file relative to the parameter file's directory."""
    is_path = name.rpartition(".")[2] in PATH_SETTINGS and isinstance(value, str)
    if not is_path or re.fullmatch(r"[a-z-]*", value):  # empty, or the name of a shipped model
        return value
    sibling = os.path.abspath(parameter_file.parent / value)
    if not os.path.exists(sibling):
        return value
    if os.path.exists(value) and not os.path.samefile(sibling, value):
        raise ConfigurationError(
            f"{parameter_file}: {name}: {value} is both {sibling} and {os.path.abspath(value)}; use an absolute path"
        )
    return sibling
