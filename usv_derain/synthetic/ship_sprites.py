"""Side views of merchant ships, drawn from polygons."""

from typing import Any

import cv2
import numpy as np

CANVAS_WIDTH, CANVAS_HEIGHT, DECK_Y = 1000, 290, 200
HULL_COLORS = ((40, 30, 25), (35, 35, 150), (75, 40, 20))
CONTAINER_COLORS = ((40, 50, 165), (150, 85, 30), (60, 115, 45), (190, 190, 190), (35, 115, 205), (45, 45, 100))
WHITE, GRAY, DARK = (232, 236, 238), (170, 172, 172), (35, 30, 28)


def render_ship_sprite(rng: np.random.Generator, length: int, style: int) -> Any:
    """Return a BGRA sprite with premultiplied alpha, `length` pixels wide.

    `style` 1 is a bulk carrier; 0 and 2 are container ships. Style 2 faces right, and the others left.
    """
    canvas = np.zeros((CANVAS_HEIGHT, CANVAS_WIDTH, 4), np.uint8)

    def fill_polygon(color: tuple[int, ...], *points: tuple[int, int]) -> None:
        cv2.fillPoly(canvas, [np.array(points)], (*color, 255))

    def fill_rectangle(color: tuple[int, ...], left: int, top: int, right: int, bottom: int) -> None:
        fill_polygon(color, (left, top), (right, top), (right, bottom), (left, bottom))

    # Cargo: hatches and cranes, or stacks of containers.
    if style == 1:
        for left in range(270, 850, 145):
            fill_rectangle((60, 70, 120), left, DECK_Y - 16, left + 105, DECK_Y)
            fill_rectangle((150, 195, 210), left + 112, DECK_Y - 105, left + 134, DECK_Y)
            fill_polygon(
                (150, 195, 210),
                (left + 115, DECK_Y - 92),
                (left + 5, DECK_Y - 112),
                (left + 5, DECK_Y - 105),
                (left + 115, DECK_Y - 80),
            )
    else:
        for left in range(245, 860, 62):
            for tier in range(rng.integers(2, 5)):
                color = CONTAINER_COLORS[rng.integers(len(CONTAINER_COLORS))]
                fill_rectangle(color, left, DECK_Y - 22 * tier - 21, left + 56, DECK_Y - 22 * tier - 1)
    # Funnel and superstructure.
    fill_rectangle(HULL_COLORS[style], 62, 70, 102, DECK_Y)
    fill_rectangle(DARK, 62, 62, 102, 76)
    fill_rectangle(GRAY, 40, 150, 215, DECK_Y)
    fill_rectangle(WHITE, 112, 72, 215, DECK_Y)
    fill_rectangle(WHITE, 102, 52, 230, 74)
    fill_rectangle(DARK, 116, 58, 226, 65)
    for top in range(86, DECK_Y - 10, 21):
        fill_rectangle(GRAY, 106, top + 12, 219, top + 14)
        for left in range(122, 208, 15):
            fill_rectangle(DARK, left, top, left + 5, top + 6)
    # Lifeboat and masts.
    fill_rectangle((30, 110, 240), 55, 160, 100, 174)
    fill_rectangle(GRAY, 160, 0, 166, 52)
    fill_rectangle(GRAY, 142, 20, 184, 24)
    fill_rectangle(WHITE, 935, 95, 941, DECK_Y)
    # Hull, lettering and foam.
    fill_polygon(
        HULL_COLORS[style],
        (0, DECK_Y - 6),
        (860, DECK_Y),
        (885, DECK_Y - 24),
        (999, DECK_Y - 34),
        (950, CANVAS_HEIGHT),
        (30, CANVAS_HEIGHT),
        (2, 245),
    )
    fill_polygon((45, 50, 125), (15, 266), (959, 266), (975, CANVAS_HEIGHT), (30, CANVAS_HEIGHT))
    for left in range(420, 600, 26):
        fill_rectangle(WHITE, left, 222, left + 14, 240)
    for left in rng.integers(20, 980, 60).tolist():
        foam_height, foam_width = int(rng.integers(1, 5)), int(rng.integers(5, 30))
        fill_rectangle((225, 220, 210), left, CANVAS_HEIGHT - foam_height, left + foam_width, CANVAS_HEIGHT)
    shading = cv2.resize(rng.uniform(0.75, 1.05, (14, 120)), (CANVAS_WIDTH, CANVAS_HEIGHT))[..., None]
    canvas[..., :3] = (canvas[..., :3] * shading).clip(0, 255)
    sprite = cv2.resize(canvas, (length, max(length * CANVAS_HEIGHT // CANVAS_WIDTH, 1)), interpolation=cv2.INTER_AREA)
    return sprite if style == 2 else sprite[:, ::-1]
