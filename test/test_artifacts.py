"""Local restoration artefacts that whole-frame metrics hide, on rendered images."""

import cv2
import numpy as np
import pytest
from scenes import HAZE, SIZE, compute_psnr, get_boxes, get_seascape, matches_all_boxes, render_clear

from usv_derain import Pipeline
from usv_derain.inference.protocol import RunContext
from usv_derain.networks.veil import VEIL_INPUT_SIZE
from usv_derain.pipeline.dehazers import DehazeControls, HazeFilterState
from usv_derain.synthetic.ship_sprites import render_ship_sprite
from usv_derain.synthetic.weather import SyntheticWeather


@pytest.fixture
def derain(make_pipeline):
    return lambda frame: make_pipeline(stages="derain", gate=False)(frame).image


@pytest.fixture
def dehaze(make_pipeline):
    return lambda frame: make_pipeline(stages="dehaze", gate=False)(frame).image


def add_fog(frame, transmission, airlight):
    return (frame * transmission + airlight * (1 - transmission)).round().astype(np.uint8)


def test_rigging_and_poles_are_not_rain(derain):
    frame = render_clear().copy()
    for bottom_x, width in ((250, 1), (300, 2), (330, 3), (420, 1)):
        cv2.line(frame, (320, -40), (bottom_x, 360), (235, 235, 235), width, cv2.LINE_AA)
    # Erasing even the thinnest line would change its 5x5 neighbourhood by about 40 grey levels.
    assert cv2.blur(cv2.absdiff(derain(frame), frame), (5, 5)).max() <= 18


def test_dark_bow_does_not_disable_dehazing(make_pipeline):
    def dehaze(frame):
        return make_pipeline(stages="dehaze", gate=False, keep_exposure=0)(frame).image

    hazy = HAZE(render_clear(), 0)
    with_bow = cv2.fillConvexPoly(hazy.copy(), np.array([(160, 360), (320, 260), (480, 360)]), (20, 20, 22))
    input_psnr, psnr_without_bow, psnr_with_bow = (
        compute_psnr(frame[:250], render_clear()[:250]) for frame in (hazy, dehaze(hazy), dehaze(with_bow))
    )
    assert psnr_with_bow - input_psnr > 0.7 * (psnr_without_bow - input_psnr) > 4


def test_small_boats_gain_contrast_without_a_halo_or_a_noisy_sky(dehaze):
    scene = render_clear().copy()
    scene[290:296, 400:420] = (30, 30, 200)
    hazy = (add_fog(scene, 0.4, 190) + np.random.default_rng(0).normal(0, 2, (*SIZE, 1))).astype(np.uint8)
    restored = dehaze(hazy)

    def compute_contrast(frame):
        return np.linalg.norm(frame[290:296, 400:420].mean((0, 1)) - frame[280:286, 400:420].mean((0, 1)))

    def compute_noise(frame):
        return np.diff(frame[10:60].astype(float), axis=1).std()

    assert compute_contrast(restored) > 1.5 * compute_contrast(hazy)
    assert compute_noise(restored) < 2 * compute_noise(hazy)
    redness = restored[..., 2].astype(float) - restored[..., :2].mean(2)
    # The sea's colour varies along the row, so the reference is taken from both sides.
    surroundings = redness[284:302, [*range(330, 380), *range(440, 490)]]
    assert abs(redness[[*range(284, 289), *range(297, 302)], 396:424].mean() - surroundings.mean()) < 6


def test_a_ship_in_dense_grey_fog_gets_clearer(dehaze):
    hazy = add_fog(render_clear(), 0.2, 125)
    left, top, right, bottom = get_seascape().get_boxes(0)[2].astype(int).clip(min=0)
    assert dehaze(hazy)[top:bottom, left:right].std() > 2 * hazy[top:bottom, left:right].std()


def test_dense_rain_is_mostly_removed(derain):
    rainy = SyntheticWeather("rain", 1, seed=8)(render_clear(), 0)
    assert compute_psnr(derain(rainy), render_clear()) > compute_psnr(rainy, render_clear()) + 8


def test_faint_compressed_rain_is_not_degraded(make_pipeline):
    rainy = cv2.imdecode(
        cv2.imencode(".jpg", SyntheticWeather("rain", 0.1)(render_clear(), 0), [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1
    )
    assert compute_psnr(make_pipeline()(rainy).image, render_clear()) >= compute_psnr(rainy, render_clear())


def test_white_frame_stays_white_without_the_blindness_check(models):
    white = np.full((*VEIL_INPUT_SIZE, 3), 255, np.uint8)
    image, _ = models.get_dehazer().dehaze_frame(RunContext(), white, DehazeControls(), None, HazeFilterState())
    assert image.render_output(RunContext()).min() >= 240


def test_amplified_noise_and_a_burnt_in_time_are_not_ships(make_pipeline):
    empty = np.vstack([render_clear()[:100], render_clear()[230:]])
    frame = (add_fog(empty, 0.25, 170) + np.random.default_rng(0).normal(0, 4, empty.shape)).astype(np.uint8)
    for row in (16, 108, 220):
        cv2.putText(
            frame, "04-07-2026 09:32:15 AM", (420, row), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,) * 3, 1, cv2.LINE_AA
        )
    assert not make_pipeline(gate=False)(frame).detections


def test_small_nearby_boat_is_detected(make_pipeline):
    frame, sprite = render_clear().copy(), render_ship_sprite(np.random.default_rng(1), 120, 1)
    region = frame[300 : 300 + len(sprite), 450:570]
    region[:] = region * (1 - sprite[..., 3:] / 255) + sprite[..., :3]
    assert matches_all_boxes(get_boxes(make_pipeline()(frame)), np.array([[450, 300, 570, 300 + len(sprite)]]))


@pytest.mark.parametrize("model", ["veil", "dbcgan-slim"])
def test_keep_exposure_gives_back_its_share_of_the_brightness_without_clipping(model):
    hazy = add_fog(render_clear(), 0.45, 235)[::2, ::2]
    pipeline, images = Pipeline(stages="dehaze", gate=False, dehaze_model=model), []
    for keep_exposure in (0, 0.5, 1):
        pipeline.configure(keep_exposure=keep_exposure)
        images.append(pipeline(hazy).image)
    darkest, half, full = (image.mean() for image in images)
    assert darkest < hazy.mean() - 10 and (half, full) == pytest.approx(((darkest + full) / 2, hazy.mean()), abs=1.5)
    assert (images[2] > 250).mean() <= (images[0] > 250).mean()


def test_faint_ship_in_featureless_fog_gains_contrast_by_default(make_pipeline):
    frame = np.full((*SIZE, 3), 135, np.uint8)
    frame[200:], frame[194:200, 300:320] = 128, 120
    result = make_pipeline(stages="dehaze")(frame)
    assert result.image[184:190, 300:320].mean() - result.image[194:200, 300:320].mean() > 1.3 * (135 - 120)


def test_keep_exposure_does_not_change_the_detections(make_pipeline):
    hazy = HAZE(render_clear(), 0)
    assert make_pipeline()(hazy).detections == make_pipeline(keep_exposure=0)(hazy).detections != []
