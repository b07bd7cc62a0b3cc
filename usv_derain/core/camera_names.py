"""The names that prefix each camera's output topics and parameters."""

import re
from collections.abc import Sequence
from itertools import takewhile

from usv_derain.core.errors import ConfigurationError


def get_camera_names(topics: Sequence[str], explicit_names: Sequence[str] = ()) -> list[str]:
    """Return `explicit_names`, or else the shortest distinct part of each topic. A single camera's default is ""."""
    if len(set(topics)) < len(topics):
        raise ConfigurationError(f"image: a topic is listed twice in {', '.join(topics)}")
    if explicit_names:
        if not len(set(explicit_names)) == len(explicit_names) == len(topics):
            raise ConfigurationError(
                f"cameras: {len(topics)} topics need {len(topics)} different names, not {', '.join(explicit_names)}"
            )
        for name in explicit_names:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise ConfigurationError(
                    f"cameras: {name!r} must be letters, digits and underscores, starting with a letter"
                )
        return list(explicit_names)
    if len(topics) == 1:
        return [""]
    token_lists = [topic.strip("~/").split("/") for topic in topics]
    prefix_length = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, zip(*token_lists, strict=False))))
    for length in range(1, max(map(len, token_lists)) + 1):
        names = ["_".join(tokens[prefix_length : prefix_length + length]) or tokens[-1] for tokens in token_lists]
        if len(set(names)) == len(names):
            return names
    raise ConfigurationError(f"cameras: distinct names cannot be derived from {', '.join(topics)}; set `cameras`")
