"""Shadows are those of the real geometry, and rooms still get their light."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import geoid_core as geoid
from geoid_core.rendering.moments import blockers_before, powers_of
from tests import discs
from tests.synthetic import look_at

ABOVE = look_at([0, -0.01, 2.2], (0, 0, 0), size=(160, 160))


def sun_at(elevation):
    return geoid.Look().lit(env_map="sun", sun_elevation=elevation, auto_exposure=False)


def floor_light(stage, look, *places):
    """As a share of what it would be without shadows."""
    lit, unshadowed = (stage.photograph(ABOVE, look.lit(shadows=on), linear=True)[0] for on in (True, False))
    columns, rows = (ABOVE.project(torch.tensor([[x, y, 0.0] for x, y in places]))[0] * 160).long().T
    return (lit / unshadowed)[rows, columns].tolist()


@given(st.floats(0.05, 0.95), st.floats(-0.9, -0.1), st.floats(0.1, 0.9))
def test_moments_tell_how_much_lies_in_front(share, blocker, receiver):
    moments = powers_of(torch.tensor([blocker, receiver])) @ torch.tensor([[share], [1 - share]])
    found = blockers_before(torch.tensor([receiver - 0.02]), moments)
    assert float(found.share) == pytest.approx(share, abs=0.02)
    assert float(found.depth) == pytest.approx(blocker, abs=0.05)
    assert blockers_before(torch.tensor([blocker - 0.02]), moments).share < 0.02


def test_a_low_suns_shadow_runs_its_full_length():
    post = discs.sheet([0.7, 0, 0.15], [0, 0.1, 0], [0, 0, 0.15], 0.006)
    *along, beyond, beside = floor_light(
        discs.stage_of(discs.FLOOR, post), sun_at(12), (0.5, 0), (-0.55, 0), (-0.9, 0), (0, 0.4)
    )
    assert max(along) < 0.65 and min(beyond, beside) > 0.93


def test_a_high_roof_and_a_thin_loose_rod_cast_shadows():
    roof = discs.sheet([0.8, 0.4, 0.8], [0.15, 0, 0], [0, 0.15, 0])
    rod = discs.sheet([0.1, -0.3, 0.1], [0.1, 0, 0], [0, 0.012, 0], 0.004)
    stage = discs.stage_of(discs.FLOOR, roof, rod)
    look = sun_at(45).edited(geoid.InBox(low=(0, 0, 0.5), high=(1, 1, 1)), casts_shadow=True)  # no camera saw the roof
    under_the_roof, under_the_rod, between = floor_light(stage, look, (0, 0.4), (-0.05, -0.3), (0, 0))
    assert under_the_roof < 0.4 and under_the_rod < 0.6 and between > 0.9


@pytest.mark.parametrize("walls", [1, 4])
def test_only_a_closed_rooms_shell_lets_the_sun_in_until_the_user_says_otherwise(walls):
    places = [(1, 0), (0, 1), (-1, 0), (0, -1)][:walls]
    parts = [discs.sheet([x, y, 0.3], [y, x, 0], [0, 0, 0.3]) for x, y in places]
    stage = discs.stage_of(discs.FLOOR, discs.ball([0, 0, 0.15], 0.15), *parts, height=0.3)
    by_the_wall, behind_the_ball = floor_light(stage, sun_at(30), (0.6, 0.4), (-0.35, 0))
    assert (by_the_wall > 0.85) == (walls == 4) and behind_the_ball < 0.55
    red, _, blue = stage.photograph(stage.cameras[6], channel="casters")[:, 5].mean(1)
    assert (blue > 2 * red) == (walls == 4)

    changed = sun_at(30).edited(geoid.InBox(low=(0.9, -2, 0.02), high=(2, 2, 2)), casts_shadow=walls == 4)
    assert (floor_light(stage, changed, (0.6, 0.4))[0] > 0.85) == (walls == 1)


def test_what_is_far_but_well_seen_takes_the_light():
    stage = discs.stage_of(discs.FLOOR, discs.sheet([-9, 0, 1], [0, 4, 0], [0, 0, 2], 0.1), height=0.15)
    assert stage.photograph(stage.cameras[0], sun_at(30).lit(backdrop="black"))[:, 30:45, 60:100].min() > 0.3


def test_the_ground_catches_an_isolated_objects_shadow_in_alpha():
    stage = discs.stage_of(discs.FLOOR, discs.ball([0, 0, 0.15], 0.15))
    look = sun_at(30).subject_only().lit(backdrop="transparent")
    plain, grounded = (stage.photograph(ABOVE, look.lit(ground=on)) for on in (False, True))
    on_the_ball, in_its_shadow, in_the_sun = (80, 80), (80, 60), (80, 130)
    assert [round(float(plain[3][at])) for at in (on_the_ball, in_its_shadow, in_the_sun)] == [1, 0, 0]
    assert grounded[3][in_its_shadow] > 0.3 and grounded[3][in_the_sun] < 0.01 and grounded[0][in_its_shadow] < 0.01
