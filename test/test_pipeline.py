import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from scenes import RAIN_AND_HAZE, compute_psnr, get_boxes, get_seascape, matches_all_boxes, render_clear, save_image

from usv_derain import InputError, Pipeline
from usv_derain.inference.resizing import resize_by_halving
from usv_derain.networks.weights_file import read_weights
from usv_derain.pipeline import lazy_image
from usv_derain.pipeline.detectors import select_default_classes
from usv_derain.tools.export import export_model

DEGRADED_FRAME = RAIN_AND_HAZE(render_clear(), 0)


def test_rain_and_haze_are_removed_and_ships_are_detected(make_pipeline):
    frame, pipeline = DEGRADED_FRAME.copy(), make_pipeline(keep_exposure=0)
    frame.flags.writeable = False
    result = pipeline(frame)
    first_image = result.image.copy()
    pipeline(render_clear())
    assert result.applied == ("derain", "dehaze") and result.blind is None
    assert result.weather.rain > 0.5 and result.weather.haze > 0.5
    assert compute_psnr(result.image, render_clear()) > compute_psnr(DEGRADED_FRAME, render_clear()) + 6
    assert matches_all_boxes(get_boxes(result), get_seascape().get_boxes(0))
    assert np.array_equal(result.image, first_image) and np.array_equal(pipeline(frame).image, first_image)


def test_empty_stages_return_a_copy(make_pipeline):
    result = make_pipeline(stages=())(DEGRADED_FRAME)
    assert np.array_equal(result.image, DEGRADED_FRAME) and not np.shares_memory(result.image, DEGRADED_FRAME)
    assert (result.detections, result.searched, result.applied) == ([], False, ())


@pytest.mark.parametrize("size", [(2, 3), (32, 32), (33, 47), (32, 2001), (577, 1023)])
def test_any_size_and_memory_layout_is_accepted(make_pipeline, size):
    frame = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)[::-1, :, ::-1]
    result = make_pipeline(gate=False)(frame)
    assert result.image.shape == frame.shape and result.image.dtype == np.uint8 and not result.failures


@pytest.mark.parametrize("size", [(300, 500), (1081, 1921), (900, 800)])
def test_boxes_are_in_the_inputs_pixels(make_pipeline, size):
    assert matches_all_boxes(
        get_boxes(make_pipeline(stages="detect")(render_clear(0, size))), get_seascape(size).get_boxes(0), 0.6
    )


def test_detections_do_not_depend_on_the_image_being_read(make_pipeline):
    assert make_pipeline().begin(DEGRADED_FRAME).detections == make_pipeline()(DEGRADED_FRAME).detections


def test_detect_on_selects_the_detector_input(make_pipeline):
    raw, restored, both = (make_pipeline(detect_on=choice)(DEGRADED_FRAME) for choice in ("raw", "restored", "both"))
    assert raw.detections == make_pipeline(stages="detect")(DEGRADED_FRAME).detections != restored.detections
    assert np.array_equal(raw.image, restored.image)
    assert set(both.detections) <= {*raw.detections, *restored.detections}
    assert matches_all_boxes(get_boxes(both), get_seascape().get_boxes(0)) and len(both.detections) < len(
        raw.detections + restored.detections
    )


def test_strength_scales_the_change(make_pipeline):
    for stage in ("derain", "dehaze"):
        half, full = (
            make_pipeline(stages=stage, gate=False, keep_exposure=0, **{f"{stage}_strength": strength})(
                DEGRADED_FRAME
            ).image
            for strength in (0.5, 1)
        )
        assert compute_psnr(half, ((DEGRADED_FRAME.astype(int) + full) // 2).astype(np.uint8)) > 45


def test_tiles_detect_ships_too_small_for_the_whole_frame_pass(make_pipeline):
    frame = np.pad(render_clear(), ((500, 580), (1700, 1500), (0, 0)), mode="edge")
    expected_boxes = get_seascape().get_boxes(0) + np.array([1700, 500, 1700, 500])
    assert not matches_all_boxes(get_boxes(make_pipeline(stages="detect", detector_size=320)(frame)), expected_boxes)
    assert matches_all_boxes(
        get_boxes(make_pipeline(stages="detect", detector_size=320, tiles=True)(frame)), expected_boxes
    )


def test_haze_maps_in_bands_match_one_pass(make_pipeline, monkeypatch):
    pipeline = make_pipeline(stages="dehaze", gate=False)
    full = pipeline(DEGRADED_FRAME).image
    monkeypatch.setattr(lazy_image, "MAX_BAND_PIXELS", 640 * 100)
    assert compute_psnr(pipeline(DEGRADED_FRAME).image, full) > 60


def test_thin_line_survives_downscaling(models):
    frame = np.zeros((1080, 1920, 3), np.uint8)
    frame[:, 900] = 255
    assert resize_by_halving(models.backend.resize_image, frame, (360, 640)).max() > 40


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "NumPy array"),
        (np.zeros((40, 40), np.uint8), "H x W x 3"),
        (np.zeros((40, 40, 3), np.float32), "float32"),
        (np.zeros((0, 40, 3), np.uint8), "empty"),
        (np.broadcast_to(np.uint8(0), (40, 8193, 3)), "limit of 8192"),
    ],
)
def test_bad_frames_name_the_cause(make_pipeline, frame, cause):
    with pytest.raises(InputError, match=cause):
        make_pipeline()(frame)


def test_out_of_memory_in_a_stage_falls_back_to_the_raw_frame(make_pipeline, models, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError("out of memory")

    monkeypatch.setattr(models.get_dehazer(), "_run_maps_graph", raise_memory_error)
    result = make_pipeline()(DEGRADED_FRAME)
    assert result.failures == {"dehaze": "MemoryError: out of memory"} and result.applied == ()
    assert (
        np.array_equal(result.image, DEGRADED_FRAME)
        and result.detections == make_pipeline(stages="detect")(DEGRADED_FRAME).detections
    )


def test_rejected_change_keeps_the_previous_settings(make_pipeline):
    pipeline = make_pipeline(confidence=0.4)
    for change in ({"confidence": -1}, {"mask": "missing.png", "confidence": 0.9}, {"dehaze_model": "dbcgan-slim"}):
        with pytest.raises(InputError, match=next(iter(change))):
            pipeline.configure(**change)
    assert pipeline.settings.confidence == 0.4


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_an_absent_cuda_device_is_an_error():
    with pytest.raises(InputError, match="no cuda device"):
        Pipeline(device="cuda")


def write_ultralytics_model(path, *names):
    network = read_weights("ship-n").build_network()
    network.names = dict(enumerate(names))
    torch.save({"model": network, "train_args": {}}, path)
    return path


def test_all_classes_of_a_users_model_are_reported_unless_it_is_general_purpose(tmp_path):
    path = write_ultralytics_model(tmp_path / "custom.pt", "swimmer", "boat")
    assert {each.label for each in Pipeline(stages="detect", detector_model=path)(render_clear()).detections} == {
        "swimmer"
    }
    assert select_default_classes(["person", "boat", "dog", "skis", "chair", "Canoe"]) == ["boat", "Canoe"]


def test_custom_ultralytics_model_is_loaded_and_filtered(tmp_path):
    result = Pipeline(detector_model=write_ultralytics_model(tmp_path / "custom.pt", "Boat"))(render_clear())
    assert matches_all_boxes(get_boxes(result), get_seascape().get_boxes(0)) and result.detections[0].label == "Boat"
    other = write_ultralytics_model(tmp_path / "other.pt", "buoy")
    assert Pipeline(stages="detect", detector_model=other)(render_clear()).detections
    with pytest.raises(InputError, match="none of the classes kayak; it has buoy"):
        Pipeline(detector_model=other, classes="kayak")
    with pytest.raises(InputError, match="did you mean buoy"):
        Pipeline(classes="ship,bouy")
    with pytest.raises(InputError, match=r"missing\.pt: no such file"):
        Pipeline(detector_model="missing.pt")


def test_no_socket_is_opened(tmp_path):
    script = (
        "import os, sys\n"
        "network_events = 'socket.connect', 'socket.getaddrinfo', 'socket.sendto'\n"
        "sys.addaudithook(lambda event, _: event in network_events and os._exit(9))\n"
        "from usv_derain.cli.main import main\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    # A cold cache and a new home, without the variables that disable the libraries' telemetry.
    opt_out_prefixes = ("CI", "PYTEST_", "YOLO_", "OPENVINO_", "XDG_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(opt_out_prefixes)} | {
        "HOME": str(tmp_path)
    }
    arguments = ["process", save_image(tmp_path / "in.png", DEGRADED_FRAME), tmp_path / "out.png"]
    assert subprocess.run([sys.executable, "-c", script, *arguments], env=environment).returncode == 0
    assert (tmp_path / "out.png").exists()


def test_fixed_size_onnx_detector_runs_on_the_horizon_band(tmp_path):
    export_model(read_weights("ship-n"), tmp_path / "dynamic.onnx")
    model = onnx.load(tmp_path / "dynamic.onnx")
    for dimension in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dimension.dim_value = 640
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("output0", onnx.TensorProto.FLOAT, (1, 6, 8400)))
    next(entry for entry in model.metadata_props if entry.key == "args").value = "{'dynamic': False}"
    onnx.save(model, tmp_path / "fixed.onnx")
    result = Pipeline(stages="detect", detector_model=tmp_path / "fixed.onnx")(render_clear(0, (1080, 1920)))
    assert matches_all_boxes(get_boxes(result), get_seascape((1080, 1920)).get_boxes(0))
