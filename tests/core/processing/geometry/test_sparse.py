import numpy as np
import pytest

from geoid_core.processing.capture.sources import read_capture
from geoid_core.processing.geometry import sparse
from geoid_core.runtime.cache import Cache
from tests.synthetic import arc, shoot, write_capture


@pytest.mark.slow
def test_a_photo_that_the_first_try_left_out_is_placed(tmp_path, monkeypatch):
    write_capture(tmp_path, [shoot(camera) for camera in arc(7, 56, size=(400, 300))], cameras=False)
    without_the_fourth = [(a, b) for b in range(7) for a in range(b) if 3 not in (a, b)]
    monkeypatch.setattr(sparse, "pairs_by_appearance", lambda descriptors: without_the_fourth)
    (work := tmp_path / "work").mkdir()
    cameras, _ = sparse.reconstruct(read_capture(tmp_path / "images", Cache(work), 0).photos, work, 0)
    before, placed, after = (cameras[view].camera.position for view in (2, 3, 4))
    assert np.linalg.norm(placed - (before + after) / 2) < 0.2 * np.linalg.norm(after - before)
