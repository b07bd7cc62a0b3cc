import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import HAZE, RAIN, compute_psnr, render_clear, save_image

from usv_derain.core.errors import RecordingError
from usv_derain.evaluation.class_mapping import ClassMapping
from usv_derain.evaluation.classical import apply_clahe, dehaze_with_dark_channel
from usv_derain.evaluation.detection_metrics import Matches, compute_gain_interval, match_detections, match_frames
from usv_derain.evaluation.gallery import render_annotated_jpeg
from usv_derain.evaluation.image_metrics import compute_no_reference_metrics, compute_reference_metrics
from usv_derain.evaluation.label_files import FrameLabels, read_coco, read_voc, read_yolo
from usv_derain.evaluation.samples import Sample, read_image_pairs
from usv_derain.evaluation.scoring import score_samples
from usv_derain.evaluation.summary import estimate_dropped_fraction
from usv_derain.evaluation.yolo_names import infer_yolo_names, read_yolo_names
from usv_derain.geometry.detections import Detection, Detections
from usv_derain.pipeline.result import Result, Weather
from usv_derain.synthetic.weather import WEATHER_KINDS, SyntheticWeather


def make_detections(rows):
    return Detections(rows[:, :4], rows[:, 4], np.zeros(len(rows), int))


SHIP_BOX = np.array([[10.0, 10, 50, 30]])
TRUE_POSITIVE, NO_DETECTIONS = make_detections(np.c_[SHIP_BOX, 0.9]), make_detections(np.zeros((0, 5)))


def test_average_precision_matches_manual_calculation():
    # A true positive, a false positive, then a true positive at IoU 0.775: precision 1 up to recall 0.5, then 2/3.
    detection_rows = [np.array([[10, 10, 50, 30, 0.9], [200, 10, 240, 30, 0.8]]), np.array([[10, 10, 41, 30, 0.7]])]
    matches = match_frames([SHIP_BOX, SHIP_BOX], list(map(make_detections, detection_rows)))
    assert matches.ap50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert matches.ap50_95 == pytest.approx(0.6 * matches.ap50 + 0.4 * 51 / 101)

    def match_at(confidence):
        frames = enumerate(map(make_detections, detection_rows))
        return Matches.concatenate(
            [match_detections(index, SHIP_BOX, each, each.scores >= confidence) for index, each in frames]
        )

    assert match_at(0.75).compute_recall_by_size() == {"all": 0.5, "small": 0.5, "medium": None, "large": None}
    assert (match_at(0.75).count_false_positives(), match_at(0.85).count_false_positives()) == (1, 0)
    assert match_at(0.85).ap50 == matches.ap50


def test_average_precision_equals_faster_coco_eval():
    coco = pytest.importorskip("faster_coco_eval")
    rng = np.random.default_rng(0)
    ground_truth = [np.cumsum(rng.uniform(20, 120, (rng.integers(5), 2, 2)), 1).reshape(-1, 4) for _ in range(40)]
    detection_rows = [
        np.c_[np.tile(boxes, (2, 1)) + rng.normal(0, 4, (2 * len(boxes), 4)), rng.random(2 * len(boxes))]
        for boxes in ground_truth
    ]

    def make_coco_annotations(frames):
        indexed_boxes = [(image, box) for image, boxes in enumerate(frames) for box in boxes.tolist()]
        return [
            {
                "id": annotation_id,
                "image_id": image,
                "category_id": 1,
                "bbox": [x, y, x2 - x, y2 - y],
                "area": 1,
                "iscrowd": 0,
                "score": sum(score),
            }
            for annotation_id, (image, (x, y, x2, y2, *score)) in enumerate(indexed_boxes, 1)
        ]

    labels = coco.COCO(
        {
            "images": [{"id": image} for image in range(40)],
            "categories": [{"id": 1}],
            "annotations": make_coco_annotations(ground_truth),
        }
    )
    reference = coco.COCOeval_faster(labels, labels.loadRes(make_coco_annotations(detection_rows)), "bbox")
    reference.run()
    matches = match_frames(ground_truth, list(map(make_detections, detection_rows)))
    assert (matches.ap50_95, matches.ap50) == pytest.approx(tuple(reference.stats[:2]))


def test_block_bootstrap_widens_the_interval_for_correlated_frames():
    baseline = match_frames([SHIP_BOX] * 200, [NO_DETECTIONS] * 200)
    candidate = match_frames([SHIP_BOX] * 200, ([TRUE_POSITIVE] * 50 + [NO_DETECTIONS] * 50) * 2)
    (low, high), (block_low, block_high) = (
        compute_gain_interval(baseline, candidate, 200, block_length) for block_length in (1, 40)
    )
    assert (low, high) == pytest.approx((0.5 - 0.07, 0.5 + 0.07), abs=0.02)  # 1.96 * sqrt(0.25 / 200)
    assert block_high - block_low > 3 * (high - low)


def make_result(*detections):
    return Result(np.zeros((120, 200, 3), np.uint8), Weather(0, 0), list(detections), searched=True)


@pytest.mark.parametrize(
    ("label_names", "ship_names", "expected_labels", "expected_detections"),
    [
        ("0", "", ["ship"], {"ship": "ship", "boat": "ship", "dhow": "ship", "buoy": "buoy"}),
        ("Ship,kayak,Buoy,swimmer", "", ["ship", "ship", "buoy", None], {"Boat": "ship", "Swimmer": None}),
        ("cargo,frigate,person", "", ["ship", "ship", None], {"frigate": "ship", "vessel": "ship"}),
        ("destroyer,LPD,red_buoy", "", ["ship", "ship", "buoy"], {"lpd": "ship", "buoy": "buoy"}),
        ("buoy tender,sailing buoy,buoy_green", "", ["ship", "buoy", "buoy"], {"ship": "ship"}),
        ("ship,kayak,buoy", "kayak", [None, "ship", "buoy"], {"ship": "ship", "buoy": "buoy"}),
        ("boat,red buoy", "boat,red buoy", ["ship", "ship"], {"ship": "ship", "buoy": "ship"}),
    ],
)
def test_class_names_map_to_scored_classes(label_names, ship_names, expected_labels, expected_detections):
    mapping = ClassMapping.from_label_names(label_names.split(","), ship_names.split(",") if ship_names else ())
    assert [mapping.map_label(name) for name in label_names.split(",")] == expected_labels
    assert {name: mapping.map_detection(name) for name in expected_detections} == expected_detections
    assert ("buoy" in mapping.scored_classes) == ("buoy" in expected_labels)


@pytest.mark.parametrize(
    ("ground_truth", "label", "expected"),
    [
        ({"ship": SHIP_BOX}, "boat", {"ship": (1, 0)}),
        ({"ship": SHIP_BOX}, "buoy", {"ship": (0, 0)}),
        ({"ship": SHIP_BOX, "buoy": SHIP_BOX + 60}, "buoy", {"ship": (0, 0), "buoy": (0, 1)}),
        ({"ship": SHIP_BOX + 60, "buoy": SHIP_BOX}, "ship", {"ship": (0, 1), "buoy": (0, 0)}),
        ({"ship": SHIP_BOX + 60, "buoy": SHIP_BOX}, "buoy", {"ship": (0, 0), "buoy": (1, 0)}),
    ],
)
def test_detection_matches_only_labels_of_its_class(ground_truth, label, expected):
    result = make_result(Detection(tuple(SHIP_BOX[0]), 0.9, label))
    labels = FrameLabels(np.vstack(list(ground_truth.values())), tuple(ground_truth))
    samples = [Sample("frame", result.image, None, labels, class_mapping=ClassMapping.from_label_names(ground_truth))]
    record = score_samples(samples, {"method": lambda *_: result})["method"]
    matches = {name: Matches.concatenate(rows) for name, rows in record.matches.items()}
    assert {name: (each.ap50, each.count_false_positives()) for name, each in matches.items()} == expected


def test_gallery_draws_the_class_of_detections_and_labels():
    images = {
        render_annotated_jpeg(
            make_result(Detection((60, 60, 90, 90), 0.9, detected)), FrameLabels(SHIP_BOX, (labeled,))
        )
        for detected in ("ship", "buoy")
        for labeled in ("ship", "buoy")
    }
    assert len(images) == 4


@pytest.mark.parametrize(
    ("class_ids", "detector_classes", "expected"),
    [
        ([0, 1], ["ship", "buoy"], {0: "ship", 1: "buoy"}),
        ([0, 1], ["buoy", "boat", "kayak"], {0: "buoy", 1: "boat"}),
        ([0], ["buoy", "ship"], {}),
        ([1], ["ship", "buoy"], {}),
        ([0, 1, 2], ["ship", "buoy"], {}),
        ([0, 1], ["person", "bicycle", "boat"], {}),
    ],
)
def test_nameless_ids_take_the_detectors_order_only_if_it_applies(class_ids, detector_classes, expected):
    names = infer_yolo_names(class_ids, lambda: detector_classes)
    assert names.names_by_id == expected
    assert class_ids == [0] or "classes.txt" in names.note


@pytest.mark.parametrize(
    ("names_file", "text", "label_path", "expected"),
    [
        ("Classes.txt", "boat\r\nbuoy\r\n", ".", {0: "boat", 1: "buoy"}),
        ("obj.names", "boat\nbuoy\n", "obj_train_data", {0: "boat", 1: "buoy"}),
        ("data.yaml", "names: {1: buoy, 0: boat}", "labels/val", {0: "boat", 1: "buoy"}),
        ("data.yaml", "names: [boat, buoy]", "valid/labels", {0: "boat", 1: "buoy"}),
        ("data.yaml", "names: ship", "labels", {0: "ship"}),
        ("data.yaml", "train: images", "labels", None),
        ("data.yaml", "names: [car]", "other_dataset/labels", None),
    ],
)
def test_yolo_names_are_read_from_the_export(tmp_path, names_file, text, label_path, expected):
    (tmp_path / label_path).mkdir(parents=True, exist_ok=True)
    (tmp_path / names_file).write_text(text)
    for path in (tmp_path / label_path, tmp_path / label_path / "frame0.txt"):
        names = read_yolo_names(path)
        assert (names and names.names_by_id) == expected


def test_invalid_or_conflicting_yolo_names_are_errors(tmp_path):
    (tmp_path / "data.yaml").write_text("names: {boat: 0}")
    with pytest.raises(RecordingError, match=r"data\.yaml: `names` must be a list"):
        read_yolo_names(tmp_path)
    (tmp_path / "data.yaml").write_text("names: {0: , 1: buoy}")
    with pytest.raises(RecordingError, match="has no name"):
        read_yolo_names(tmp_path)
    for name in ("boat", "buoy"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "classes.txt").write_text(name)
    with pytest.raises(RecordingError, match="class 0 is 'buoy', but 'boat' in"):
        read_yolo_names(tmp_path)


def test_reference_metrics_match_manual_calculation():
    metrics = compute_reference_metrics(np.full((20, 20, 3), 110, np.uint8), np.full((20, 20, 3), 100, np.uint8))
    assert metrics["psnr_rgb"] == pytest.approx(20 * np.log10(25.5))
    assert metrics["psnr_y"] == pytest.approx(20 * np.log10(25.5 * 255 / 219), abs=1e-4)
    assert metrics["ssim_rgb"] == pytest.approx((2 * 110 * 100 + 2.55**2) / (110**2 + 100**2 + 2.55**2), abs=1e-4)


def test_no_reference_metrics_match_manual_calculation():
    stripes = np.tile(np.array([0, 10], np.uint8)[:, None], (4, 2, 3))
    assert compute_no_reference_metrics(stripes) == pytest.approx({"entropy": 1, "contrast": 50, "brightness": 5})


def test_downscaled_sample_keeps_its_boxes_and_target_aligned():
    image = np.zeros((100, 200, 3), np.uint8)
    sample = Sample("frame", image, ground_truth=FrameLabels(SHIP_BOX, ("ship",)), target=image).downscale_images(100)
    assert sample.bgr.shape == sample.target.shape == (50, 100, 3)
    assert np.array_equal(sample.ground_truth.boxes, SHIP_BOX / 2)


def test_score_samples_records_each_custom_method_per_frame(make_pipeline, tmp_path):
    degraded, clean = np.full((20, 20, 3), 110, np.uint8), np.full((20, 20, 3), 100, np.uint8)
    pair = save_image(tmp_path / "degraded.png", degraded), save_image(tmp_path / "clean.png", clean)
    identity = make_pipeline(stages=())
    methods = {"identity": identity, "darker": lambda bgr, stamp_sec: identity(bgr - 5, stamp_sec)}
    without_target = Sample("frame", degraded)
    records = score_samples([without_target, *read_image_pairs([pair]), without_target], methods)
    for name, pixel_error in (("identity", 10), ("darker", 5)):
        expected = [np.nan, 20 * np.log10(255 / pixel_error), np.nan]
        assert records[name].get_series("psnr_rgb") == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(("latency_ms", "expected_fraction"), [(20, 0), (100, 0), (150, 1 / 3), (400, 0.75)])
def test_dropped_fraction_at_10_fps(latency_ms, expected_fraction):
    assert estimate_dropped_fraction(np.full(1000, latency_ms), 10) == pytest.approx(expected_fraction, abs=0.005)


def test_dark_channel_prior_raises_psnr_of_the_hazy_sea():
    hazy = HAZE(render_clear(), 0)
    assert (
        compute_psnr(dehaze_with_dark_channel(hazy)[200:], render_clear()[200:])
        > compute_psnr(hazy[200:], render_clear()[200:]) + 5
    )


def test_clahe_raises_local_contrast_and_keeps_grey_neutral():
    hazy = HAZE(render_clear(), 0)
    contrasts = [compute_no_reference_metrics(image)["contrast"] for image in (hazy, apply_clahe(hazy))]
    assert contrasts[1] > 2 * contrasts[0]
    assert np.ptp(apply_clahe(hazy[..., [1, 1, 1]]), axis=2).max() <= 1


def test_synthetic_weather_is_seeded_with_static_haze_and_no_effect_at_strength_0():
    frame = render_clear()
    assert all(np.array_equal(SyntheticWeather(weather, 0)(frame, 1), frame) for weather in WEATHER_KINDS)
    assert np.array_equal(HAZE(frame, 0), HAZE(frame, 9)) and np.array_equal(RAIN(frame, 1), RAIN(frame, 1))
    assert (
        compute_psnr(RAIN(frame, 0), RAIN(frame, 0.1)) < 30
        and compute_psnr(RAIN(frame, 0), SyntheticWeather("rain", 0.6, 4)(frame, 0)) < 30
    )


@given(
    st.lists(st.tuples(*[st.floats(0, 1)] * 4), max_size=4),
    st.sampled_from(["\n", "\r\n", " \n\n"]),
    st.sampled_from([" ", "\t"]),
)
def test_read_yolo_accepts_any_whitespace(tmp_path_factory, rows, newline, separator):
    path = tmp_path_factory.getbasetemp() / "spaced.txt"
    path.write_bytes("".join(separator.join(map(str, (0, *row))) + newline for row in rows).encode("utf-8-sig"))
    boxes = read_yolo(path)
    assert np.allclose(
        np.c_[(boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]], np.reshape(rows, (-1, 4))
    )


LABEL_FILE_FRAGMENTS = [
    "0",
    " 0.5",
    " nan",
    " 300",
    ",",
    "\n",
    "{",
    "}",
    '"images":',
    '"annotations":',
    "[]",
    "<annotation>",
    "<object/>",
    "</annotation>",
]


@given(
    st.sampled_from([read_yolo, read_coco, read_voc]),
    st.lists(st.sampled_from(LABEL_FILE_FRAGMENTS)).map("".join).map(str.encode) | st.binary(),
)
def test_any_label_file_is_parsed_or_rejected_with_its_path(tmp_path_factory, reader, content):
    path = tmp_path_factory.getbasetemp() / "any.label"
    path.write_bytes(content)
    try:
        parsed = reader(path)
    except RecordingError as error:
        assert str(path) in str(error)
    else:
        assert parsed == {} if reader is read_coco else np.isfinite(getattr(parsed, "boxes", parsed)).all()
