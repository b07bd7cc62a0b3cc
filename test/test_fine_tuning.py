"""`train --data`: exports of labelling tools, rehearsal, and the comparison of the old and the new weights."""

import json
import shutil

import numpy as np
import pytest
import torch
from scenes import SIZE, get_seascape, matches_all_boxes, render_clear, save_image
from test_metrics import NO_DETECTIONS, SHIP_BOX, TRUE_POSITIVE

from usv_derain import InputError, Pipeline
from usv_derain.evaluation.detection_metrics import match_frames
from usv_derain.networks.weights_file import read_weights
from usv_derain.training.detector_data import read_dataset
from usv_derain.training.detector_report import ClassComparison, format_training_verdict
from usv_derain.training.rehearsal import list_kept_classes

STEMS = ["bow-0123abcd-train-000001", "bow-0123abcd-train-000002", "bow-0123abcd-val-000009"]
# The first and the last image have a ship, and the second has no objects.
ROW, BOX = "0.5 0.5 0.25 0.5\n", [0.375, 0.25, 0.625, 0.75]
COCO = {
    "images": [
        {"id": index, "file_name": f"{stem}.jpg", "width": 80, "height": 40} for index, stem in enumerate(STEMS)
    ],
    "annotations": [{"image_id": index, "category_id": 7, "bbox": [30, 10, 20, 20]} for index in (0, 2)],
    "categories": [{"id": 7, "name": "ship"}],
}
# The files of each export, and the template of its images' paths.
EXPORTS = {
    "CVAT Ultralytics": (
        {
            "data.yaml": "names:\n  0: ship\n  1: buoy\npath: .\nTrain: Train.txt\n",
            "Train.txt": "".join(f"data/images/Train/{stem}.jpg\n" for stem in STEMS),
            **{f"labels/Train/{stem}.txt": f"0 {ROW}" for stem in STEMS[::2]},
        },
        "images/Train/{}.jpg",
    ),
    "CVAT YOLO 1.1": (
        {
            "obj.names": "ship\r\nbuoy\r\n",
            "train.txt": "".join(f"data/obj_train_data/{stem}.jpg\n" for stem in STEMS),
            **{f"obj_train_data/{stem}.txt": f"0 {ROW}" * (stem != STEMS[1]) for stem in STEMS},
        },
        "obj_train_data/{}.jpg",
    ),
    "Label Studio YOLO": (
        {
            "classes.txt": "buoy\nship\n",
            "notes.json": "{}",
            **{f"labels/9f8e7d6c__{stem}.txt": f"1 {ROW}" * (stem != STEMS[1]) for stem in STEMS},
        },
        "images/9f8e7d6c__{}.jpg",
    ),
    "COCO": ({"annotations/instances_default.json": json.dumps(COCO)}, "images/default/{}.jpg"),
}


def write_export(directory, name, has_images):
    files, image_template = EXPORTS[name]
    for file_name, text in files.items():
        (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        (directory / file_name).write_text(text)
    for stem in STEMS if has_images else ():
        save_image(directory / image_template.format(stem), render_clear())
    return directory


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("has_images", [True, False])
def test_an_export_keeps_its_labels_and_the_original_split(tmp_path, name, has_images):
    export = write_export(tmp_path / "export", name, has_images)
    for stem in (*STEMS, "bow-0123abcd-train-000003"):  # the last one has not been labelled yet
        save_image(tmp_path / f"set/images/{stem}.jpg", render_clear())
    if not has_images:
        with pytest.raises(InputError, match="pass their directory as --images"):
            read_dataset(export)
    names, images = read_dataset(export, None if has_images else tmp_path / "set")
    assert [image.path.stem[-6:] for image in images.validation] == ["000009"]
    expected = [[*BOX, names.index("ship")]]
    assert [image.boxes.tolist() for image in (*images.training, *images.validation)] == [expected, [], expected]


def test_a_zip_file_is_trained_on_and_scored(run_cli, tmp_path):
    archive = shutil.make_archive(tmp_path / "export", "zip", write_export(tmp_path / "e", "Label Studio YOLO", True))
    arguments = "train", "ship-n", "--data", archive, "--output", tmp_path / "out.safetensors", "--confidence", 0.4
    output = run_cli(*arguments, "--steps", 1, "--batch", 1, "--patch", 64)
    assert "on 1 validation images, at confidence 0.4" in output and "class_confidence:=ship=" in output
    (tmp_path / "export.zip").write_text("not an archive")
    assert "not a readable zip file" in run_cli(*arguments, "--force", code=2)


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["Vessel"], ["buoy"]), (["kayak"], ["ship", "buoy"]), (["buoys", "boat"], []), (["red buoy", "ship"], ["buoy"])],
)
def test_classes_that_the_data_set_lacks_are_kept(names, expected):
    assert list_kept_classes(["ship", "buoy"], names) == expected


def write_empty_sea_dataset(directory):
    """The only object is a tiny one, so nothing in it resembles the ships that must not be forgotten."""
    for index in range(3):
        sea = get_seascape(SIZE, index).render_background(0)
        sea[200:206, 300:312] = 250
        save_image(directory / f"images/{index}.png", sea)
        (directory / "labels").mkdir(exist_ok=True)
        np.savetxt(directory / f"labels/{index}.txt", [[0, 306 / 640, 203 / 360, 12 / 640, 6 / 360]])
    (directory / "data.yaml").write_text("train: images\nval: images\nnames: vessel\n")
    return directory / "data.yaml"


def test_fine_tuning_on_a_renamed_class_keeps_other_ships(run_cli, tmp_path):
    output_path, dataset = tmp_path / "out.safetensors", write_empty_sea_dataset(tmp_path / "set")
    output = run_cli("train", "ship-n", "--data", dataset, "--output", output_path, "--steps", 12, "--patch", 160)
    assert "also trained on" in output and read_weights(str(output_path)).class_names == ["vessel", "buoy"]
    old, new = (
        Pipeline(backend="torch", stages="detect", detector_model=model)(render_clear()).detections
        for model in ("ship-n", output_path)
    )
    assert matches_all_boxes(np.array([each.box for each in new]), get_seascape().get_boxes(0))
    assert [each.label for each in new] == ["vessel"] * 3
    assert sorted(each.score for each in new) == pytest.approx(sorted(each.score for each in old), abs=0.1)


def test_a_checkpoint_of_the_released_recipe_resumes_with_no_flags(run_cli, tmp_path):
    output_path, checkpoint_path = tmp_path / "out.safetensors", tmp_path / "out.run/checkpoint.pt"
    command = "train", "ship-n", "--data", write_empty_sea_dataset(tmp_path / "set"), "--output", output_path
    run_cli(*command, "--steps", 1, "--batch", 1, "--patch", 64, "--rehearsal", 0, "--class-learning-rate", 0)
    checkpoint = torch.load(checkpoint_path)
    del checkpoint["recipe"]["rehearsal"], checkpoint["recipe"]["class_learning_rate"]  # as in version 0.1.0
    torch.save(checkpoint, checkpoint_path)
    run_cli(*command, "--steps", 2, "--resume")
    assert torch.load(checkpoint_path)["step"] == 2 and read_weights(str(output_path)).class_names == ["vessel"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([(20, 5)], "WORSE than the old ones: AP50 of class0 fell"),
        ([(5, 20), (20, 5)], "WORSE than the old ones in part: AP50 of class1 fell"),
        ([(5, 20)], "are better than the old ones"),
        ([(10, 11)], "not clearly better than the old ones: AP50 of class0 rose"),
        ([(10, 10)], "not clearly better than the old ones."),
    ],
)
def test_the_verdict_says_when_the_new_weights_are_worse(counts, expected):
    def match_first(count):
        return match_frames([SHIP_BOX] * 20, [TRUE_POSITIVE] * count + [NO_DETECTIONS] * (20 - count))

    comparisons = [ClassComparison(f"class{index}", *map(match_first, pair), 20) for index, pair in enumerate(counts)]
    assert expected in format_training_verdict(comparisons)
