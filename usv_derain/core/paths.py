"""Paths in settings."""

import os
from pathlib import Path


def expand_path(text: str) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, an unknown user does not raise, but names a file that does not exist."""
    return Path(os.path.expanduser(text))
