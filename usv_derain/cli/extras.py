"""Check for the optional training libraries."""

import shlex
import sys
from importlib.util import find_spec

from usv_derain.core.errors import InputError

# Import name: distribution name, as in the `train` extra of setup.py.
TRAINING_LIBRARIES = {
    "huggingface_hub": "huggingface-hub",
    "pytorch_msssim": "pytorch-msssim",
    "tensorboard": "tensorboard",
}


def require_training_libraries() -> None:
    """Raise an error with the install command if a library of the `train` extra is missing."""
    if missing := [distribution for module, distribution in TRAINING_LIBRARIES.items() if not find_spec(module)]:
        raise InputError(
            f"training needs the `train` extra ({', '.join(missing)}); in the usv_derain source directory, run: "
            f"{shlex.quote(sys.executable)} -m pip install '.[train]'"
        )
