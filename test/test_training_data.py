"""`usv-derain prepare-data`, on a local git repository."""

import subprocess

import numpy as np
import pytest
from scenes import render_clear, save_image

from usv_derain.networks.weights_file import read_weights
from usv_derain.recordings.videos import open_video_writer
from usv_derain.training.detector_data import read_dataset
from usv_derain.training.preparation.manifest import MANIFEST_PATH, read_manifest
from usv_derain.training.sources import collect_pairs


def run_git(directory, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    return subprocess.check_output(["git", "-C", directory, *identity, *arguments], text=True).strip()


@pytest.fixture
def prepare_command(tmp_path):
    repository = tmp_path / "remote/owner/name"
    save_image(repository / "image.png", render_clear())
    with open_video_writer(repository / "video.mp4", 10) as write_frame:
        for index in range(8):
            write_frame(render_clear(index), None)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Add data"]):
        run_git(repository, *arguments)
    image, video = (run_git(repository, "hash-object", name) for name in ("image.png", "video.mp4"))
    rows = [(kind, image, "", "") for kind in ("rain800", "streaks", "sea-fog", "shore-unlabeled", "equalised")]
    rows += [("portrait", image, "", "0 0.5 0.5 0.4 0.2"), ("webcam", image, "", "1 0.5 0.5 0.1 0.1")]
    rows += [("i-haze", image, image, ""), ("rain-video", video, "", "")]
    lines = ["repository\tkind\tblob\ttarget_blob\tboxes", *("\t".join(("owner/name", *row)) for row in rows)]
    (tmp_path / "manifest.tsv").write_text("\n".join(lines))
    paths = "--manifest", tmp_path / "manifest.tsv", "--clones", tmp_path / "clones", "--remote", tmp_path / "remote"
    return "prepare-data", *paths, "--output", tmp_path / "data", "--fleets", 2


def test_prepared_data_trains_with_the_full_recipes(run_cli, prepare_command, tmp_path):
    run_cli(*prepare_command)
    assert "already exists" in run_cli(*prepare_command, code=2)
    data = tmp_path / "data"
    names, images = read_dataset(data / "ships.yaml")
    assert {image.path.name.split("_")[0] for image in images.training} == {"portrait", "webcam", "equalised", "fleet"}
    assert names == ["ship", "buoy"] and images.training[0].sampling_weight == 0.4
    assert set(np.concatenate([image.boxes[:, 4] for image in images.training])) == {0, 1}
    assert len(collect_pairs([data / "rain-pairs"])) == 6
    for model, flags in {
        "streak-base": ("--pairs", data / "rain-pairs", "--streaks", data / "streaks"),
        "veil": ("--pairs", data / "haze-pairs"),
        "haze-gauge": ("--foggy", data / "fog"),
        "ship-n": ("--data", data / "ships.yaml"),
    }.items():
        output_path = tmp_path / f"{model}.safetensors"
        size_flags = "--steps", 1, "--batch", 8, "--patch", 64, "--patch-width", 96
        run_cli("train", f"{model}-full", "--clear", data / "clear", *flags, *size_flags, "--output", output_path)
        assert read_weights(str(output_path)).options == read_weights(model).options


def test_a_missing_blob_is_named_and_nothing_is_written(run_cli, prepare_command, tmp_path):
    with (tmp_path / "manifest.tsv").open("a") as manifest:
        manifest.write(f"\nowner/name\tsky\t{'a' * 40}\t\t")
    assert "a" * 40 in run_cli(*prepare_command, code=2) and not (tmp_path / "data").exists()


def test_the_shipped_manifest_is_valid():
    assert sum(row["kind"] == "shore-unlabeled" for row in read_manifest(MANIFEST_PATH)) == 12
