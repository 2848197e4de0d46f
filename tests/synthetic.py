"""A ball and a block on a patterned floor under a patterned sky, ray-cast exactly."""

import json
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from geoid_core.imaging import pixel_centres, to_pil
from geoid_core.io.transforms_json import camera_entries
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.maths.materials import CHANNELS
from geoid_core.objects.segmenter import Proposals
from geoid_core.processing.geometry.depth import ViewGeometry

BALL, RADIUS = torch.tensor([0.45, 0.0, 0.4]), 0.4
BLOCK = torch.tensor([[-0.9, -0.35, 0.0], [-0.3, 0.35, 0.6]])
FLOOR = 2.2
SUN = F.normalize(torch.tensor([0.3, 0.7, 0.75]), dim=0)
_LATTICE = torch.rand(1, 1, 48, 48, 48, generator=torch.Generator().manual_seed(0))


@dataclass
class Shot:
    camera: Camera
    photo: torch.Tensor
    maps: torch.Tensor
    depth: torch.Tensor
    normals: torch.Tensor
    ball: torch.Tensor

    @property
    def geometry(self):
        return ViewGeometry(self.depth, (self.depth > 0).float(), self.depth == 0)


def look_at(eye, target=(0, 0, 0.25), size=(160, 120), **lens):
    focal = 0.9 * max(size)
    return replace(Camera.looking_at(target, eye, [0, 0, 1], size), **{"fx": focal, "fy": focal} | lens)


def arc(count, degrees=90, **options):
    angles = np.radians(np.linspace(-90, degrees - 90, count, endpoint=False))
    return [look_at([2.8 * np.cos(a), 2.8 * np.sin(a), 1.5 + 0.2 * np.sin(5 * a)], **options) for a in angles]


def pattern(points):
    def octave(scale):
        grid = (points * scale).reshape(1, 1, 1, -1, 3)
        return F.grid_sample(_LATTICE, grid, padding_mode="reflection", align_corners=True).view(points.shape[:-1])

    return (1.8 * (0.5 * octave(0.25) + 0.5 * octave(0.6)) - 0.4).clamp(0, 1)


def shoot(camera):
    eye = torch.tensor(camera.position).float()
    rays = camera.rays(pixel_centres(camera.size)) @ torch.tensor(camera.world_from_camera[:3, :3]).float().T
    floor = -eye[2] / rays[..., 2]
    floor[(floor < 0) | ((eye + floor[..., None] * rays).abs().amax(-1) > FLOOR)] = torch.inf
    a, b = rays.square().sum(-1), rays @ (eye - BALL)
    ball = ((-b - (b * b - a * ((eye - BALL).square().sum() - RADIUS**2)).sqrt()) / a).nan_to_num(torch.inf, torch.inf)
    slabs = (BLOCK[:, None, None] - eye) / rays
    entry, face = slabs.amin(0).max(-1)
    block = torch.where(entry < slabs.amax(0).amin(-1), entry, torch.inf)
    distances = torch.stack([floor, ball, block])
    depth, thing = distances.where(distances > 0, torch.inf).min(0)
    solid = depth.isfinite()
    depth = torch.where(solid, depth, 0)
    points = eye + depth[..., None] * rays

    by_thing = [torch.tensor([0.0, 0, 1]).expand_as(rays), (points - BALL) / RADIUS, -F.one_hot(face, 3) * rays.sign()]
    normals = sum(normal * (thing == index)[..., None] for index, normal in enumerate(by_thing)).permute(2, 0, 1)
    materials = torch.tensor([[0.8, 0.8, 0.75, 0.8, 0], [0.9, 0.2, 0.15, 0.3, 0], [0.9, 0.2, 0.15, 0.3, 0]])
    maps = materials[thing].permute(2, 0, 1).clone()
    maps[:3] *= 0.45 + 0.55 * pattern(points)
    sky = torch.tensor([0.5, 0.7, 1.0])[:, None, None] * (0.5 + 0.5 * pattern(2 * F.normalize(rays, dim=-1)))
    photo = torch.where(solid, maps[:3] * (0.8 + 0.2 * normals[2]), sky)
    maps[:3] = torch.where(solid, maps[:3], sky)
    return Shot(camera, photo, maps, depth, normals, solid & (thing == 1))


def reaches(points, towards):
    """Whether the ray from each point misses the ball and the block."""
    offset = points + 1e-3 * towards - BALL
    along = (offset * towards).sum(-1)
    meets_ball = (along < 0) & (along**2 > offset.square().sum(-1) - RADIUS**2)
    slabs = (BLOCK[:, None, None] - points) / towards
    entry, leaving = slabs.amin(0).amax(-1), slabs.amax(0).amin(-1)
    return ~meets_ball & ~((entry < leaving) & (leaving > 1e-3))


def in_sunlight(shot):
    """Matte surfaces under SUN and an even sky. The maps keep the root of the shading, as a weak predictor's do."""
    points, albedo = shot.camera.world_points(shot.depth).float(), srgb_to_linear(shot.maps[:3])
    shading = 0.2 + (shot.normals * SUN[:, None, None]).sum(0).clamp(min=0) * reaches(points, SUN)
    maps = torch.cat([linear_to_srgb(albedo * shading.sqrt()), torch.full_like(shot.maps[3:4], 0.8), shot.maps[4:]])
    solid = shot.depth > 0
    return replace(
        shot, photo=linear_to_srgb(albedo * shading).where(solid, shot.photo), maps=maps.where(solid, shot.maps)
    )


def write_capture(folder, shots, cameras=True):
    """Photos in images/, true maps in maps/, and optionally transforms.json."""
    frames = []
    for index, shot in enumerate(shots):
        pictures = {"images": shot.photo} | {f"maps/{name}": shot.maps[planes] for name, planes in CHANNELS.items()}
        for name, picture in pictures.items():
            (folder / name).mkdir(parents=True, exist_ok=True)
            to_pil(picture).save(folder / name / f"{index:02}.png")
        frames.append({"file_path": f"images/{index:02}.png", **camera_entries(shot.camera)})
    if cameras:
        (folder / "transforms.json").write_text(json.dumps({"frames": frames}))
    return folder


def write_dataset(folder, shots, channels=tuple(CHANNELS), geometry=True):
    """What processing would give if it were perfect."""
    index = write_capture(folder, shots) / "transforms.json"
    frames = json.loads(index.read_text())["frames"]
    for number, (frame, shot) in enumerate(zip(frames, shots, strict=True)):
        frame |= {f"{channel}_file_path": f"maps/{channel}/{number:02}.png" for channel in channels}
        if geometry:
            frame["geometry_file_path"] = f"{number:02}.npz"
            np.savez(folder / f"{number:02}.npz", **vars(shot.geometry))
    index.write_text(json.dumps({"geoid": {"format_version": 1, "up": [0, 0, 1]}, "frames": frames}))
    return folder


def psnr(a, b):
    return float(-10 * (a - b).square().mean().log10())


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def cut_out(folder, shots, keeps=lambda shot: shot.ball):
    """Makes all else transparent in the photos that `write_capture` wrote."""
    for index, shot in enumerate(shots):
        picture = to_pil(shot.photo)
        picture.putalpha(to_pil(keeps(shot)[None].float()))
        picture.save(folder / f"images/{index:02}.png")
    return folder


def red_things(picture, prompt):
    """Stands in for SAM: it proposes the red blob under the first point, and all that is red."""
    blobs, _ = ndimage.label((picture[0] > 1.6 * picture[1]).cpu().numpy())
    u, v = prompt.on[0]
    clicked = blobs[int(v * blobs.shape[0]), int(u * blobs.shape[1])]
    masks = torch.tensor(np.stack([(blobs == clicked) & (blobs > 0), blobs > 0])).to(picture)
    return Proposals(masks, picture.new_tensor([0.9, 0.5]))
