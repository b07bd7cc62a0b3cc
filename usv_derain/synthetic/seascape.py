"""A rendered sea scene with labelled ships, for the demo, the benchmark and the tests."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from usv_derain.core.frames import Bgr, Size
from usv_derain.geometry.boxes import Boxes
from usv_derain.recordings.recording import Frame, Recording
from usv_derain.synthetic.rig import CameraRig, PoseValues, make_pose_values
from usv_derain.synthetic.ship_sprites import render_ship_sprite
from usv_derain.synthetic.weather import SyntheticWeather


class ShipPlacement(NamedTuple):
    """All values are fractions of the frame's width or height."""

    length: float
    center_x: float
    waterline_below_horizon: float
    speed_per_sec: float


HORIZON_FRACTION = 0.46
CAMERA_HEIGHT_M = 6
SHIP_PLACEMENTS = (
    ShipPlacement(0.13, 0.5, 0.012, -0.002),
    ShipPlacement(0.2, 0.78, 0.05, -0.006),
    ShipPlacement(0.33, 0.22, 0.15, 0.008),
)
DEMO_WEATHER = SyntheticWeather("both", 0.6, seed=1)


class Seascape:
    def __init__(self, size: Size = (720, 1280), seed: int = 0) -> None:
        self.size = height, width = size
        self._rng = np.random.default_rng(seed)
        self._horizon_row = int(HORIZON_FRACTION * height)
        self.rig = CameraRig(size, CAMERA_HEIGHT_M, center_y_fraction=self._horizon_row / height)
        self._sky = self._render_sky()
        self._wave_layers = [self._render_wave_layer() for _ in range(2)]
        self._sprites = [
            render_ship_sprite(self._rng, max(int(ship.length * width), 8), style)
            for style, ship in enumerate(SHIP_PLACEMENTS)
        ]

    def __call__(self, time_sec: float) -> Bgr:
        """Render the frame at time `time_sec`, without weather."""
        scene = self.render_background(time_sec)
        for sprite, (left, top, right, bottom) in zip(self._sprites, self._compute_scene_boxes(time_sec), strict=True):
            background = scene[top:bottom, left:right]
            background[:] = (background * (1 - sprite[..., 3:] / 255) + sprite[..., :3]).clip(0, 255)
        camera_motion = self._compute_camera_motion(time_sec)
        return cv2.warpAffine(scene, camera_motion, self.size[::-1], borderMode=cv2.BORDER_REFLECT)

    def render_background(self, time_sec: float) -> Bgr:
        """Render the sky and the sea for a level camera."""
        width, blend_weight = self.size[1], 0.5 + 0.2 * np.sin(2.1 * time_sec)
        first_layer, second_layer = (
            np.roll(layer, int(speed * width * time_sec), 1)
            for layer, speed in zip(self._wave_layers, (0.01, -0.007), strict=True)
        )
        return np.vstack([self._sky, cv2.addWeighted(first_layer, blend_weight, second_layer, 1 - blend_weight, 0)])

    def get_vessel_pose(self, time_sec: float) -> PoseValues:
        """Return the attitude at which `rig` would see the camera motion that is rendered."""
        roll_deg, shift = self._compute_roll_and_shift(time_sec)
        return make_pose_values((0, 0, 0), np.radians(roll_deg), -shift / self.rig.matrix[1, 1], 0)

    def get_boxes(self, time_sec: float) -> Boxes:
        """Return the ground-truth boxes of the frame at time `time_sec`."""
        corners = self._compute_scene_boxes(time_sec)[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
        warped_corners = cv2.transform(corners.astype(float), self._compute_camera_motion(time_sec))
        return np.hstack([warped_corners.min(1), warped_corners.max(1)])

    def _compute_scene_boxes(self, time_sec: float) -> Boxes:
        """Return the ships' boxes before the camera motion is applied."""
        height, width = self.size
        boxes = []
        for sprite, ship in zip(self._sprites, SHIP_PLACEMENTS, strict=True):
            sprite_height, sprite_width = sprite.shape[:2]
            center_x = (ship.center_x + 10 * ship.speed_per_sec * np.sin(time_sec / 10)) * width
            left = np.clip(int(center_x - sprite_width / 2), 0, width - sprite_width)
            top = max(self._horizon_row + int(ship.waterline_below_horizon * height) - sprite_height, 0)
            boxes.append((left, top, left + sprite_width, top + sprite_height))
        return np.array(boxes)

    def _compute_roll_and_shift(self, time_sec: float) -> tuple[float, float]:
        return 1.5 * np.sin(1.3 * time_sec), 0.012 * self.size[0] * np.sin(0.9 * time_sec)

    def _compute_camera_motion(self, time_sec: float) -> Any:
        """Return the vessel's roll and pitch as a 2x3 affine matrix."""
        (height, width), (roll_deg, shift) = self.size, self._compute_roll_and_shift(time_sec)
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), roll_deg, 1)
        matrix[1, 2] += shift
        return matrix

    def _sample_fractal_noise(self, grid_size: Size, size: Size, octave_gain: float) -> Any:
        """Sum five octaves of smooth noise. `grid_size` is the resolution of the coarsest."""
        total: Any = 0
        for octave in range(5):
            grid = self._rng.standard_normal((grid_size[0] << octave, grid_size[1] << octave)).astype(np.float32)
            total = total + cv2.resize(grid, size[::-1], interpolation=cv2.INTER_CUBIC) * octave_gain**octave
        return total

    def _render_sky(self) -> Bgr:
        size = self._horizon_row, self.size[1]
        ys = np.linspace(0, 1, size[0])[:, None, None]
        sky_color = (1 - ys) * (205, 145, 85) + ys * (230, 210, 185)
        cloud_alpha = (0.4 * self._sample_fractal_noise((3, 3), size, 0.55)).clip(0, 0.9)[..., None]
        return np.asarray(sky_color * (1 - cloud_alpha) + 240 * cloud_alpha).astype(np.uint8)

    def _render_wave_layer(self) -> Bgr:
        """Project a planar wave texture in perspective."""
        height, width = self.size[0] - self._horizon_row, self.size[1]
        texture = self._sample_fractal_noise((40, 14), (1024, 1024), 0.8)
        ys, xs = np.meshgrid(np.linspace(0, 1, height), np.linspace(-1, 1, width), indexing="ij")
        distance = 1 / (ys + 0.18)
        map_x, map_y = (xs * distance * 300).astype(np.float32), (distance * 330).astype(np.float32)
        slope = cv2.remap(texture, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) * (0.35 + 0.65 * ys)
        water_color = (1 - ys[..., None]) * (125, 88, 48) + ys[..., None] * (82, 56, 22)
        return np.asarray(water_color + slope[..., None] * (19, 17, 14)).clip(0, 255).astype(np.uint8)


class SyntheticRecording(Recording):
    """A recording of `frame_count` frames of a `Seascape`, with `weather` applied."""

    def __init__(
        self,
        frame_count: int,
        size: Size = (720, 1280),
        weather: SyntheticWeather = DEMO_WEATHER,
        fps: float = 10,
        seed: int = 0,
    ) -> None:
        super().__init__(Path("demo"), frame_count, fps)
        self.scene = Seascape(size, seed)
        self._weather = weather
        self._frame_times_sec = np.arange(frame_count) / fps

    def read_frames(self) -> Iterator[Frame]:
        for index, time_sec in enumerate(self._frame_times_sec.tolist()):
            yield Frame(index, f"{index:06}", round(time_sec * 1e9), self._weather(self.scene(time_sec), time_sec))
