import json
import sys

import pytest

from usv_derain.messages.encodings import read_image
from usv_derain.recordings.reader import open_recording


def test_demo_detects_its_ships_and_writes_its_files(run_cli, tmp_path):
    output = run_cli("demo", "--output", tmp_path, "--frames", 3)
    assert " to 1.000 " in output
    assert read_image(tmp_path / "before_after.jpg").shape == (540, 1920, 3)
    assert open_recording(tmp_path / "restored", "/restored/image").frame_count == 3
    assert "<h1>Restoration" in (tmp_path / "report.html").read_text()
    assert "--force" in run_cli("demo", "--output", tmp_path, code=2)


def test_benchmark_times_the_pipeline_and_the_baseline(run_cli, tmp_path):
    run_cli(
        "benchmark",
        "--suites",
        "python,gate",
        "--sizes",
        "97x65",
        "--seconds",
        0,
        "--detector-size",
        96,
        "--json",
        tmp_path / "b.json",
    )
    rows = {row["case"]: row for row in json.loads((tmp_path / "b.json").read_text())["rows"]}
    assert list(rows) == ["derain", "dehaze", "detect", "derain+dehaze+detect", "clear, gate on"]
    assert rows["detect"]["speedup"] == rows["detect"]["plain"]["median"] / rows["detect"]["ours"]["median"]


def test_models_lists_sizes(run_cli):
    assert "447,726" in run_cli("models")


def test_doctor_prints_a_fix_for_each_failure(run_cli):
    assert "the weights load and run" in run_cli("doctor")
    lines = run_cli("doctor", "--dehaze-model", "missing.safetensors", code=1).splitlines()
    (failure_index,) = (index for index, line in enumerate(lines) if line.startswith("FAIL"))
    assert "missing.safetensors" in lines[failure_index] and "fix:" in lines[failure_index + 1]


@pytest.mark.parametrize("command", [("train", "veil"), ("reproduce", "dbcgan", "data")])
def test_training_without_its_extra_prints_the_install_command(run_cli, tmp_path, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    output = run_cli(*command, "--output", tmp_path / "out.safetensors", code=2)
    assert "tensorboard" in output and "-m pip install '.[train]'" in output
