"""The geometry and the filter of contacts, on the true boxes of a voyage with noise."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from voyages import RIG, VOYAGE, BoxSimulation, get_stamp_ns

from usv_derain.evaluation.contact_metrics import ContactScores
from usv_derain.synthetic.rig import FIXED_FRAME, VESSEL_FRAME, CameraRig, serialize_transform
from usv_derain.synthetic.voyage import Ship, Voyage

AHEAD = CameraRig((720, 1280), height_m=3)
TIMES_SEC = np.arange(51) / 10
LENSES = (
    ("plumb_bob", (-0.25, 0.08, 0.001, -0.001, 0)),
    ("rational_polynomial", (0.4, -0.1, 0, 0, 0.01, 0.7, -0.05, 0)),
    ("equidistant", (0.05, -0.01, 0, 0)),
)


def serialize_noisy_odometry(voyage, time_sec, errors_deg):
    pose = voyage.get_vessel_pose(time_sec)
    rotation = Rotation.from_quat(pose[3:]) * Rotation.from_euler("xyz", errors_deg, degrees=True)
    return serialize_transform(FIXED_FRAME, VESSEL_FRAME, get_stamp_ns(time_sec), (*pose[:3], *rotation.as_quat()))


def score_frame(scores, voyage, time_sec, contacts, run=0):
    scores.add_frame(
        [f"{run}/{index}" for index in range(len(voyage.ships))], voyage.get_ship_positions(time_sec), contacts
    )


def get_ranges(contacts):
    return np.linalg.norm(contacts.positions, axis=1)


def test_the_truth_is_inside_the_95_percent_ellipse_as_often_as_it_should_be():
    """The errors have the sizes that the defaults assume: half of each variance persists, and half is per frame."""
    rng, scores, sigmas_deg = np.random.default_rng(0), ContactScores(), np.array([0.5, 0.5, 0.2]) / 2**0.5
    for run in range(90):
        model, distortion = LENSES[run % 3]
        rig = CameraRig(
            (720, 1280), rng.uniform(2, 8), rng.uniform(-180, 180), rng.uniform(-3, 8), "camera", 0.5, model, distortion
        )
        ships = [
            Ship(
                range_m := rng.uniform(10, 28) * rig.height_m,
                rig.yaw_deg + offset,
                range_m * rng.uniform(0.05, 0.15),
                rng.uniform(-1.5, 1.5, 2),
            )
            for offset in (-13, 0, 13)
        ]
        voyage = Voyage(ships, rng.uniform(0, 2), rng.uniform(-1, 1), rng.uniform(1, 5))
        simulation, bias_deg = BoxSimulation(voyage, rig, seed=run), rng.normal(0, sigmas_deg)
        believed_rig = replace(
            rig, height_m=rng.normal(rig.height_m, 0.1), yaw_deg=rng.normal(rig.yaw_deg, sigmas_deg[2])
        )
        simulation.processor.add_transforms(believed_rig.serialize_mounting(), True)
        box_bias = rng.normal(0, (0.02, 0.05), (3, 2))

        def shift_boxes(boxes, box_bias=box_bias):
            return boxes + np.tile(box_bias * (boxes[:, 2:] - boxes[:, :2]), 2)

        for time_sec in TIMES_SEC[:20]:
            odometry = serialize_noisy_odometry(voyage, time_sec, bias_deg + rng.normal(0, sigmas_deg))
            contacts = simulation.run_frame(rig, time_sec, odometry=odometry, change_boxes=shift_boxes)
            score_frame(scores, voyage, time_sec, contacts, run)
    summary = scores.summarize_scores()
    assert 0.9 <= summary["inside_ellipse_share"] <= 0.99 and summary["range_known_share"] > 0.95, summary


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("bearing_deg", "range_m"), [(0, 60), (20, 90), (-25, 110)])
def test_a_ship_on_a_steady_bearing_gets_a_close_approach_within_5_seconds(bearing_deg, range_m, seed):
    direction = np.array([np.cos(np.radians(bearing_deg)), np.sin(np.radians(bearing_deg))])
    voyage = Voyage([Ship(range_m, bearing_deg, 12, (2, 0) - 5 * direction)], speed=2)
    simulation = BoxSimulation(voyage, AHEAD, seed=seed)
    contacts = [simulation.run_frame(AHEAD, time_sec) for time_sec in TIMES_SEC][-1]
    assert contacts.ids == ["1"] and contacts.approach_distances[0] < 0.1 * (range_m - 25)
    assert contacts.approach_times_sec[0] == pytest.approx(range_m / 5 - 5, rel=0.4)


def test_a_passing_ship_has_its_velocity_and_its_passing_distance():
    simulation = BoxSimulation(Voyage([Ship(70, 15, 12, (-3, 0))], speed=2), AHEAD)
    contacts = [simulation.run_frame(AHEAD, time_sec) for time_sec in TIMES_SEC][-1]
    assert contacts.velocities[0] == pytest.approx((-3, 0, 0), abs=0.7)
    assert contacts.approach_distances[0] == pytest.approx(70 * np.sin(np.radians(15)), rel=0.15)
    assert contacts.sizes[0, 1] == pytest.approx(12, rel=0.1)


@pytest.mark.parametrize("range_m", [400, 1500, 6000])
def test_a_ship_near_the_horizon_keeps_its_bearing_and_id_and_claims_no_range(range_m):
    voyage, scores, rng = (
        Voyage([Ship(range_m, 10, range_m / 15, (0, -5))], speed=5),
        ContactScores(),
        np.random.default_rng(0),
    )
    simulation = BoxSimulation(voyage, AHEAD)
    for time_sec in np.arange(150) / 10:
        odometry = serialize_noisy_odometry(voyage, time_sec, np.array([0, 0.2, 0]) + rng.normal(0, (0.3, 0.3, 0.1)))
        score_frame(scores, voyage, time_sec, contacts := simulation.run_frame(AHEAD, time_sec, odometry=odometry))
    summary = scores.summarize_scores()
    assert (summary["range_known_share"], summary["id_switches"], summary["unmatched_per_frame"]) == (0, 0, 0)
    assert summary["bearing_error_p90_deg"] < 0.5 and np.isnan(contacts.approach_distances[0])
    assert np.linalg.eigvalsh(contacts.covariances[0])[-1] > 5000**2


def test_ids_survive_a_turn_and_a_blind_second_and_a_missed_contact_is_predicted_until_the_timeout():
    voyage = replace(VOYAGE, turn_deg_per_sec=2)
    simulation = BoxSimulation(voyage, RIG)
    history = [simulation.run_frame(RIG, t, blind="dark" if 2 <= t < 3 or t >= 4 else None) for t in np.arange(75) / 10]
    assert {tuple(contacts.ids) for contacts in history[:69]} == {("1", "2", "3")}
    assert history[71:] == [None] * 4, "a blind camera publishes no empty list"
    assert (np.diff([np.trace(each.covariances[0]) for each in history[20:30]]) > 0).all()
    assert history[29].unseen_sec == pytest.approx([1] * 3)
    assert history[29].positions == pytest.approx(voyage.get_ship_positions(2.9), rel=0.1, abs=2)
    assert not set(simulation.run_frame(RIG, 7.5).ids) & {"1", "2", "3"}


def test_time_that_jumps_back_starts_new_contacts():
    simulation = BoxSimulation(VOYAGE, RIG)
    first, second = ([simulation.run_frame(RIG, time_sec) for time_sec in TIMES_SEC[:30]][-1] for _ in range(2))
    assert (first.ids, second.ids) == (["1", "2", "3"], ["4", "5", "6"])


def test_a_ship_that_crosses_two_overlapping_cameras_is_one_contact():
    rigs = replace(AHEAD, yaw_deg=22, frame_id="port"), replace(AHEAD, yaw_deg=-22, height_m=4, frame_id="starboard")
    simulation = BoxSimulation(Voyage([Ship(60, 35, 10, (2, -6))]), *rigs)
    # The second camera's frames are processed 40 ms late.
    ids = {
        tuple(simulation.run_frame(rig, t - delay).ids)
        for t in np.arange(1, 120) / 10
        for rig, delay in zip(rigs, (0, 0.04), strict=True)
    }
    assert ids == {("1",)}


@pytest.mark.parametrize("ship", [Ship(40, 20, 15), Ship(21, 0, 6)], ids=["side", "bottom"])
def test_a_moored_ship_that_leaves_the_frame_gets_no_velocity(ship):
    voyage = Voyage([ship], speed=2.5, roll_deg=1, pitch_deg=0)
    rig = replace(AHEAD, pitch_deg=-10)
    simulation, cut_count = BoxSimulation(voyage, rig), 0
    for time_sec in np.arange(66) / 10 * (1 if ship.bearing_deg else 0.85):
        contacts, (x1, _, _, y2) = simulation.run_frame(rig, time_sec, jitter=0.005), voyage.get_boxes(rig, time_sec)[0]
        if x1 < 0 or y2 > rig.size[0]:
            cut_count += 1
            assert contacts.ids == ["1"] and np.linalg.norm(contacts.velocities[0]) < 0.5
    assert cut_count > 15


def test_a_box_that_is_cut_at_the_bottom_bounds_the_range_from_above():
    rig, voyage = replace(AHEAD, pitch_deg=-10), Voyage([Ship(9, 0, 8)], speed=0.5, roll_deg=0.1, pitch_deg=0)
    simulation, bound_m = BoxSimulation(voyage, rig), 3 / np.tan(np.arctan(360 / 1024) - np.radians(10))
    for time_sec in TIMES_SEC:
        contacts = simulation.run_frame(rig, time_sec)
        assert get_ranges(contacts)[0] <= bound_m * 1.02 and not contacts.velocities.any()
        assert np.sqrt(contacts.covariances[0, 0, 0]) > (get_ranges(contacts)[0] - 6.5) / 2.45


def test_one_box_that_takes_in_a_reflection_moves_a_contact_little():
    simulation = BoxSimulation(Voyage([Ship(50, 0, 12)], speed=0), AHEAD)
    for time_sec in TIMES_SEC[:20]:
        simulation.run_frame(AHEAD, time_sec)
    contacts = simulation.run_frame(AHEAD, 2, change_boxes=lambda boxes: boxes + np.array([0, 0, 0, 28]))
    assert contacts.ids == ["1"] and get_ranges(contacts)[0] == pytest.approx(50, rel=0.06)


@pytest.mark.parametrize("error_deg", [(0.8, 0.9, 0), (-0.5, -1, 0)])
def test_the_horizon_corrects_the_attitude_of_tf(error_deg):
    def get_range_errors(is_horizon_visible):
        simulation, bgr = BoxSimulation(VOYAGE, RIG), VOYAGE.render_frame(RIG, 1) if is_horizon_visible else None
        contacts = simulation.run_frame(
            RIG, 1, jitter=0, odometry=serialize_noisy_odometry(VOYAGE, 1, error_deg), bgr=bgr
        )
        return np.abs(get_ranges(contacts) / np.linalg.norm(VOYAGE.get_ship_positions(1), axis=1) - 1)

    assert get_range_errors(True).max() < 0.12 and get_range_errors(False).max() > 0.25


@pytest.mark.parametrize("target_frame", [FIXED_FRAME, RIG.frame_id])
def test_the_target_frame_and_the_waterline_height_apply(target_frame):
    simulation = BoxSimulation(VOYAGE, RIG, target_frame=target_frame, waterline_height_m=-1)
    simulation.processor.add_transforms(replace(RIG, height_m=2).serialize_mounting(), True)
    contacts = simulation.run_frame(RIG, 1, jitter=0)
    expected = np.array([ship.get_position(1) for ship in VOYAGE.ships]) - (0, 0, 1)
    to_target = simulation.processor.transforms.lookup_transform(target_frame, FIXED_FRAME, get_stamp_ns(1))
    errors = contacts.positions - expected @ to_target[:3, :3].T - to_target[:3, 3]
    assert (np.linalg.norm(errors, axis=1) < 0.08 * np.linalg.norm(expected, axis=1)).all()


def test_a_frame_id_that_is_not_optical_is_recognised():
    simulation, yaw = BoxSimulation(VOYAGE, RIG), Rotation.from_euler("z", RIG.yaw_deg, degrees=True)
    simulation.processor.add_transforms(
        serialize_transform(VESSEL_FRAME, RIG.frame_id, 0, (0, 0, 3, *yaw.as_quat())), True
    )
    assert simulation.run_frame(RIG, 1, jitter=0).positions == pytest.approx(
        VOYAGE.get_ship_positions(1), rel=0.08, abs=1
    )


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(LENSES), st.floats(-40, 80), st.sampled_from([1e-4, 0.03, 1, -0.2]))
def test_arbitrary_boxes_and_stamps_give_finite_contacts(seed, lens, pitch_deg, step_sec):
    rig, rng = (
        replace(AHEAD, size=(90, 160), pitch_deg=pitch_deg, distortion_model=lens[0], distortion=lens[1]),
        np.random.default_rng(seed),
    )
    simulation = BoxSimulation(Voyage([], speed=20, turn_deg_per_sec=90, roll_deg=40), rig)

    def draw_boxes(_):
        return np.sort(rng.uniform(-20, 180, (rng.integers(8), 2, 2)), 1).reshape(-1, 4)

    for index in range(25):
        bgr = rng.integers(256, size=(*rig.size, 3), dtype=np.uint8)
        contacts = simulation.run_frame(rig, 10 + index * step_sec, change_boxes=draw_boxes, bgr=bgr)
        assert all(np.isfinite(each).all() for each in (contacts.positions, contacts.covariances, contacts.sizes))
        assert (np.linalg.eigvalsh(contacts.covariances) > 0).all() and len(set(contacts.ids)) == len(contacts.ids)
