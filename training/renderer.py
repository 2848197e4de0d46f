"""Path-traced photos of a scene, with its true materials, from Mitsuba 3.

All surfaces are one mesh with one principled BSDF over a texture atlas. Scenes then differ in data alone, so
Dr.Jit compiles its kernel once and not once a scene.
"""

from dataclasses import dataclass
from typing import Any

import drjit as dr
import mitsuba as mi
import numpy as np
from jaxtyping import Float

from training.denoise import denoise
from training.patterns import SIZE
from training.scenes import Scene
from training.shapes import merge, quad

mi.set_variant("llvm_ad_rgb")

BOUNCES = 3
ATLAS_TILES = 64
# Caustics stay as single bright pixels at these sample counts. Lights are scaled so that surfaces are near 1.
BRIGHTEST_BOUNCE = 3.0
# The scene's bounds are compiled into the sky's kernel. Two specks hold them still.
_CORNERS = [quad([far] * 3, [1e-3, 0, 0], [0, 1e-3, 0]) for far in (-8, 8)]


@dataclass(frozen=True)
class Shot:
    eye: Float[np.ndarray, "3"]
    target: Float[np.ndarray, "3"]
    fov_x_degrees: float
    width: int
    height: int

    @property
    def focal(self) -> float:
        return self.width / 2 / np.tan(np.radians(self.fov_x_degrees) / 2)

    @property
    def axes(self) -> Float[np.ndarray, "3 3"]:
        """Columns: right, down, forward."""
        forward = self.target - self.eye
        right = np.cross(forward, [0, 0, 1])
        axes = np.stack([right, np.cross(forward, right), forward], 1)
        return axes / np.linalg.norm(axes, axis=0)


@dataclass(frozen=True)
class Rendering:
    radiance: Float[np.ndarray, "height width 3"]
    materials: Float[np.ndarray, "height width 5"]
    """Linear base colour, roughness and metallicity, times coverage."""
    coverage: Float[np.ndarray, "height width"]
    """The share of each pixel that is a surface, not the sky or a lamp."""
    normals: Float[np.ndarray, "height width 3"]
    """Towards the camera, times coverage."""


class Renderer:
    def __init__(self, scene: Scene) -> None:
        meshes = [mesh for mesh, _ in scene.surfaces] + _CORNERS
        atlas = np.zeros((ATLAS_TILES, SIZE, SIZE, 5), np.float32)
        for index, (_, material) in enumerate(scene.surfaces[:ATLAS_TILES]):
            atlas[index] = material
        tiles = np.arange(len(meshes)) % ATLAS_TILES
        self._tile_of_face = mi.Float(np.repeat(tiles, [len(mesh.faces) for mesh in meshes]).astype(np.float32))
        self._textures = {
            name: _texture(atlas.reshape(-1, SIZE, 5)[..., channels])
            for name, channels in (("base_color", slice(3)), ("roughness", slice(3, 4)), ("metallic", slice(4, 5)))
        }
        self._bsdf = mi.load_dict({"type": "twosided", "bsdf": {"type": "principled", **self._textures}})

        whole = merge(meshes)
        mesh = mi.Mesh("all", len(whole.vertices), len(whole.faces), has_vertex_normals=True, has_vertex_texcoords=True)
        buffers = mi.traverse(mesh)
        buffers["vertex_positions"] = whole.vertices.astype(np.float32).ravel()
        buffers["vertex_texcoords"] = whole.uv.astype(np.float32).ravel()
        buffers["faces"] = whole.faces.astype(np.uint32).ravel()
        buffers.update()

        description: dict[str, Any] = {"type": "scene", "mesh": mesh}
        for index, lamp in enumerate(scene.lamps):
            description[f"lamp{index}"] = {
                "type": "sphere",
                "center": lamp.position.tolist(),
                "radius": lamp.radius,
                "emitter": {"type": "area", "radiance": {"type": "rgb", "value": lamp.radiance.tolist()}},
            }
        if scene.sky is not None:
            z_up = mi.ScalarTransform4f().rotate([1, 0, 0], 90)
            description["sky"] = {"type": "envmap", "bitmap": mi.Bitmap(scene.sky), "to_world": z_up}
        self._scene = mi.load_dict(description)

    def render(self, shot: Shot, samples: int) -> Rendering:
        """`samples` is a square number."""
        sampler = mi.load_dict({"type": "multijitter", "sample_count": samples})
        sampler.set_samples_per_wavefront(samples)
        sampler.seed(0, shot.width * shot.height * samples)
        pixel = dr.arange(mi.UInt32, shot.width * shot.height * samples) // samples
        xy = mi.Vector2f(pixel % shot.width, pixel // shot.width) + sampler.next_2d()
        right, down, forward, eye = (mi.Vector3f(*v.tolist()) for v in (*shot.axes.T, shot.eye))
        focal = mi.Float(float(shot.focal))
        dr.make_opaque(right, down, forward, eye, focal)
        direction = right * (xy.x - shot.width / 2) + down * (xy.y - shot.height / 2) + forward * focal

        hit, solid = self._intersect(mi.Ray3f(eye, dr.normalize(direction)), True)
        radiance = self._radiance(hit, solid, sampler)
        colour, roughness, metallic = self._textures.values()
        facing = dr.mulsign(hit.sh_frame.n, hit.wi.z)
        surface = [*colour.eval(hit), roughness.eval_1(hit), metallic.eval_1(hit), 1]
        planes = [*radiance, dr.square(dr.mean(radiance)), *(dr.select(solid, p, 0.0) for p in [*surface, *facing])]
        dr.eval(planes)
        means = np.stack([dr.block_sum(plane, samples).numpy() / samples for plane in planes], -1)
        image = np.nan_to_num(means).reshape(shot.height, shot.width, -1)
        noisy, square, materials, coverage, normal = np.split(image, [3, 4, 9, 10], -1)
        variance = (square - noisy.mean(-1, keepdims=True) ** 2).clip(0) / (samples - 1)
        clean = denoise(noisy, variance, materials[..., :3] + 1 - coverage, normal)
        return Rendering(clean, materials, coverage[..., 0], normal)

    def _intersect(self, ray: Any, active: Any) -> tuple[Any, Any]:
        """The hit, with its texture coordinates moved into the atlas, and whether it is a surface."""
        hit = self._scene.ray_intersect(ray, active)
        solid = hit.is_valid() & ~hit.shape.is_emitter()
        tile = dr.gather(mi.Float, self._tile_of_face, hit.prim_index, solid)
        uv = hit.uv - dr.floor(hit.uv)
        hit.uv = mi.Point2f(uv.x, (tile + dr.clip(uv.y, 0.5 / SIZE, 1 - 0.5 / SIZE)) / ATLAS_TILES)
        return hit, solid

    def _radiance(self, hit: Any, active: Any, sampler: Any) -> Any:
        """Path tracing with multiple importance sampling by the balance heuristic."""
        scene, context = self._scene, mi.BSDFContext()
        total, throughput = hit.emitter(scene).eval(hit), mi.Color3f(1)
        for bounce in range(BOUNCES):
            light, incoming = scene.sample_emitter_direction(hit, sampler.next_2d(), True, active)
            value, pdf = self._bsdf.eval_pdf(context, hit, hit.to_local(light.d), active)
            gathered = dr.select(active & (light.pdf > 0), throughput * value * incoming / (1 + pdf / light.pdf), 0)

            sample, weight = self._bsdf.sample(context, hit, sampler.next_1d(), sampler.next_2d(), active)
            throughput, alive = throughput * weight, active & (sample.pdf > 0)
            previous, (hit, active) = hit, self._intersect(hit.spawn_ray(hit.to_world(sample.wo)), alive)
            light = mi.DirectionSample3f(scene, hit, previous)
            pdf = scene.pdf_emitter_direction(previous, light, alive)
            gathered += dr.select(alive, throughput * light.emitter.eval(hit, alive) / (1 + pdf / sample.pdf), 0)
            total += dr.minimum(gathered, BRIGHTEST_BOUNCE) if bounce else gathered
        return total


def _texture(texels: np.ndarray) -> Any:
    return mi.load_dict({"type": "bitmap", "data": mi.TensorXf(np.ascontiguousarray(texels)), "raw": True})
