import numpy as np
import pytest

from geoid_core.export.camera_paths import turntable
from tests.synthetic import arc


@pytest.mark.parametrize("degrees", [70, 200, 360])
def test_the_turntable_covers_what_the_cameras_saw_and_no_more(degrees):
    cameras = arc(20, degrees)
    seen, shown = (
        np.array([camera.position[:2] / np.hypot(*camera.position[:2]) for camera in group])
        for group in (cameras, turntable(cameras, 90, np.eye(3)).values())
    )
    apart = np.degrees(np.arccos((seen @ shown.T).clip(-1, 1)))
    assert apart.min(0).max() < 12 and apart.min(1).max() < 12
