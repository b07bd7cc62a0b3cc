"""Weights files and checkpoints written by the released code must still load.

Commit b6163e9 (version 0.1.0) wrote the fixtures in data/b6163e9 and gave every `RELEASED_` value. Never regenerate
them with later code: a failure means that users' files need a migration. The commands were

    usv-derain train haze-gauge --clear images --start-from scratch --batch 8 --steps 60 --output haze-gauge.safetensors

    usv-derain train haze-gauge --clear images --start-from scratch --batch 8 --steps 1000 \\
        --network '{widths: [8, 16, 16, 16]}' --checkpoint-seconds 0 --output interrupted.safetensors

where `images` held 13 rendered seascapes. The second command was killed after its first steps. `interrupted/` is its
`interrupted.run/` without the TensorBoard log, whose name includes the host name.
"""

import hashlib
import shutil
from pathlib import Path

import pytest
import torch
from scenes import render_clear, save_image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.gauge import GAUGE_INPUT_SIZE
from usv_derain.networks.weights_file import read_weights

FIXTURE_DIRECTORY = Path(__file__).with_name("data") / "b6163e9"
RESUME_FLAGS = "--start-from", "scratch", "--batch", 8, "--network", "{widths: [8, 16, 16, 16]}", "--resume"
# Muon with Adam, and a discriminator: every type of checkpoint part.
ADVERSARIAL_FLAGS = "--loss", "{smooth-l1: 1, adversarial: 0.005}", "--steps", 1, "--batch", 1, "--patch", 32

RELEASED_GAUGE_LOGITS = [-3.780177, 1.940292]
RELEASED_CHECKPOINT_STEP = 10
RELEASED_STATE_DIGESTS = {
    "streak-small": "f15d1f5952fcccc2",
    "streak-base": "5745c9919cd1373c",
    "two-stage": "eec6d38ebc0badeb",
    "veil": "16510e08f89d5c4a",
    "dbcgan-slim": "286e777a9fd11744",
    "dbcgan": "c858e9936a6b7e9a",
    "ship-n": "95ee4268df03ecd0",
    "haze-gauge": "2cddd9b323588724",
}
RELEASED_CHECKPOINT_PART_DIGESTS = {
    "network": "286e777a9fd11744",
    "average": "286e777a9fd11744",
    "critic": "2e4a2fc86d40075d",
    "critic_adam": "073d76e3f6ddeae4",
    "optimiser0": "143fe2d4868e116f",
    "optimiser1": "15abb6c7de336c08",
}


def compute_layout_digest(state):
    """Hash the keys and shapes of a state dict, in order: an optimiser's state refers to parameters by index."""
    layout = [(key, tuple(tensor.shape)) for key, tensor in state.items()]
    return hashlib.sha256(repr(layout).encode()).hexdigest()[:16]


def flatten_checkpoint_part(part):
    """Return the tensors of a module or optimiser by key. `param_groups` is omitted: its keys vary with PyTorch."""
    if "param_groups" not in part:
        return part
    return {
        f"{index}.{key}": tensor
        for index, state in sorted(part["state"].items())
        for key, tensor in sorted(state.items())
    }


def make_gauge_inputs():
    """Return a colour pattern at full contrast, and the same pattern in uniform haze."""
    ys, xs = torch.meshgrid(*(torch.arange(side) for side in GAUGE_INPUT_SIZE), indexing="ij")
    pattern = torch.stack([xs % 16 / 15, ys % 32 / 31, (xs + ys) % 8 / 7])
    return torch.stack([pattern, 0.2 * pattern + 0.7])


@pytest.fixture
def clear_image_path(tmp_path):
    return save_image(tmp_path / "images/0.png", render_clear())


def test_a_released_weights_file_gives_the_released_output():
    network = read_weights(str(FIXTURE_DIRECTORY / "haze-gauge.safetensors"), "gate").build_network()
    with torch.no_grad():
        assert network(make_gauge_inputs()).tolist() == pytest.approx(RELEASED_GAUGE_LOGITS, abs=1e-4)


def test_a_released_checkpoint_resumes_from_its_step(run_cli, tmp_path, clear_image_path):
    run_directory = shutil.copytree(FIXTURE_DIRECTORY / "interrupted", tmp_path / "resumed.run")
    output_path = tmp_path / "resumed.safetensors"
    command = "train", "haze-gauge", "--clear", clear_image_path.parent, "--output", output_path, *RESUME_FLAGS
    released_parts = torch.load(run_directory / "checkpoint.pt", weights_only=True)["parts"]

    # With no steps left, the state that is written is the state that was loaded.
    run_cli(*command, "--steps", RELEASED_CHECKPOINT_STEP)
    expected_weights = {key: tensor.half() for key, tensor in released_parts["average"].items()}
    torch.testing.assert_close(read_weights(str(output_path)).state, expected_weights, rtol=0, atol=0)
    parts = torch.load(run_directory / "checkpoint.pt", weights_only=True)["parts"]
    assert parts.keys() == released_parts.keys()
    for name, released_part in released_parts.items():
        actual, expected = flatten_checkpoint_part(parts[name]), flatten_checkpoint_part(released_part)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)

    run_cli(*command, "--steps", RELEASED_CHECKPOINT_STEP + 2)
    logged_steps = [event.step for event in EventAccumulator(str(run_directory)).Reload().Scalars("loss")]
    assert logged_steps == [RELEASED_CHECKPOINT_STEP + 1, RELEASED_CHECKPOINT_STEP + 2]
    assert not torch.equal(read_weights(str(output_path)).state["head.0.weight"], expected_weights["head.0.weight"])


@pytest.mark.parametrize("architecture", RELEASED_STATE_DIGESTS)
def test_state_dict_keys_and_shapes_match_the_release(architecture):
    state = DESCRIPTORS[architecture].build().state_dict()
    assert compute_layout_digest(state) == RELEASED_STATE_DIGESTS[architecture]


def test_checkpoint_part_keys_and_shapes_match_the_release(run_cli, tmp_path, clear_image_path):
    output_path = tmp_path / "gan.safetensors"
    run_cli("train", "dbcgan-slim", "--clear", clear_image_path.parent, "--output", output_path, *ADVERSARIAL_FLAGS)
    parts = torch.load(tmp_path / "gan.run/checkpoint.pt", weights_only=True)["parts"]
    digests = {name: compute_layout_digest(flatten_checkpoint_part(part)) for name, part in parts.items()}
    assert digests == RELEASED_CHECKPOINT_PART_DIGESTS
