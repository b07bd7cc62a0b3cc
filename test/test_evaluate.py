import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scenes import SIZE, START_NS, get_seascape, render_clear, save_image, write_camera_bag

from usv_derain import Detection
from usv_derain.messages import cdr
from usv_derain.networks.weights_file import read_weights
from usv_derain.recordings.bag_writer import open_bag_writer

TIMES_SEC = (0, 0.1, 0.2)
# Each frame's three ships, plus a fourth box in the empty sky that cannot be detected: recall is 3/4.
GROUND_TRUTH = [np.vstack([get_seascape().get_boxes(time_sec), [500, 10, 520, 20]]) for time_sec in TIMES_SEC]
EXPECTED_AP50 = 76 / 101  # precision is 1 at 76 of the 101 recall thresholds
MARKUP_NAME = "<script>[bold]é ship"


@pytest.fixture
def run_evaluate(run_cli, tmp_path):
    def run(*arguments, code=0):
        run_cli("evaluate", *arguments, "--json", tmp_path / "scores.json", "--force", code=code)
        return json.loads((tmp_path / "scores.json").read_text())

    return run


@pytest.fixture
def image_directory(tmp_path):
    for index, time_sec in enumerate(TIMES_SEC):
        save_image(tmp_path / f"my images/frame{index}.PNG", render_clear(time_sec))
    return tmp_path / "my images"


def write_yolo_labels(directory):
    for index, boxes in enumerate(GROUND_TRUTH):
        rows = np.c_[(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]] / (SIZE[::-1] * 2)
        (directory / f"frame{index}.txt").write_text(
            "".join("0 {} {} {} {}\r\n\r\n".format(*row) for row in rows), "utf-8-sig"
        )
    (directory / "README.txt").write_text("labelled by a script")
    return directory


def write_voc_labels(directory):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    for index, boxes in enumerate(GROUND_TRUTH):
        ships = "".join(
            f"<object><name>boat</name><bndbox>{corners.format(*box * 2)}</bndbox></object>" for box in boxes
        )
        (directory / f"frame{index}.xml").write_text(
            f"<annotation><size><width>1280</width><height>720</height></size>{ships}</annotation>"
        )
    return directory


def write_coco_labels(directory):
    rows = [
        {"image_id": index, "category_id": 1, "bbox": [*box[:2], *box[2:] - box[:2]]}
        for index, boxes in enumerate(GROUND_TRUTH)
        for box in boxes
    ]
    content = {
        "images": [{"id": index, "file_name": f"images\\frame{index}.jpg"} for index in range(3)],
        "annotations": [*rows, {"image_id": 0, "category_id": 2, "bbox": [0, 0, 9, 9]}],
        "categories": [{"id": 1, "name": MARKUP_NAME}, {"id": 2, "name": "person"}],
    }
    (directory / "coco.json").write_text(json.dumps(content), "utf-8-sig")
    return directory / "coco.json"


@pytest.fixture
def label_directory(tmp_path):
    (tmp_path / "labels").mkdir()
    return tmp_path / "labels"


@pytest.mark.parametrize("write_labels", [write_yolo_labels, write_voc_labels, write_coco_labels])
@pytest.mark.parametrize("input_type", ["directory", "bag"])
def test_each_label_format_gives_the_expected_metrics(
    run_evaluate, image_directory, label_directory, tmp_path, write_labels, input_type
):
    source = image_directory
    if input_type == "bag":
        source = write_camera_bag(tmp_path / "bag", map(render_clear, TIMES_SEC))
    (summary,) = run_evaluate(source, "--labels", write_labels(label_directory))["recordings"]
    for metrics in summary["arms"].values():
        assert metrics["ap50"] == pytest.approx(EXPECTED_AP50)
        assert metrics["recall"]["all"] == 0.75
        assert metrics["ships"] == 12
    assert summary["gain"]["ap50"] == 0 and "no clear difference" in summary["verdict"]


def test_labels_and_targets_from_topics(run_evaluate, tmp_path):
    with open_bag_writer(tmp_path / "bag") as bag:
        for index, time_sec in enumerate(TIMES_SEC):
            time_ns, frame = START_NS + index * 10**8, render_clear(time_sec) // 2 + 20
            header = cdr.make_header(time_ns, "cam")
            ships = [Detection(tuple(box), 1, "ship") for box in GROUND_TRUTH[index].tolist()]
            bag.write_message("/cam", cdr.IMAGE, time_ns, cdr.serialize_image(header, frame))
            bag.write_message("/clean", cdr.IMAGE, time_ns + 10**9, cdr.serialize_image(header, frame + 10))
            if index:
                bag.write_message(
                    "/ground_truth", cdr.DETECTIONS, time_ns + 10**9, cdr.serialize_detections(header, ships)
                )
    (summary,) = run_evaluate(tmp_path / "bag", "--labels", "/ground_truth", "--target", "/clean")["recordings"]
    raw = summary["arms"]["raw"]
    assert (raw["labelled_frames"], raw["ap50"]) == (2, pytest.approx(EXPECTED_AP50))
    assert raw["psnr_rgb"] == pytest.approx(20 * np.log10(25.5))
    assert 0 <= raw["dropped_share"] < 1
    assert raw["latency_ms"]["detect"]["p99"] >= raw["latency_ms"]["detect"]["p50"] > 0


def test_image_with_no_label_file_has_no_ships(run_evaluate, image_directory, label_directory):
    (write_yolo_labels(label_directory) / "frame2.txt").unlink()
    raw = run_evaluate(image_directory, "--labels", label_directory)["recordings"][0]["arms"]["raw"]
    assert (raw["ships"], raw["false_alarms_per_frame"]) == (8, 1)


def add_undetectable_labels(directory, *class_ids):
    for path in directory.glob("frame*.txt"):
        with path.open("a") as file:
            file.writelines(f"{class_id} 0.1 0.05 0.03 0.03\n" for class_id in class_ids)
    return directory


@pytest.fixture
def swapped_detector(tmp_path):
    """ship-n with its class names swapped, so that it reports the scene's ships as buoys."""
    weights, path = read_weights("ship-n"), tmp_path / "swapped.safetensors"
    replace(weights, options=weights.options | {"names": ["buoy", "ship"]}).write_file(path)
    return path


def test_dataset_is_reported_per_class_with_its_mapping(run_cli, image_directory, label_directory, tmp_path):
    image_directory.rename(tmp_path / "images")
    add_undetectable_labels(write_yolo_labels(label_directory), 1)
    (tmp_path / "dataset").mkdir()
    for name in ("images", "labels"):
        (tmp_path / name).rename(tmp_path / "dataset" / name)
    json_path, html_path = tmp_path / "scores.json", tmp_path / "report.html"
    output = run_cli("evaluate", tmp_path / "dataset", "--json", json_path, "--report", html_path)
    raw = json.loads(json_path.read_text())["recordings"][0]["arms"]["raw"]
    ship, buoy = raw["classes"]["ship"], raw["classes"]["buoy"]
    assert raw["ships"] == ship["labels"] == 12 and raw["ap50"] == ship["ap50"] == pytest.approx(EXPECTED_AP50)
    assert (buoy["labels"], buoy["ap50"], buoy["recall"]["all"], buoy["false_alarms_per_frame"]) == (3, 0, 0, 0)
    for expected in ("AP50, ships", "Recall, buoys", "per frame, buoys", "0 is ship, 1 is buoy", "For buoys, AP50"):
        assert expected in output and expected in html_path.read_text()


@pytest.mark.parametrize(
    ("class_ids", "names", "flags", "expected_counts"),
    [
        ((1, 2), None, (), {"ship": 18}),
        ((1,), None, ("--label-classes", "0,1"), {"ship": 15}),
        ((1, 2), "names: [boat, buoy, swimmer]", (), {"ship": 12, "buoy": 3}),
        ((1,), "names: [tanker, frigate]", (), {"ship": 15}),
    ],
)
def test_yolo_class_ids_are_resolved(
    run_evaluate, image_directory, label_directory, tmp_path, class_ids, names, flags, expected_counts
):
    add_undetectable_labels(write_yolo_labels(label_directory), *class_ids)
    if names:
        (tmp_path / "data.yaml").write_text(names)
    scores = run_evaluate(image_directory, "--labels", label_directory, "--stages", "detect", *flags)
    raw = scores["recordings"][0]["arms"]["raw"]
    assert {name: metrics["labels"] for name, metrics in raw["classes"].items()} == expected_counts
    assert raw["recall"]["all"] == 9 / expected_counts["ship"]


def test_compared_detector_is_scored_by_its_own_class_names(
    run_evaluate, image_directory, label_directory, swapped_detector
):
    arguments = image_directory, "--labels", label_directory, "--stages", "detect", "--compare", swapped_detector
    write_yolo_labels(label_directory)
    (summary,) = run_evaluate(*arguments)["recordings"]
    swapped = summary["arms"][f"{swapped_detector}, raw"]
    assert summary["arms"]["raw"]["recall"]["all"] == 0.75
    assert (swapped["recall"]["all"], swapped["false_alarms_per_frame"], list(swapped["classes"])) == (0, 0, ["ship"])
    assert "ignore them: buoy." in summary["notes"][-1]

    add_undetectable_labels(label_directory, 1)
    swapped = run_evaluate(*arguments)["recordings"][0]["arms"][f"{swapped_detector}, raw"]
    assert (swapped["recall"]["all"], swapped["classes"]["buoy"]["false_alarms_per_frame"]) == (0, 3)


def test_buoys_are_the_headline_class_without_ship_labels(
    run_evaluate, image_directory, label_directory, swapped_detector
):
    (write_yolo_labels(label_directory) / "classes.txt").write_text("buoy")
    for labels, expected_ap50 in ((label_directory, EXPECTED_AP50), ("clear", 1)):
        flags = "--detector-model", swapped_detector, "--weather", "haze", "--strength", 0, "--fail-below", 0.7
        (summary,) = run_evaluate(image_directory, "--labels", labels, "--stages", "detect", *flags)["recordings"]
        raw = summary["arms"]["raw"]
        assert (summary["headline_class"], raw["ships"], raw["ap50"]) == ("buoy", 0, pytest.approx(expected_ap50))
        assert "buoy detection" in summary["verdict"]


def test_pooled_recordings_keep_their_own_confidence_and_classes(run_evaluate, tmp_path):
    (tmp_path / "params.yaml").write_text("/**:\n  ros__parameters:\n    stages: detect\n    bow.confidence: 1.0\n")
    arguments = ["--params-file", tmp_path / "params.yaml"]
    for camera in ("bow", "port"):
        (tmp_path / f"{camera}_labels").mkdir()
        arguments += ["--labels", write_yolo_labels(tmp_path / f"{camera}_labels")]
    add_undetectable_labels(tmp_path / "port_labels", 1)
    bags = [
        write_camera_bag(tmp_path / camera, map(render_clear, TIMES_SEC), [f"/{camera}/image_raw"])
        for camera in ("bow", "port")
    ]
    scores = run_evaluate(*bags, *arguments)
    summaries = *scores["recordings"], *scores["pooled"]
    assert [summary["confidence"] for summary in summaries] == [1, 0.25, None]
    assert [summary["arms"]["raw"]["recall"]["all"] for summary in summaries] == [0, 0.75, 0.375]
    pooled_classes = summaries[-1]["arms"]["raw"]["classes"]
    assert {name: metrics["labelled_frames"] for name, metrics in pooled_classes.items()} == {"ship": 6, "buoy": 3}


def test_labels_and_targets_that_match_no_frame_are_errors(run_cli, image_directory, label_directory, tmp_path):
    (label_directory / "other77.txt").write_text("0 0.5 0.5 0.1 0.1")
    bag = write_camera_bag(tmp_path / "bag", map(render_clear, TIMES_SEC))
    for source in (image_directory, bag):
        assert "no label matches" in run_cli("evaluate", source, "--labels", label_directory, code=2)
    (label_directory / "other77.txt").rename(label_directory / "3.txt")
    assert "count from 0" in run_cli("evaluate", bag, "--labels", label_directory, code=2)
    (label_directory / "frame0.txt").write_text("0 320 180 40 20")
    assert "frame0.txt, line 1" in run_cli("evaluate", image_directory, "--labels", label_directory, code=2)
    save_image(tmp_path / "targets/frame0.png", render_clear()[1:])
    assert "its target is 640x359" in run_cli("evaluate", image_directory, "--target", tmp_path / "targets", code=2)


def test_strength_sweep_with_additional_methods(run_evaluate, image_directory):
    clear, degraded = run_evaluate(
        image_directory, "--weather", "both", "--strength", "0,0.6", "--compare", "dcp,streak-base", "--labels", "clear"
    )["recordings"]
    assert list(degraded["arms"]) == ["raw", "restored", "dark channel prior", "streak-base"]
    assert clear["arms"]["raw"]["psnr_rgb"] == 100 and clear["arms"]["raw"]["ap50"] == 1
    assert degraded["arms"]["restored"]["psnr_rgb"] > degraded["arms"]["raw"]["psnr_rgb"] + 6
    assert "model-labelled" in " ".join(degraded["notes"])


def test_verdict_claims_no_accuracy_without_ground_truth(run_evaluate, image_directory):
    scores = run_evaluate(image_directory, "--fps", 10)
    assert "not accuracy" in scores["verdict"] and scores["recordings"][0]["arms"]["raw"]["flicker"] > 0


def test_fail_below_sets_the_exit_code(run_cli, image_directory, label_directory):
    arguments = "evaluate", image_directory, "--labels", write_yolo_labels(label_directory), "--fail-below"
    run_cli(*arguments, "0.7", "--fail-below", "gain=0")
    assert "ap50 is 0.752, below 0.8" in run_cli(*arguments, "0.8", code=1)
    assert "has no psnr_y" in run_cli(*arguments, "psnr_y=20", code=2)


def test_html_report_is_self_contained_and_escapes_names(run_cli, image_directory, label_directory, tmp_path):
    directory = image_directory.rename(tmp_path / MARKUP_NAME)
    output = run_cli(
        "evaluate",
        directory,
        "--labels",
        write_coco_labels(label_directory),
        "--weather",
        "haze",
        "--report",
        tmp_path / "report.html",
    )
    html = (tmp_path / "report.html").read_text()
    assert MARKUP_NAME in output and MARKUP_NAME not in html and html.count("&lt;script&gt;[bold]é ship") >= 2
    assert re.search(r"<body>\s*<h1>Restoration ", html) and 'type="range"' in html
    assert not re.search(r'(src|href)="(?!data:)', html)


def remove_timings(scores):
    if isinstance(scores, dict):
        return {
            key: remove_timings(value) for key, value in scores.items() if key not in ("latency_ms", "dropped_share")
        }
    return [remove_timings(item) for item in scores] if isinstance(scores, list) else scores


def test_process_pool_and_cluster_match_serial_results_despite_a_corrupt_bag(
    run_evaluate, image_directory, label_directory, tmp_path
):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "corrupt.db3").write_text("no")
    inputs = image_directory, tmp_path / "corrupt.db3", write_camera_bag(tmp_path / "bag", map(render_clear, TIMES_SEC))
    arguments = *inputs, "--labels", add_undetectable_labels(write_yolo_labels(label_directory), 1), "--weather", "rain"
    serial = remove_timings(run_evaluate(*arguments, code=2))
    assert len(serial["recordings"]) == 2 and list(serial["errors"]) == [str(inputs[1])]
    assert serial["pooled"][0]["arms"]["raw"]["ships"] == 24
    assert serial["pooled"][0]["arms"]["raw"]["classes"]["buoy"]["labels"] == 6
    assert remove_timings(run_evaluate(*arguments, "--jobs", 2, code=2)) == serial
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert remove_timings(run_evaluate(*arguments, "--cluster", cluster.scheduler_address, code=2)) == serial
