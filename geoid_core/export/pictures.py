"""A look from many cameras, as images or a video."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.export.camera_paths import LONGEST_SIDE, read_cameras, read_crop, turntable
from geoid_core.export.video import write_video
from geoid_core.imaging import scaled_to, to_pil
from geoid_core.io.renders import make_room, record_render
from geoid_core.maths.camera import Camera
from geoid_core.runtime.files import AnyPath, atomic
from geoid_core.runtime.progress import track
from geoid_core.stage import Channel, Stage

SHORTEST_SIDE = 16


def render(
    stage: Stage,
    look: Look,
    folder: AnyPath,
    cameras: AnyPath | Iterable[Camera] | None = None,
    *,
    frames: int = 120,
    long_side: int | None = None,
    channel: Channel | None = None,
    video: bool = False,
    fps: float = 30,
    overwrite: bool = False,
) -> list[Path]:
    """Writes a PNG for each camera into `folder`, or one video.mp4, and returns the files.

    `cameras` may also be a transforms.json or a camera path from the viewer. The default is a turntable of `frames`.
    `overwrite` replaces the folder's earlier video, or all of its earlier images, and never any other file.
    """
    if cameras is None:
        named = turntable(stage.cameras, frames, stage.renderer.upright_from_model(look.light))
    elif isinstance(cameras, str | os.PathLike):
        named = read_cameras(Path(cameras), stage.scene.frame)
        look = look.but(crop=look.crop or read_crop(Path(cameras), stage.scene.frame))
    else:
        named = {f"{index:05}": camera for index, camera in enumerate(cameras)}
    sized = _sized(named, long_side)

    names = ["video.mp4"] if video else [f"{name}.png" for name in named]
    files = [Path(folder, name) for name in names]
    stale = make_room(Path(folder), names, overwrite=overwrite)
    images = (to_pil(stage.photograph(camera, look, channel)) for camera in track(sized, "Rendering"))
    if video:
        write_video(files[0], images, fps)
        record_render(files[0])
    else:
        for image, file in zip(images, files, strict=True):
            with atomic(file) as partial:
                image.save(partial)
            record_render(file)
    for file in stale:
        file.unlink()
    return files


def _sized(cameras: Mapping[str, Camera], long_side: int | None) -> list[Camera]:
    if not cameras:
        raise GeoidError("There are no cameras to render from.")
    if long_side is None:
        return list(cameras.values())
    if not SHORTEST_SIDE <= long_side <= LONGEST_SIDE:
        raise GeoidError(f"The long side must be between {SHORTEST_SIDE} and {LONGEST_SIDE} pixels.")
    return [camera.resized(scaled_to(camera.size, long_side)) for camera in cameras.values()]
