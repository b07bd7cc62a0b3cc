from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from usv_derain import InputError
from usv_derain.core.camera_names import get_camera_names
from usv_derain.geometry.camera_model import CameraModel
from usv_derain.messages import cdr
from usv_derain.messages.topics import get_camera_info_topic

MATRIX = np.array([[800.0, 0, 640], [0, 810, 350], [0, 0, 1]])
RAY = np.array([0.5, 0.2, 1]) / np.linalg.norm([0.5, 0.2, 1])


def make_camera_info(model="plumb_bob", distortion=(), matrix=MATRIX, **roi):
    region = SimpleNamespace(**{"x_offset": 0, "y_offset": 0, "width": 0, "height": 0} | roi)
    projection = [700, 0, 640, 0, 0, 700, 360, 0, 0, 0, 1, 0]
    return SimpleNamespace(
        width=1280, height=720, k=matrix.ravel(), d=distortion, p=projection, distortion_model=model, roi=region
    )


def compute_ray(pixel, camera_info, size=(720, 1280)):
    x, y = np.ravel(pixel)
    return CameraModel.from_info(camera_info, size).compute_waterline_rays([(x - 20, y - 30, x + 20, y)])[0]


def test_bundled_definitions_have_the_vision_msgs_type_hash():
    expected_hash = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    assert cdr.TYPESTORE.hash_rihs01(cdr.DETECTIONS) == expected_hash


def test_rays_correct_lens_distortion():
    barrel, fisheye = np.array([-0.3, 0.1, 0.001, -0.002, 0]), np.array([0.1, -0.02, 0.01, 0])
    pixel = cv2.projectPoints(RAY[None], np.zeros(3), np.zeros(3), MATRIX, barrel)[0]
    assert compute_ray(pixel, make_camera_info(distortion=barrel)) == pytest.approx(RAY, abs=1e-5)
    pixel = cv2.fisheye.projectPoints(RAY[None, None], np.zeros(3), np.zeros(3), MATRIX, fisheye)[0]
    assert compute_ray(pixel, make_camera_info("equidistant", fisheye)) == pytest.approx(RAY, abs=1e-5)


def test_rays_account_for_scaling_and_cropping():
    assert compute_ray((520, 256), make_camera_info(), size=(360, 640)) == pytest.approx(RAY)
    cropped_info = make_camera_info(x_offset=100, y_offset=50, width=1000, height=600)
    assert compute_ray((940, 462), cropped_info, (600, 1000)) == pytest.approx(RAY)


def test_uncalibrated_camera_has_no_model():
    assert CameraModel.from_info(make_camera_info(matrix=np.zeros((3, 3))), (720, 1280)) is None


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        (make_camera_info("omni", [0.1] * 5), "omni"),
        (make_camera_info("omni", [0.0] * 5), "omni"),
        (make_camera_info(distortion=[np.nan, 0, 0, 0, 0]), "NaN"),
        (make_camera_info("equidistant", [0.1, np.inf, 0, 0]), "NaN"),
        (make_camera_info(matrix=MATRIX * np.nan), "NaN"),
        (make_camera_info(matrix=-MATRIX), "focal"),
    ],
)
def test_invalid_camera_info_is_an_error(info, cause):
    with pytest.raises(InputError, match=cause):
        CameraModel.from_info(info, (720, 1280))


@pytest.mark.parametrize("coefficients", [(), (0, 0, 0, 0)])
@pytest.mark.parametrize("degrees", [0, 40, -100])
def test_an_equidistant_lens_with_zero_coefficients_is_not_a_pinhole(coefficients, degrees):
    matrix, angle = np.array([[300.0, 0, 640], [0, 300, 350], [0, 0, 1]]), np.radians(degrees)
    ray = compute_ray((640 + 300 * angle, 350), make_camera_info("equidistant", coefficients, matrix))
    assert ray == pytest.approx([np.sin(angle), 0, np.cos(angle)], abs=1e-5)


def test_a_pixel_outside_the_distortion_model_gets_no_ray():
    assert compute_ray((1270, 710), make_camera_info(distortion=[-0.6, 0, 0, 0, 0])) == [0, 0, 0]


def test_camera_info_topics_and_camera_names():
    assert (
        get_camera_info_topic("/cam/image_raw/compressed")
        == get_camera_info_topic("/cam/image_raw")
        == "/cam/camera_info"
    )
    assert get_camera_names(["/cam/image_raw"]) == [""]
    assert get_camera_names(["/usv/port/image_raw", "/usv/bow/color/image"]) == ["port", "bow"]
    assert get_camera_names(["/a/left/image", "/a/right/image", "/b/image"]) == ["a_left", "a_right", "b_image"]
    for topics, names in ((["/a", "/a"], ()), (["/a", "/b"], ["one"]), (["/a"], ["no good"])):
        with pytest.raises(InputError):
            get_camera_names(topics, names)
