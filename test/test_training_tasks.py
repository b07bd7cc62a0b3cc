"""The initial weights, batches and metrics of the training tasks."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scenes import render_clear, save_image

from usv_derain.geometry.detections import Detections
from usv_derain.networks.weights_file import read_weights
from usv_derain.training.detector_data import LabeledImage
from usv_derain.training.detector_loss import compute_detection_loss
from usv_derain.training.detector_task import compute_mean_ap50
from usv_derain.training.haze_scenes import add_scene_haze
from usv_derain.training.initial_weights import CLASS_HEAD_KEY, build_initial_network
from usv_derain.training.mosaics import sample_mosaic
from usv_derain.training.rain_scenes import add_flashing_lights
from usv_derain.training.recipe import load_recipe
from usv_derain.training.sprites import collect_sprites, paste_sprites


@pytest.fixture
def streak_command(tmp_path):
    save_image(tmp_path / "clear/0.png", render_clear())
    paths = "--clear", tmp_path / "clear", "--output", tmp_path / "out.safetensors"
    return "train", "streak-small", *paths, "--batch", 8, "--patch", 32


def test_a_streak_network_from_scratch_reads_two_frames_and_is_calibrated(run_cli, streak_command, tmp_path):
    run_cli(*streak_command, "--steps", 2, "--start-from", "scratch")
    weights = read_weights(str(tmp_path / "out.safetensors"))
    assert weights.reads_previous_frame and "change_head.input_step" in weights.calibration


def test_a_one_frame_checkpoint_resumes_and_its_weights_start_a_two_frame_run(run_cli, streak_command, tmp_path):
    output_path, checkpoint_path = tmp_path / "out.safetensors", tmp_path / "out.run/checkpoint.pt"
    run_cli(*streak_command, "--steps", 1, "--network", "{two_frame: false}")
    checkpoint = torch.load(checkpoint_path)
    checkpoint["recipe"]["network"] = {}  # as in version 0.1.0
    torch.save(checkpoint, checkpoint_path)
    run_cli(*streak_command, "--steps", 2, "--resume")
    assert torch.load(checkpoint_path)["step"] == 2 and not read_weights(str(output_path)).reads_previous_frame
    start_path = output_path.rename(tmp_path / "start.safetensors")
    run_cli(*streak_command, "--steps", 1, "--start-from", start_path, "--force", "--no-int8")
    assert read_weights(str(output_path)).reads_previous_frame


def test_flashing_lights_are_compact():
    torch.manual_seed(0)
    lit_fractions = (add_flashing_lights(torch.zeros(8, 3, 64, 64), 1).amax(1) > 0.5).float().mean((1, 2))
    assert lit_fractions.min() > 0 and lit_fractions.max() < 0.05


@pytest.mark.parametrize("names", [["buoy", "Boat"], ["buoy", "vessel", "kayak"]])
def test_class_rows_are_mapped_by_name(names):
    task = SimpleNamespace(recipe=load_recipe("ship-n"), network_options={"names": names})
    state, shipped = build_initial_network(task).state_dict(), read_weights("ship-n").state
    head_keys = list(filter(CLASS_HEAD_KEY.fullmatch, state))
    assert len(head_keys) == 6
    assert all(torch.equal(state[key][:2], shipped[key][[1, 0]].float()) for key in head_keys)


def test_validation_matches_by_class():
    detections = [Detections.from_candidates(np.array([[0, 0, 20, 20, 0.0, 0.9]], np.float32), 0.01)]
    assert [compute_mean_ap50([np.array([[0, 0, 20, 20, class_id]])], detections) for class_id in (0, 1)] == [0, 1]


def test_mosaic_boxes_enclose_their_objects():
    image = np.zeros((200, 300, 3), np.uint8)
    image[80:120, 60:150, 2] = 255
    labeled_image = image, np.array([[0.2, 0.4, 0.5, 0.6, 1]])
    rng, red_fractions = np.random.default_rng(0), []
    for _ in range(30):
        mosaic, boxes = sample_mosaic(rng, lambda: labeled_image, (192, 320))
        assert mosaic.shape == (192, 320, 3) and (boxes[:, 4] == 1).all()
        is_red = mosaic[..., 2].astype(int) - mosaic[..., 0] > 20
        red_fractions += [is_red[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in boxes[:, :4].round().astype(int)]
    assert len(red_fractions) > 20 and np.mean(red_fractions) > 0.9


def test_pasted_sprites_are_labelled_and_leave_the_original_object_mostly_visible(tmp_path):
    image, boxes = np.full((200, 300, 3), 120, np.uint8), np.array([[0.2, 0.4, 0.5, 0.6, 1]])
    image[100:120, 60:150] = image[80:100, 95:115] = 0, 0, 255
    sprites = collect_sprites([LabeledImage(save_image(tmp_path / "0.png", image), boxes)])
    rng, pasted_count = np.random.default_rng(0), 0
    for _ in range(20):
        pasted, rows = paste_sprites(rng, image, boxes, sprites)
        assert np.allclose(rows[0], boxes[0]) and (rows[:, 4] == 1).all()
        is_changed = (pasted != image).any(2)
        assert is_changed[80:120, 60:150].mean() < 0.6
        corners = (rows[1:, :4] * (300, 200, 300, 200)).round().astype(int)
        assert all(is_changed[y1:y2, x1:x2].mean() > 0.2 for x1, y1, x2, y2 in corners)
        for x1, y1, x2, y2 in corners:
            is_changed[y1:y2, x1:x2] = False
        assert not is_changed.any()
        pasted_count += len(corners)
    assert pasted_count > 20


def test_auto_exposure_removes_the_brightness_of_haze():
    clean, brightness_gains = torch.full((16, 3, 64, 64), 0.2), []
    for probability in (0, 1):
        torch.manual_seed(0)
        brightness_gains.append(add_scene_haze(clean, torch.ones(16, 1, 1, 1), probability)[0].mean() - 0.2)
    assert brightness_gains[1] < 0.3 * brightness_gains[0]


def test_padding_rows_do_not_change_the_detection_loss():
    torch.manual_seed(0)
    network, rgb = read_weights("ship-n").build_network(), torch.rand(1, 3, 64, 96)
    boxes = torch.tensor([[[10.0, 20, 50, 40, 1], [0, 0, 0, 0, 0]]])
    padded, unpadded, empty = (compute_detection_loss(network, rgb, rows) for rows in (boxes, *boxes.split(1, 1)))
    assert torch.allclose(padded, unpadded) and padded > empty
