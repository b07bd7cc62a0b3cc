"""`evaluate --compare`: verdicts, classes, errors and track metrics."""

import numpy as np
import pytest
from scenes import render_clear, write_camera_bag
from test_evaluate import (  # noqa: F401
    TIMES_SEC,
    add_undetectable_labels,
    image_directory,
    label_directory,
    run_evaluate,
    write_yolo_labels,
)
from test_metrics import SHIP_BOX, make_detections, make_result

from usv_derain import Detection, InputError
from usv_derain.evaluation.class_mapping import ClassMapping
from usv_derain.evaluation.detection_metrics import match_frames
from usv_derain.evaluation.error_gallery import MAX_ERRORS, sort_examples
from usv_derain.evaluation.label_files import FrameLabels
from usv_derain.evaluation.samples import Sample
from usv_derain.evaluation.scoring import score_samples
from usv_derain.evaluation.track_metrics import LabelLinker, summarize_tracks


def write_parameters(path, **values):
    path.write_text("/**:\n  ros__parameters:\n" + "".join(f"    {name}: {value}\n" for name, value in values.items()))
    return path


def test_each_method_has_its_own_verdict_and_threshold_check(run_cli, run_evaluate, image_directory, label_directory):
    blind = write_parameters(image_directory.parent / "blind.yaml", confidence=1.0)
    eager = write_parameters(image_directory.parent / "eager.yaml", confidence=0.0)
    arguments = image_directory, "--labels", write_yolo_labels(label_directory), "--confidence", 0.3, "--compare"
    scores = run_evaluate(*arguments, f"{blind},clahe,{eager}")
    arms, verdicts = scores["recordings"][0]["arms"], scores["verdicts"]
    assert list(verdicts) == [str(blind), "clahe", str(eager)] and arms["clahe"]["restored_share"] == 1
    assert arms[str(blind)]["gain"]["ap50"] == pytest.approx(arms[str(blind)]["ap50"] - arms["restored"]["ap50"])
    assert "is worse than the current settings" in verdicts[str(blind)]
    assert "Recall fell from 75.0% to 0.0%" in verdicts[str(blind)] and "False alarms" not in verdicts[str(blind)]
    assert "False alarms rose from 0 to" in verdicts[str(eager)] and "synthetic" not in scores["verdict"]
    output = run_cli("evaluate", *arguments, f"{blind},clahe", "--fail-below", "recall=0.7", code=1)
    assert output.count("below 0.7") == 1 and f"{blind}: recall is" in output


def test_verdicts_say_that_weather_is_synthetic(run_evaluate, image_directory):
    arguments = image_directory, "--labels", "clear", "--compare", "clahe", "--weather"
    for weather, expected in (("haze", "in synthetic haze (strength 0.6)"), ("rain,haze", "2 synthetic weather")):
        scores = run_evaluate(*arguments, weather)
        assert expected in scores["verdict"] and expected in scores["verdicts"]["clahe"]
    assert "3 frames are model-labelled" in scores["recordings"][0]["verdict"]


def test_unlabelled_footage_ends_with_the_dataset_command(run_cli, image_directory, label_directory):
    output = run_cli("evaluate", image_directory, "--fps", 10)
    assert f"usv-derain dataset '{image_directory}' my_dataset --frames 200 --fps 10\n" in output
    assert "Next step" not in run_cli("evaluate", image_directory, "--labels", write_yolo_labels(label_directory))


def test_a_stream_has_track_metrics_and_images_of_its_worst_miss(run_evaluate, label_directory, tmp_path):
    bag, report_path = write_camera_bag(tmp_path / "bag", map(render_clear, TIMES_SEC)), tmp_path / "report.html"
    scores = run_evaluate(bag, "--labels", write_yolo_labels(label_directory), "--report", report_path)
    restored = scores["recordings"][0]["arms"]["restored"]
    expected = {"objects": 4, "never_detected": 1, "dropouts": 0, "id_switches": 0, "first_detection_max_sec": 0}
    assert expected.items() <= restored["tracks"].items()
    assert [miss["box"] for miss in restored["worst_misses"]] == [pytest.approx([500, 10, 520, 20])]
    assert report_path.read_text().count('alt="Crop around the') == 1


def test_track_metrics_match_manual_calculation():
    # One id per frame at 10 Hz: 0 is a miss.
    track_ids = [0, 0, 1, 1, 0, 0, 0, 1, 2, 2, 0, 2]
    linker, samples, results = LabelLinker(), [], {}
    for index, track_id in enumerate(track_ids):
        box = SHIP_BOX + 3 * index
        results[index / 10] = make_result(*[Detection(tuple(box[0]), 0.9, "ship", track_id)] * bool(track_id))
        labels = linker.assign_ids(FrameLabels(box, ("ship",)), index / 10, (120, 200))
        samples.append(Sample(str(index), results[index / 10].image, index / 10, labels))
    record = score_samples(samples, {"method": lambda _, stamp_sec: results[stamp_sec]})["method"]
    assert summarize_tracks([record.tracks]) == pytest.approx(
        {"objects": 1, "never_detected": 0, "dropouts": 2, "longest_dropout_sec": 0.3, "id_switches": 1}
        | {"first_detection_p50_sec": 0.2, "first_detection_max_sec": 0.2, "track_count": 2, "track_gaps": 2}
    )


def test_the_worst_errors_are_the_largest_misses_and_the_strongest_false_alarms():
    sides = np.random.default_rng(0).permutation(20) + 10.0
    results = {side: make_result(Detection((150, 80, 190, 110), side / 100, "ship")) for side in sides}
    samples = [
        Sample(f"{side:g}", results[side].image, side, FrameLabels(np.array([[0, 0, side, side]]), ("ship",)))
        for side in sides
    ]
    errors = score_samples(samples, {"method": lambda _, side: results[side]})["method"].errors
    for examples in (errors.misses, errors.false_alarms):
        assert [int(each.frame_name) for each in sort_examples(examples)] == list(range(29, 29 - MAX_ERRORS, -1))


@pytest.mark.parametrize(
    ("label_names", "detector_names", "expected_classes", "expected_groups"),
    [
        ("vessel", "vessel,buoy", "ship", "ship"),
        ("target", "target", "ship", "ship"),
        ("ship,person", "ship,buoy", "ship", "ship"),
        ("ship,Person", "ship,person", "ship,person", "ship,person"),
        ("swimmer", "swimmer,ship,buoy", "ship,swimmer", "ship,swimmer"),
        ("kayak,ferry,buoy", "kayak,ferry,ship,buoy", "ship,buoy,ferry,kayak", "ship,buoy"),
    ],
)
def test_a_class_that_a_detector_has_is_scored_by_name(label_names, detector_names, expected_classes, expected_groups):
    mapping = ClassMapping.from_label_names(label_names.split(","), (), [["ship", "buoy"], detector_names.split(",")])
    assert (",".join(mapping.scored_classes), ",".join(mapping.groups)) == (expected_classes, expected_groups)


def test_recall_is_reported_for_each_label_class(run_evaluate, image_directory, label_directory):
    add_undetectable_labels(write_yolo_labels(label_directory), 1)
    (label_directory / "classes.txt").write_text("cargo ship\nkayak\n")
    raw = run_evaluate(image_directory, "--labels", label_directory)["recordings"][0]["arms"]["raw"]
    assert raw["label_classes"] == {"cargo ship": {"labels": 12, "recall": 0.75}, "kayak": {"labels": 3, "recall": 0}}


def test_the_recommended_threshold_separates_true_from_false_detections():
    rows = [np.array([[*SHIP_BOX[0], 0.6], [100, 10, 140, 30, 0.4]])] * 5
    assert match_frames([SHIP_BOX] * 5, list(map(make_detections, rows))).recommend_threshold() in (0.5, 0.51)


def test_candidates_do_not_change_what_a_stream_reports(make_pipeline):
    pipelines = make_pipeline(confidence=0.8), make_pipeline(confidence=0.8, candidate_score=1e-5)
    for index in range(4):
        plain, extended = (pipeline(render_clear(index / 10), index / 10) for pipeline in pipelines)
        assert plain.detections == extended.detections and not plain.candidates
        assert extended.candidates and not {each.box for each in extended.candidates} & {
            d.box for d in plain.detections
        }


def test_class_confidence_overrides_confidence_for_its_class(make_pipeline):
    counts = [
        len(make_pipeline(**settings)(render_clear()).detections)
        for settings in ({"class_confidence": "Ship=1"}, {"class_confidence": "ship=0.25", "confidence": 1}, {})
    ]
    assert counts == [0, 3, 3]
    for text, expected_message in (("boy=0.5", "boy is not one of ship, buoy"), ("ship=2", "0 to 1"), ("0.5", "CLASS")):
        with pytest.raises(InputError, match=expected_message):
            make_pipeline(class_confidence=text)
