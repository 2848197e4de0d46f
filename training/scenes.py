"""Random scenes: props on open ground, in a yard or in a closed room, with their lights. +Z is up."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from training import props, shapes
from training.materials import Material, load_texture_sets, random_material

Panorama = Float[np.ndarray, "height width 3"]


@dataclass(frozen=True)
class Assets:
    texture_sets: list[Material] = field(default_factory=list)
    panoramas: list[Panorama] = field(default_factory=list)

    @staticmethod
    def load(folder: Path) -> "Assets":
        """`folder` holds textures/ and hdri/."""
        import mitsuba as mi

        def halved(path: Path) -> Panorama:
            texels = np.array(mi.Bitmap(str(path)), np.float32)[..., :3].clip(0)
            return texels.reshape(len(texels) // 2, 2, -1, 2, 3).mean((1, 3))

        return Assets(load_texture_sets(folder / "textures"), [halved(p) for p in sorted((folder / "hdri").iterdir())])


@dataclass(frozen=True)
class Lamp:
    position: Float[np.ndarray, "3"]
    radius: float
    radiance: Float[np.ndarray, "3"]


@dataclass(frozen=True)
class Scene:
    surfaces: list[tuple[shapes.Mesh, Material]]
    lamps: list[Lamp]
    sky: Panorama | None


def light_colour(rng: Generator) -> Float[np.ndarray, "3"]:
    warmth, green = rng.normal(0.05, 0.22), rng.normal(0, 0.03)
    return np.exp([warmth, green, -1.3 * warmth])


def daylight(rng: Generator) -> Panorama:
    """A graded sky with a soft sun."""
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, 128), np.linspace(0, 2 * np.pi, 256), indexing="ij")
    sun_polar = rng.uniform(0.3, 1.2)
    cosine = np.cos(polar) * np.cos(sun_polar) + np.sin(polar) * np.sin(sun_polar) * np.cos(azimuth)
    sun = np.exp((cosine - 1) * rng.choice([30, 200, 1000]))
    blue = np.abs(np.cos(polar))[..., None] ** 0.5 * rng.uniform(0.2, 1)
    return 1 + blue * [-0.7, -0.45, 0] + (sun / sun.mean())[..., None] * rng.uniform(0.2, 1.5) * light_colour(rng)


def random_sky(rng: Generator, assets: Assets) -> Panorama:
    if assets.panoramas and rng.random() < 0.85:
        sky = assets.panoramas[rng.integers(len(assets.panoramas))]
        # A camera's white balance takes out part of the cast.
        sky = sky / sky.mean((0, 1)) ** rng.uniform(0.2, 1)
    else:
        sky = daylight(rng)
    return np.roll(sky / sky[: len(sky) // 2].mean(), rng.integers(sky.shape[1]), axis=1).astype(np.float32)


def random_scene(rng: Generator, assets: Assets, *, closed: bool) -> Scene:
    surfaces = []

    def add(mesh: shapes.Mesh, families: str, repeats: float) -> None:
        uv = mesh.uv * repeats * np.exp(rng.uniform(-0.7, 0.7))
        surfaces.append((replace(mesh, uv=uv), random_material(rng, families, assets.texture_sets)))

    half, height = rng.uniform(3.7, 4.6), rng.uniform(2.8, 3.6)
    floor = shapes.quad([-half, -half, 0], [2 * half, 0, 0], [0, 2 * half, 0])
    add(
        floor,
        "wood wood wood tile marble cloth stone scan scan" if closed else "scan scan scan wood tile brick stone",
        0.5,
    )
    if closed or rng.random() < 0.4:
        wall = shapes.quad([-half, half, 0], [2 * half, 0, 0], [0, 0, height])
        sides = np.arange(4 if closed else rng.integers(1, 3)) * np.pi / 2
        for alike in np.array_split(sides, rng.integers(1, min(len(sides), 3) + 1)):
            walls = shapes.merge([wall.placed(turn=side) for side in alike])
            add(walls, "plaster plaster plaster plaster brick tile wood scan scan", 0.5)
        for side in rng.choice(sides, rng.integers(2 * len(sides))):
            mesh, families = props.fitting(rng)
            add(mesh.placed(at=[rng.uniform(-3, 3), half, 0]).placed(turn=side), families, 1.2)
    if rng.random() < (0.5 if closed else 0.15):
        add(shapes.box([*rng.uniform(1.5, 4, 2), 0.01]).placed(turn=rng.uniform(0, 7)), "cloth", 0.6)

    spacing = rng.uniform(0.55, 0.8)
    for order in range(rng.integers(4, 12)):  # on a sunflower spiral, which keeps props apart
        radius, angle = spacing * np.sqrt(order + 0.3), 2.4 * order + rng.normal(0, 0.2)
        pose = rng.uniform(0.55, 1.25), rng.uniform(0, 7), [radius * np.cos(angle), radius * np.sin(angle), 0]
        for mesh, families in props.random_prop(rng):
            add(mesh.placed(*pose), families, 1.2)

    if not closed:
        return Scene(surfaces, [], random_sky(rng, assets))
    surfaces.append((floor.placed(at=[0, 0, height]), np.array([[[0.7, 0.7, 0.7, 0.9, 0]]])))
    lamps, cast = [], light_colour(rng)
    for _ in range(rng.integers(1, 4)):
        radius = rng.uniform(0.1, 0.4)
        position = np.array([*rng.uniform(-3, 3, 2), height - 0.45 - rng.uniform(0, 0.9)])
        lamps.append(Lamp(position, radius, np.sqrt(cast * light_colour(rng)) * rng.uniform(2, 6) / radius**2))
    return Scene(surfaces, lamps, None)
