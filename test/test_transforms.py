"""The TF buffer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from usv_derain.geometry.transforms import LateTransformError, MissingTransformError, TransformBuffer

IDENTITY = (0, 0, 0, 0, 0, 0, 1)
SECOND = 10**9


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_a_lookup_across_branches_agrees_with_scipy(seed, fraction):
    rng, buffer, poses = np.random.default_rng(seed), TransformBuffer(), {"odom": np.eye(4)}
    for parent, child in (("odom", "base"), ("base", "mast"), ("mast", "camera"), ("base", "antenna")):
        translations, rotations, pose = (
            rng.normal(0, 10, (2, 3)),
            Rotation.from_quat(rng.normal(size=(2, 4))),
            np.eye(4),
        )
        for index in rng.permutation(2):
            values = (*translations[index], *rotations[index].as_quat())
            buffer.add_transform(f"/{parent}", child, SECOND + int(index) * 10**8, values, False)
        pose[:3, :3], pose[:3, 3] = (
            Slerp((0, 1), rotations)(fraction).as_matrix(),
            (1 - fraction, fraction) @ translations,
        )
        poses[child] = poses[parent] @ pose
    actual = buffer.lookup_transform("antenna", "camera", SECOND + round(fraction * 10**8))
    assert actual == pytest.approx(np.linalg.inv(poses["antenna"]) @ poses["camera"], abs=1e-5)


@given(
    st.lists(
        st.tuples(
            *[st.sampled_from(["a", "b", "c", ""])] * 2,
            st.integers(0, 20 * SECOND),
            st.tuples(*[st.floats()] * 7) | st.just(IDENTITY),
            st.booleans(),
        )
    )
)
def test_invalid_transforms_and_loops_are_ignored(transforms):
    buffer = TransformBuffer()
    for transform in transforms:
        buffer.add_transform(*transform)
    try:
        rotation = buffer.lookup_transform("a", "b", 5 * SECOND)[:3, :3]
    except MissingTransformError:
        return
    assert rotation @ rotation.T == pytest.approx(np.eye(3))


def test_errors_name_the_link_and_a_jump_back_clears_it():
    buffer = TransformBuffer()
    for seconds in (5, 6):
        buffer.add_transform("odom", "base_link", seconds * SECOND, IDENTITY, False)
    with pytest.raises(MissingTransformError, match="no transform from camera to odom"):
        buffer.lookup_transform("odom", "camera", 5 * SECOND)
    with pytest.raises(LateTransformError, match=r"from base_link to odom is 1\.00 s before"):
        buffer.lookup_transform("odom", "base_link", 7 * SECOND)
    buffer.add_transform("odom", "base_link", SECOND, (1, *IDENTITY[1:]), False)
    assert buffer.lookup_transform("odom", "base_link", 0)[0, 3] == 1
    with pytest.raises(LateTransformError):
        buffer.lookup_transform("odom", "base_link", 5 * SECOND)
