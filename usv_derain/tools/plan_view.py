"""Draw the contacts of a processed bag from above."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from usv_derain.evaluation.contact_metrics import ELLIPSE_95
from usv_derain.messages import cdr, topics
from usv_derain.recordings.bag import open_bag
from usv_derain.tracking.contact_estimates import UNKNOWN_RANGE_SIGMA_M

# From a frame's x forward and y left to the page's right and up.
TO_PAGE = np.array([[0, -1], [1, 0]])


def write_plan_view(bag_path: Path, image_path: Path) -> None:
    """Draw each contact's trail, and its last extent and 95% ellipse, or its bearing if the range is unknown."""
    histories = defaultdict(list)
    with open_bag(bag_path) as bag:
        for _, _, data in bag.read_messages(f"/{topics.CONTACTS}"):
            for detection in cdr.deserialize_message(data, cdr.CONTACTS).detections:
                histories[detection.id].append(detection)
    figure = Figure((7, 7), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Starboard (m)", "ylabel": "Ahead (m)"})
    axes.plot(0, 0, "k^", markersize=10, label="own vessel")
    for index, (contact_id, history) in enumerate(histories.items()):
        last, color = history[-1].results[0], f"C{index}"
        trail = np.array([(each.bbox.center.position.x, each.bbox.center.position.y) for each in history]) @ TO_PAGE.T
        variances, directions = np.linalg.eigh(TO_PAGE @ last.pose.covariance.reshape(6, 6)[:2, :2] @ TO_PAGE.T)
        name, bearing = f"{last.hypothesis.class_id} {contact_id}", trail[-1] / np.linalg.norm(trail[-1])
        if variances[1] > UNKNOWN_RANGE_SIGMA_M**2 / 2:
            axes.axline((0, 0), tuple(bearing), color=color, linestyle=":", label=f"{name}, range unknown")
            continue
        axes.plot(*trail.T, ".", color=color, markersize=3, label=name)
        ends = trail[-1] + np.outer((-0.5, 0.5), history[-1].bbox.size.y * TO_PAGE @ bearing)
        axes.plot(*ends.T, color=color, linewidth=3)
        (width, height), (x, y) = 2 * np.sqrt(ELLIPSE_95 * variances), directions[:, 0]
        axes.add_patch(
            Ellipse(tuple(trail[-1]), width, height, angle=np.degrees(np.arctan2(y, x)), color=color, alpha=0.2)
        )
    axes.set_aspect("equal", "datalim")
    axes.set_title("Contacts, with their extents and 95% ellipses")
    axes.legend()
    axes.grid(alpha=0.25)
    figure.savefig(image_path)
