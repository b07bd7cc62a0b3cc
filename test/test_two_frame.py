"""Deraining with the difference from the previous frame."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scenes import SIZE, compute_psnr, render_clear
from test_backends import BACKENDS

from usv_derain import Pipeline
from usv_derain.geometry.affine import make_translation
from usv_derain.networks.weights_file import read_weights
from usv_derain.pipeline import frame_pair
from usv_derain.pipeline.frame_sample import sample_frame
from usv_derain.synthetic.weather import SyntheticWeather

INTERVAL_SEC = 1 / 30


def add_drops(frame, seed):
    """Add short, soft blobs, as real rain near the lens is. One frame cannot distinguish them from the scene."""
    rng, layer = np.random.default_rng(seed), np.zeros(frame.shape[:2], np.float32)
    for x, y in rng.integers(frame.shape[1::-1], size=(frame.size // 3000, 2)).tolist():
        cv2.line(layer, (x, y), (x + 1, y + int(rng.integers(4, 14))), float(rng.uniform(0.15, 0.4)), 2)
    return (frame + cv2.GaussianBlur(layer, (0, 0), 1)[..., None] * (255 - frame)).round().astype(np.uint8)


def move_camera(frame, transform):
    return cv2.warpAffine(frame, transform[:2], frame.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


PREVIOUS = add_drops(move_camera(render_clear(), make_translation(9, -6)), 0)
CURRENT = add_drops(render_clear(), 1)


def derain_pair(pipeline, previous, current, interval_sec=INTERVAL_SEC):
    pipeline.reset()
    pipeline(previous, 0)
    result = pipeline(current, interval_sec)
    assert not result.failures
    return result.image


@pytest.fixture
def derainer(make_pipeline):
    return make_pipeline(stages="derain", gate=False)


@pytest.mark.parametrize("model", ["streak-small", "streak-base"])
@pytest.mark.parametrize(("backend", "device"), BACKENDS)
def test_previous_frame_removes_more_rain_on_every_backend(backend, device, model):
    pipeline, reference = (
        Pipeline(stages="derain", gate=False, derain_model=model, backend=name, device=each)
        for name, each in ((backend, device), ("torch", "cpu"))
    )
    streamed = derain_pair(pipeline, PREVIOUS, CURRENT)
    assert compute_psnr(streamed, render_clear()) > compute_psnr(pipeline(CURRENT).image, render_clear()) + 2
    assert compute_psnr(streamed, derain_pair(reference, PREVIOUS, CURRENT)) >= 45


def test_graph_matches_the_network_with_a_frame_difference():
    previous, current = (add_drops(render_clear()[96:224, :192], seed) for seed in (0, 1))
    gray, previous_gray = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)[..., None] for frame in (current, previous))
    rgb, change = (
        torch.from_numpy(array.copy()).permute(2, 0, 1)[None] / 255
        for array in (current[..., ::-1], gray.astype(np.float32) - previous_gray)
    )
    with torch.no_grad():
        expected = read_weights("streak-small").build_network()(rgb, change)[0].flip(0).permute(1, 2, 0) * 255
    derainer = Pipeline(stages="derain", backend="torch", device="cpu").models.get_derainer()
    actual, _ = derainer.run_graph(None, 1, *map(torch.from_numpy, (current, gray, previous_gray)))
    assert (actual - expected.clamp(0, 255)).abs().max() <= 0.6


@pytest.mark.parametrize(
    ("previous", "interval_sec"),
    [(PREVIOUS, 1), (PREVIOUS[::-1].copy(), INTERVAL_SEC), (cv2.resize(PREVIOUS[90:-90, 160:-160], SIZE[::-1]), 0.1)],
    ids=["gap", "scene cut", "failed alignment"],
)
def test_unusable_previous_frame_gives_the_one_frame_result(derainer, previous, interval_sec):
    assert np.array_equal(derain_pair(derainer, previous, CURRENT, interval_sec), derainer(CURRENT).image)


def test_caller_may_reuse_the_frame_buffer(derainer):
    expected, buffer = derain_pair(derainer, PREVIOUS, CURRENT), PREVIOUS.copy()
    derainer(buffer, 100)
    buffer[:] = CURRENT
    assert np.array_equal(derainer(buffer, 100 + INTERVAL_SEC).image, expected)


def test_motion_is_estimated_once_for_the_gate_the_derainer_and_the_tracker(make_pipeline, monkeypatch):
    calls, estimate = [], frame_pair.estimate_camera_motion
    monkeypatch.setattr(frame_pair, "estimate_camera_motion", lambda *args: calls.append(0) or estimate(*args))
    pipeline, add_rain = make_pipeline(), SyntheticWeather("rain", 0.6)
    results = [pipeline(add_rain(render_clear(t), t), t) for t in np.arange(5) / 10]
    assert all("derain" in result.applied and result.detections[0].track_id for result in results)
    assert len(calls) == 4


def test_camera_motion_is_accurate_to_half_a_pixel_at_1080p():
    frame = render_clear(0, (1080, 1920))
    transform = np.r_[cv2.getRotationMatrix2D((900, 500), 1.5, 1), [[0, 0, 1]]] @ make_translation(21, -13)
    samples = (sample_frame(each, None) for each in (move_camera(frame, transform), frame))
    error = (frame_pair.FramePair(*samples, INTERVAL_SEC).motion - transform) @ (960, 540, 1)
    assert np.abs(error).max() < 0.5


@pytest.mark.parametrize("model", ["streak-small", "streak-base"])
@pytest.mark.parametrize("radius", [1, 2.5, 4, 8])
def test_flashing_light_survives(model, radius):
    dark, (ys, xs) = render_clear()[:192, :320] // 6, np.indices((192, 320))
    alpha = sum(1.5 * np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / 2 / radius**2) for x, y in ((60, 60), (200, 150)))
    lit = (dark + alpha.clip(max=1)[..., None] * (255 - dark)).astype(np.uint8)
    pipeline = Pipeline(stages="derain", gate=False, derain_model=model, backend="torch", device="cpu")
    assert derain_pair(pipeline, dark, lit)[alpha > 0.4].mean() > 0.9 * lit[alpha > 0.4].mean()


def test_moving_ship_and_sun_glitter_survive(derainer):
    frames = [render_clear().copy() for _ in range(2)]
    for index, frame in enumerate(frames):
        frame[290:298, 400 + 12 * index : 430 + 12 * index] = 225
        for x, y in np.random.default_rng(index).integers((0, 230), (350, 360), (400, 2)).tolist():
            cv2.line(frame, (x, y), (x + x % 4, y), (255, 255, 255))
    is_new = cv2.subtract(*frames[::-1]).max(2) > 50
    derained = derain_pair(derainer, *frames)
    assert derained[is_new].mean() > 0.95 * frames[1][is_new].mean() and derained[290:298, 412:442].min() > 210


def test_rain_that_one_frame_misses_opens_the_gate_on_the_second(make_pipeline):
    pipeline = make_pipeline(stages="derain")
    first, second = (cv2.addWeighted(add_drops(render_clear(), seed), 0.2, render_clear(), 0.8, 0) for seed in (0, 1))
    assert pipeline(first, 0).applied == () and pipeline(second, INTERVAL_SEC).applied == ("derain",)


def test_one_frame_weights_still_derain_a_stream(tmp_path):
    weights, path = read_weights("streak-small"), tmp_path / "one-frame.safetensors"
    state = {key: value for key, value in weights.state.items() if not key.startswith("change_")}
    calibration = {key: value for key, value in weights.calibration.items() if not key.startswith("change_")}
    replace(weights, state=state, options={}, calibration=calibration).write_file(path)
    pipeline = Pipeline(stages="derain", gate=False, derain_model=path, device="cpu")
    rainy = SyntheticWeather("rain", 0.6)(render_clear(), 0)
    assert (
        compute_psnr(derain_pair(pipeline, PREVIOUS, rainy), render_clear()) > compute_psnr(rainy, render_clear()) + 5
    )
