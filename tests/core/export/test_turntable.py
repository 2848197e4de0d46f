from dataclasses import replace

import numpy as np
import pytest

import geoid_core as geoid
from tests.synthetic import arc, psnr


@pytest.mark.parametrize("degrees", [70, 200, 360])
def test_the_turntable_covers_what_the_cameras_saw_and_no_more(stage, degrees):
    cameras = [replace(camera, in_model_frame=True) for camera in arc(20, degrees)]
    shots = geoid.Turntable(90).shots(geoid.Stage(replace(stage.scene, cameras=cameras)), geoid.Look())
    seen, shown = (
        np.array([camera.position[:2] / np.hypot(*camera.position[:2]) for camera in group])
        for group in (cameras, [camera for camera, _ in shots])
    )
    apart = np.degrees(np.arccos((seen @ shown.T).clip(-1, 1)))
    assert apart.min(0).max() < 12 and apart.min(1).max() < 12


def test_height_and_distance(stage):
    (usual, _), (raised, _) = (
        each.shots(stage, geoid.Look())[0] for each in (geoid.Turntable(), geoid.Turntable(1, 60, 2))
    )
    distance = np.linalg.norm(raised.position)
    assert distance == pytest.approx(2 * np.linalg.norm(usual.position))
    assert raised.position[2] / distance == pytest.approx(np.sin(np.radians(60)))


@pytest.mark.parametrize(("photo_side", "size"), [(0, (160, 120)), (800, (800, 600)), (6000, (1440, 1080))])
def test_frames_have_the_photos_size_up_to_1080p(stage, photo_side, size):
    camera, _ = geoid.Turntable().shots(geoid.Stage(replace(stage.scene, photo_side=photo_side)), geoid.Look())[0]
    assert camera.size == size


def test_lamps_go_round_with_the_sun(stage):
    sun = geoid.Look().lit(env_map="sun", backdrop="black")
    (emitter,) = stage.renderer.lights.light(sun.light).suns
    lamp = geoid.Lamp(kind="sun", position=emitter.direction, target=(0, 0, 0))
    shots = geoid.Turntable(4, turn="light").shots(stage, sun.lit(lamps=[lamp]))
    for camera, look in shots:
        turned, carried = stage.renderer.lights.light(look.light).emitters
        assert np.allclose(turned.direction, carried.direction, atol=1e-5) and camera is shots[0][0]
    assert psnr(stage.photograph(*shots[0]), stage.photograph(*shots[2])) < 22
