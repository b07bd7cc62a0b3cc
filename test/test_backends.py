"""Every backend against eager FP32."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from scenes import RAIN_AND_HAZE, compute_psnr, get_boxes, matches_all_boxes, render_clear, save_image

from usv_derain import Models, Pipeline, Settings
from usv_derain.inference import disk_cache
from usv_derain.inference.backends.torch_eager import TorchBackend
from usv_derain.inference.graphs.conversions import pad_to_multiple
from usv_derain.inference.protocol import RunContext
from usv_derain.inference.shape_cache import MAX_SHAPES, ShapeCache
from usv_derain.networks.weights_file import read_weights
from usv_derain.pipeline.tiling import restore_in_tiles

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
tensorrt = pytest.mark.skipif(not find_spec("tensorrt"), reason="no TensorRT")
BACKENDS = [
    ("openvino", "cpu"),
    pytest.param("torch", "cuda", marks=cuda),
    pytest.param("tensorrt", "cuda", marks=[cuda, tensorrt]),
]
RESTORERS = {
    "streak-small": "derain",
    "streak-base": "derain",
    "two-stage": "derain",
    "veil": "dehaze",
    "dbcgan-slim": "dehaze",
}
SMALL_FRAME = RAIN_AND_HAZE(render_clear(), 0)[101:222, 40:243]
DEGRADED_FRAME = RAIN_AND_HAZE(render_clear(0, (720, 1280)), 0)


def make_restorer_pipeline(name, **settings):
    return Pipeline(
        stages=RESTORERS[name], gate=False, keep_exposure=0, **{f"{RESTORERS[name]}_model": name}, **settings
    )


@cache
def run_reference_network(name):
    network = read_weights(name).build_network()
    rgb = torch.from_numpy(SMALL_FRAME[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        restored = network(pad_to_multiple(rgb, read_weights(name).descriptor.size_multiple))[
            0, :, : len(SMALL_FRAME), : SMALL_FRAME.shape[1]
        ]
    return (restored.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy()[..., ::-1]


@pytest.mark.parametrize("name", RESTORERS)
@pytest.mark.parametrize(("backend", "device"), [("torch", "cpu"), *BACKENDS])
def test_restorers_match_their_reference_network(name, backend, device):
    result = make_restorer_pipeline(name, backend=backend, device=device)(SMALL_FRAME)
    assert not result.failures and compute_psnr(result.image, run_reference_network(name)) >= 45


@pytest.mark.parametrize("allow_fallback", [False, True])
@pytest.mark.parametrize(("backend", "device"), BACKENDS)
def test_each_stage_and_the_boxes_match_eager_fp32(backend, device, allow_fallback):
    candidate, eager = (
        Models(Settings(derain_model="streak-small", backend=b, device=d))
        for b, d in ((backend, device), ("torch", "cpu"))
    )
    for stage in ("derain", "dehaze"):
        actual, expected = (
            Pipeline(models=each, stages=stage, gate=False, allow_fallback=allow_fallback)(DEGRADED_FRAME)
            for each in (candidate, eager)
        )
        assert compute_psnr(actual.image, expected.image) >= 45
    actual, expected = (
        Pipeline(models=each, gate=False, allow_fallback=allow_fallback)(DEGRADED_FRAME) for each in (candidate, eager)
    )
    confident_boxes = np.array([each.box for each in expected.detections if each.score > 0.4])
    assert len(confident_boxes) == 3 and matches_all_boxes(get_boxes(actual), confident_boxes, 0.9)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="torch 2.5 has no FP16 reflection padding on the CPU")
def test_fp16_graphs_match_fp32_on_the_cpu():
    eager, fp16 = (Models(Settings(backend="torch", device="cpu")) for _ in range(2))
    fp16.backend = TorchBackend("cpu", use_fp16=True)
    actual, expected = (
        Pipeline(models=each, stages="derain,detect", gate=False, detector_size=224)(SMALL_FRAME)
        for each in (fp16, eager)
    )
    assert compute_psnr(actual.image, expected.image) >= 45 and matches_all_boxes(
        get_boxes(actual), get_boxes(expected)[:1], 0.9
    )


def test_derainer_preserves_clear_frames_on_the_default_backend(make_pipeline):
    assert compute_psnr(make_pipeline(stages="derain", gate=False)(render_clear()).image, render_clear()) >= 48


def test_fallback_runs_while_a_new_shape_compiles():
    compiled_event = threading.Event()
    runner = ShapeCache(
        "test",
        ThreadPoolExecutor(1),
        lambda: lambda _: "fallback",
        lambda _: compiled_event.wait(10) and (lambda _: "compiled"),
    )
    assert runner(RunContext(allow_fallback=True), np.zeros(3)) == "fallback"
    compiled_event.set()
    assert runner(RunContext(), np.zeros(3)) == "compiled"


def test_shape_cache_is_bounded_and_survives_a_failed_compilation():
    compiled_shapes = []

    def fail_to_compile(shapes):
        compiled_shapes.append(shapes)
        raise RuntimeError("unsupported shape")

    runner = ShapeCache("test", ThreadPoolExecutor(1), lambda: len, fail_to_compile)
    lengths = [*range(MAX_SHAPES + 1), MAX_SHAPES, 0]
    assert [runner(RunContext(), np.zeros(length)) for length in lengths] == lengths
    assert compiled_shapes.count(((0,),)) == 2 and compiled_shapes.count(((MAX_SHAPES,),)) == 1


def test_disk_cache_builds_once_and_detects_corruption(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert disk_cache.load_or_build("model", "key", lambda: b"one") == b"one"
    assert disk_cache.load_or_build("model", "key", lambda: b"two") == b"one"
    (entry,) = disk_cache.get_cache_directory().iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert disk_cache.load_or_build("model", "key", lambda: b"three") == b"three"


def test_disk_cache_key_covers_the_graph_sources():
    names = {path.name for path in disk_cache.list_graph_sources()}
    assert {"streak.py", "ship-n.yaml", "quantization.py", "restorer.py", "onnx_export.py", "tensorrt_cuda.py"} <= names


@pytest.mark.parametrize(("backend", "device"), [("torch", "cpu"), *BACKENDS])
def test_frame_takes_one_download_between_upload_and_detections(backend, device, tmp_path, monkeypatch):
    mask = np.full((90, 160, 3), 255, np.uint8)
    mask[80:] = 0
    settings = {"gate": False, "tiles": True, "detect_on": "both", "detector_size": 160, "track": False}
    pipeline = Pipeline(backend=backend, device=device, mask=save_image(tmp_path / "mask.png", mask), **settings)
    downloads, download_buffers = [], pipeline.models.backend.download_buffers
    monkeypatch.setattr(
        pipeline.models.backend,
        "download_buffers",
        lambda *buffers: downloads.append(buffers) or download_buffers(*buffers),
    )
    upload_array = pipeline.models.backend.upload_array

    def upload_after_the_gauges(array):
        if array.shape == SMALL_FRAME.shape:
            downloads.clear()
        return upload_array(array)

    monkeypatch.setattr(pipeline.models.backend, "upload_array", upload_after_the_gauges)
    result = pipeline.begin(SMALL_FRAME)
    assert result.applied == ("derain", "dehaze") and result.detections
    (buffers,) = downloads
    assert not any("uint8" in str(buffer.dtype) for buffer in buffers), "no image may return to the host"


@pytest.mark.parametrize(("backend", "device"), [("torch", "cpu"), *BACKENDS])
def test_tiled_restoration_matches_the_whole_frame(backend, device):
    models = Models(Settings(derain_model="streak-small", backend=backend, device=device, full_precision=True))
    restore = partial(models.get_derainer().run_graph, RunContext(), 1)
    frame, previous = (models.backend.upload_array(RAIN_AND_HAZE(render_clear(0, (501, 707)), t)) for t in (0, 1))
    images = frame, *map(models.backend.convert_to_gray, (frame, previous))
    tiled, _ = restore_in_tiles(models.backend, images, restore, 640 * 640, 192)
    assert compute_psnr(*models.backend.download_buffers(tiled, restore(*images)[0])) > 60


def test_a_signal_is_handled_after_two_backends_were_freed_in_creation_order():
    script = """
import signal
from usv_derain.inference.backends.openvino_cpu import OpenVinoBackend

signal.signal(signal.SIGTERM, lambda *_: print("handled"))
first, second = OpenVinoBackend(False, False), OpenVinoBackend(False, False)
del first, second
signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "handled\n"
