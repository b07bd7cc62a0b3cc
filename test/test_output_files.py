"""No command destroys an input or another run's result, and an interrupted one leaves no output."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scenes import render_clear, save_image, write_camera_bag

from usv_derain.cli.main import main
from usv_derain.core.output_files import atomic_write
from usv_derain.networks.weights_file import WEIGHTS_DIRECTORY

SETTING_FLAGS = "--params-file params.yaml --mask masks/hull.png --gate-model models/gauge.safetensors --stages none"
# Each command, with the inputs that it reads.
COMMANDS = {
    f"process frames {{}} {SETTING_FLAGS}": "frames params.yaml masks/hull.png models/gauge.safetensors store/2.png",
    f"process frames/0.png {{}} {SETTING_FLAGS}": "frames/0.png masks/hull.png",
    "process bag {} --stages none": "bag",
    f"process frames new --detections {{}} {SETTING_FLAGS}": "frames params.yaml masks/hull.png store/2.png",
    f"evaluate frames --target targets --json {{}} {SETTING_FLAGS}": "frames targets params.yaml masks/hull.png",
    "evaluate frames --labels set/labels --report {}": "frames set/labels set/data.yaml",
    "evaluate frames --target targets --compare models/gauge.safetensors --json {}": "models/gauge.safetensors",
    f"benchmark --suites python --sizes 64x64 --seconds 0 --json {{}} {SETTING_FLAGS}": "params.yaml masks/hull.png",
    "export models/gauge.onnx --output {}": "models/gauge.onnx",
    "train haze-gauge --clear frames --start-from models/gauge.safetensors --steps 1 --output {}": (
        "models/gauge.safetensors"
    ),
    "train haze-gauge --clear models/new.run/frames-0 --steps 1 --output models/new.safetensors": "models/new.run",
    "demo --frames 1 --output {} --mask demo/before_after.jpg": "demo/before_after.jpg",
}
CASES = [(command, name) for command, names in COMMANDS.items() for name in names.split()]
ALIAS_STEPS = ("absolute", "link", "linked parent", "dot dot", "missing", "hard link", "nested link")


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    root, frame = tmp_path_factory.mktemp("template"), render_clear(0, (72, 128))
    for name in ("frames/0.png", "frames/sub/0.png", "store/2.png", "targets/2.png", "models/new.run/frames-0/0.png"):
        with save_image(root / name, frame).open("ab") as file:
            file.write(b"original")  # so that an unchanged copy of the image differs
    (root / "frames/2.png").symlink_to("../store/2.png")
    for name in ("masks/hull.png", "demo/before_after.jpg"):
        save_image(root / name, np.repeat(np.array([[255], [0]], np.uint8), 16, 0).repeat(16, 1))
    for name in ("gauge.safetensors", "gauge.onnx"):
        shutil.copy(WEIGHTS_DIRECTORY / "haze-gauge.safetensors", root / "models" / name)
    (root / "set/labels").mkdir(parents=True)
    (root / "set/labels/2.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (root / "set/data.yaml").write_text("names: [ship]\n")
    (root / "params.yaml").write_text("/**:\n  ros__parameters:\n    confidence: 0.3\n")
    write_camera_bag(root / "bag", [frame])
    return root


def read_files(path):
    return {each: each.read_bytes() for each in ([path] if path.is_file() else path.rglob("*")) if each.is_file()}


def make_alias(path, step, directory):
    """Return another path that leads to `path`. `directory` is new."""
    directory.mkdir()
    link = directory / path.name
    if step == "link":
        link.symlink_to(path.absolute())
    elif step == "hard link" and path.is_file():
        os.link(path.resolve(), link)
    elif step == "nested link" and path.is_dir():  # `process` would write `sub/0.png` through it
        (directory / "sub").symlink_to(path.absolute())
        return directory
    elif step == "linked parent":
        (directory / "parent").symlink_to(path.absolute().parent)
        return directory / "parent" / path.name
    else:
        return {"dot dot": directory / ".." / path, "missing": directory / "missing/../.." / path}.get(
            step, path.absolute()
        )
    return link


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(choice=st.integers(0, 20), steps=st.lists(st.sampled_from(ALIAS_STEPS), max_size=3))
@pytest.mark.parametrize(("command", "input_name"), CASES)
def test_force_never_changes_an_input(template_directory, monkeypatch, command, input_name, choice, steps):
    with tempfile.TemporaryDirectory() as directory, monkeypatch.context() as patch:
        patch.chdir(shutil.copytree(template_directory, Path(directory, "work"), symlinks=True))
        input_path = Path(input_name)
        candidates = [input_path, *sorted(input_path.rglob("*")), *input_path.parents[:-1]]
        if command.startswith("demo"):
            candidates, steps = [input_path.parent], [step for step in steps if step != "nested link"]
        output_path = candidates[choice % len(candidates)]
        for index, step in enumerate(steps):
            output_path = make_alias(output_path, step, Path(f"alias{index}"))
        contents = read_files(input_path)
        with suppress(SystemExit):
            main([*command.format(output_path).split(), "--force"])
        assert contents and read_files(input_path).items() >= contents.items()


@pytest.mark.parametrize("command", [command for command in COMMANDS if command.startswith(("process", "evaluate"))])
def test_the_commands_above_succeed_with_a_new_output(run_cli, template_directory, tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(template_directory, tmp_path / "work", symlinks=True))
    run_cli(*command.format("result").split())
    assert Path("result").exists()


def test_an_earlier_result_beside_the_inputs_can_be_replaced(run_cli, tmp_path):
    save_image(tmp_path / "frames/0.png", render_clear())
    for flags in ((), ["--force"]):
        run_cli("process", tmp_path / "frames", tmp_path / "out", "--detections", tmp_path / "frames/d.jsonl", *flags)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["0.png", "0.png", "d.jsonl", "frames", "out"]


def test_a_pipe_is_not_replaced(run_cli, tmp_path):
    image_path, pipe_path = save_image(tmp_path / "0.png", render_clear()), tmp_path / "out/0.png"
    pipe_path.parent.mkdir()
    os.mkfifo(pipe_path)
    for outputs in ([pipe_path], [pipe_path.parent], [tmp_path / "new.png", "--detections", pipe_path]):
        assert "pipe" in run_cli("process", image_path, *outputs, "--force", code=2)
    assert pipe_path.is_fifo()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_running_command_owns_its_output_and_leaves_none_if_interrupted(run_cli, tmp_path, signal_number):
    first_path, output_directory = save_image(tmp_path / "in/0.png", render_clear()), tmp_path / "out"
    for index in range(1, 2000):
        os.link(first_path, tmp_path / f"in/{index}.png")
    outputs = [output_directory / "video.mkv", "--detections", output_directory / "d.jsonl", "--stages", "none"]
    command = [sys.executable, "-m", "usv_derain", "process", tmp_path / "in", *outputs]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            while process.poll() is None and not list(output_directory.glob(".partial-*/*.mkv")):
                time.sleep(0.05)
            assert "another usv-derain process" in run_cli("process", first_path, *outputs, "--force", code=2)
        finally:
            process.send_signal(signal_number)
    assert process.returncode != 0
    leftovers = [path.name for path in output_directory.iterdir()]
    assert all(name.startswith(".") for name in leftovers) if signal_number == signal.SIGKILL else not leftovers
    run_cli("process", first_path, *outputs)


def test_an_interrupt_while_replacing_a_directory_leaves_no_mixture(tmp_path, monkeypatch):
    def replace_once(source, destination):
        monkeypatch.undo()
        os.replace(source, destination)
        raise KeyboardInterrupt

    for name in "abc":
        (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path) as temp_path:
        temp_path.mkdir()
        for name in "abc":
            (temp_path / name).write_text("new")
        monkeypatch.setattr(os, "replace", replace_once)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"] * 3
