import os
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from scenes import HAZE, RAIN, SIZE, get_seascape, render_clear, save_image, write_camera_bag
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_papers import write_doubling_vgg

from usv_derain import Pipeline
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.weights_file import read_weights
from usv_derain.synthetic.haze import add_haze
from usv_derain.synthetic.rain import add_drizzle, add_rain

TINY_BATCH_FLAGS = "--batch", "2", "--patch", "32"
LOOPBACK_ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
# Runs the command, and saves each rank's trained weights beside the script.
RANK_SCRIPT = """
import os, pathlib, sys, torch
from usv_derain.cli.main import main
from usv_derain.training.loop import Trainer

train_network = Trainer.train_network

def train_and_save(self, *arguments):
    network = train_network(self, *arguments)
    torch.save(network.state_dict(), pathlib.Path(__file__).with_name("rank" + os.environ["RANK"]))
    return network

Trainer.train_network = train_and_save
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def data_directory(tmp_path):
    for index in range(2):
        frame, boxes = render_clear(index), get_seascape().get_boxes(index)
        labels = np.c_[
            [0, 1, 1], (boxes[:, :2] + boxes[:, 2:]) / 2 / SIZE[::-1], (boxes[:, 2:] - boxes[:, :2]) / SIZE[::-1]
        ]
        save_image(tmp_path / f"images/{index}.png", frame)
        (tmp_path / "labels").mkdir(exist_ok=True)
        np.savetxt(tmp_path / f"labels/{index}.txt", labels)
    for stage, weather in (("derain", RAIN), ("dehaze", HAZE)):
        save_image(tmp_path / f"{stage}/input/0.png", weather(render_clear(), 0)[170:202, 80:112])
        save_image(tmp_path / f"{stage}/target/0.png", render_clear()[170:202, 80:112])
    (tmp_path / "ships.yaml").write_text("train: images\nval: images\nnames: {0: feeder, 1: bulker}\n")
    return tmp_path


def read_logged_scalars(output_path, tag="loss"):
    events = EventAccumulator(str(output_path.with_suffix(".run"))).Reload()
    return [event.value for event in events.Scalars(tag)]


@pytest.mark.parametrize("model", DESCRIPTORS)
def test_training_lowers_the_loss_and_writes_loadable_weights(run_cli, data_directory, model):
    stage, output_path = DESCRIPTORS[model].stage, data_directory / "trained.safetensors"
    vgg_path, dataset_path = write_doubling_vgg(data_directory / "vgg.safetensors"), data_directory / "ships.yaml"
    options = {
        "derain": ["--pairs", data_directory / "derain", "--vgg", vgg_path, *TINY_BATCH_FLAGS],
        "dehaze": ["--pairs", data_directory / "dehaze", *TINY_BATCH_FLAGS],
        "detect": ["--data", dataset_path, "--batch", 4, "--patch", 96, "--restored", "--start-from", "shipped"],
        "gate": ["--clear", data_directory / "images", "--batch", 8, "--steps", 60],
        "view": ["--clear", data_directory / "images", "--batch", 4, "--steps", 30],
    }[stage]
    if model.startswith("dbcgan"):  # MS-SSIM needs large patches
        options += ["--loss", "{smooth-l1: 1, adversarial: 0.005}", "--optimiser", "adam", "--learning-rate", 1e-4]
    run_cli("train", model, "--output", output_path, "--start-from", "scratch", "--steps", 16, *options)
    losses = np.array_split(read_logged_scalars(output_path), 3)
    assert losses[-1].mean() < losses[0].mean()
    setting = "detector_model" if stage == "detect" else f"{stage}_model"
    pipeline = Pipeline(gate=stage == "gate", backend="torch", confidence=0, **{setting: output_path})
    result = pipeline(render_clear()[150:214, :96])
    assert not result.failures
    if stage == "detect":
        assert read_weights(str(output_path)).class_names == ["feeder", "bulker", "ship", "buoy"]


def make_train_command(data_directory, output_name, *launcher):
    path_flags = "--clear", data_directory / "images", "--output", data_directory / output_name
    arguments = *launcher, "train", "streak-small", *path_flags, "--no-int8", *TINY_BATCH_FLAGS
    return [str(argument) for argument in arguments]


def test_a_killed_run_resumes_to_the_same_weights(run_cli, data_directory):
    steps = "--steps", "40"
    command = [*make_train_command(data_directory, "killed.safetensors"), *steps]
    process = subprocess.Popen([sys.executable, "-m", "usv_derain", *command, "--checkpoint-seconds", "0"])
    while not (data_directory / "killed.run/checkpoint.pt").exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -9 and not (data_directory / "killed.safetensors").exists()
    assert "--resume" in run_cli(*command, code=2)
    assert "seed" in run_cli(*command, "--resume", "--seed", 1, code=2)
    run_cli(*command, "--resume")
    run_cli(*make_train_command(data_directory, "uninterrupted.safetensors"), *steps)
    resumed = read_weights(str(data_directory / "killed.safetensors")).state
    uninterrupted = read_weights(str(data_directory / "uninterrupted.safetensors")).state
    initial = read_weights("streak-small").state
    assert all(torch.allclose(resumed[key], uninterrupted[key], atol=2e-4) for key in uninterrupted)
    assert not torch.allclose(uninterrupted["stem.weight"], initial["stem.weight"], atol=2e-4)


def test_blend_interpolates_towards_the_initial_weights(run_cli, data_directory):
    command = make_train_command(data_directory, "trained.safetensors")
    stem_weights = []
    for extra_flags in ([], ["--resume", "--blend", 0.75]):
        run_cli(*command, "--steps", 3, "--learning-rate", 0.02, *extra_flags)
        stem_weights.append(read_weights(str(data_directory / "trained.safetensors")).state["stem.weight"].float())
    initial = read_weights("streak-small").state["stem.weight"].float()
    assert torch.allclose(stem_weights[1], 0.75 * initial + 0.25 * stem_weights[0], atol=3e-4)
    assert (stem_weights[0] - initial).abs().max() > 3e-3


def test_two_ranks_end_with_the_same_weights_and_differ_from_a_single_rank(run_cli, data_directory):
    script = data_directory / "rank.py"
    script.write_text(RANK_SCRIPT)
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", script
    command = make_train_command(data_directory, "two.safetensors", *torchrun)
    subprocess.run([*command, "--steps", "4"], check=True, env=LOOPBACK_ENVIRONMENT)
    run_cli(*make_train_command(data_directory, "one.safetensors"), "--steps", 4)
    rank_0, rank_1 = (torch.load(data_directory / f"rank{rank}")["stem.weight"] for rank in (0, 1))
    single_rank, two_ranks = (
        read_weights(str(data_directory / f"{name}.safetensors")).state["stem.weight"] for name in ("one", "two")
    )
    assert torch.equal(rank_0, rank_1) and torch.equal(rank_0.half(), two_ranks)
    assert not torch.equal(single_rank, two_ranks)


def test_training_on_clear_frames_from_a_bag_with_a_budget_in_minutes(run_cli, data_directory, caplog):
    (data_directory / "images/truncated.jpg").write_bytes(b"\xff\xd8\xff")
    output_path = data_directory / "trained.safetensors"
    bag = write_camera_bag(data_directory / "bag", [render_clear()])
    budget_flags = "--minutes", 0.02, "--batch", 2
    run_cli("train", "veil", "--clear", bag, data_directory / "images", "--output", output_path, *budget_flags)
    assert "truncated.jpg" in caplog.text and read_logged_scalars(output_path, "validation/psnr")[0] > 15


def test_the_error_for_unusable_data_names_the_cause(run_cli, data_directory):
    (data_directory / "empty").mkdir()
    save_image(data_directory / "derain/target/0.png", render_clear())
    save_image(data_directory / "dehaze/input/unpaired.png", render_clear())
    for model, arguments, expected_message in (
        ("veil", [], "--clear"),
        ("veil", ["--clear", data_directory / "empty"], "no images"),
        ("veil", ["--pairs", data_directory / "images"], "no pairs"),
        ("veil", ["--pairs", data_directory / "dehaze"], "unpaired.png"),
        ("streak-small", ["--pairs", data_directory / "derain"], "32x32, but its target"),
        ("veil", ["--clear", data_directory / "images", "--start-from", "two-stage"], "not veil"),
        ("ship-n", ["--clear", data_directory / "images"], "--data"),
        ("yolo", [], "no such recipe"),
    ):
        output = run_cli("train", model, "--output", data_directory / "out.safetensors", *arguments, code=2)
        assert expected_message in output


@pytest.mark.parametrize("add_weather", [add_rain, add_drizzle, add_haze])
def test_training_weather_is_the_identity_at_strength_0(add_weather):
    torch.manual_seed(0)
    clean = torch.rand(2, 3, 64, 64) / 2
    degraded = add_weather(clean, torch.tensor([0.0, 1]).view(2, 1, 1, 1))
    assert torch.equal(degraded[0], clean[0]) and (degraded[1] - clean[1]).abs().mean() > 1e-3


@pytest.mark.parametrize("model", ["streak-small", "veil", "haze-gauge", "ship-n"])
@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")
def test_the_cuda_graph_matches_the_eager_step(run_cli, data_directory, model, caplog):
    flags = "--clear", data_directory / "images", "--data", data_directory / "ships.yaml", "--device", "cuda"
    flags += "--steps", 8, "--batch", 8, "--patch", 96, "--workers", 0, "--no-int8", "--learning-rate", 1e-4
    losses = []
    for name in ("cuda-graph", "no-cuda-graph"):
        output_path = data_directory / f"{name}.safetensors"
        run_cli("train", f"{model}-full", *flags, f"--{name}", "--output", output_path)
        losses.append(read_logged_scalars(output_path))
    assert caplog.text.count("captured the step") == 1
    assert losses[0] == pytest.approx(losses[1], rel=0.1, abs=0.02)
