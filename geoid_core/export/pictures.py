"""A look from many cameras, as images or a video."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.export.camera_paths import LONGEST_SIDE, read_cameras, read_crop
from geoid_core.export.turntable import Turntable
from geoid_core.export.video import write_video
from geoid_core.imaging import Planes, scaled_to, to_pil
from geoid_core.io.exr import write_exr
from geoid_core.io.renders import make_room, record_render
from geoid_core.maths.camera import Camera
from geoid_core.runtime.files import AnyPath, atomic
from geoid_core.runtime.progress import track
from geoid_core.stage import Channel, Stage

SHORTEST_SIDE = 16
Format = Literal["png", "exr"]


def render(
    stage: Stage,
    look: Look,
    folder: AnyPath,
    cameras: AnyPath | Iterable[Camera] | Turntable = Turntable(),
    *,
    long_side: int | None = None,
    channel: Channel | None = None,
    format: Format = "png",
    video: bool = False,
    fps: float = 30,
    overwrite: bool = False,
) -> list[Path]:
    """Writes an image for each camera into `folder`, or one video.mp4, and returns the files.

    `cameras` may also be a transforms.json or a camera path from the viewer.
    `overwrite` replaces the folder's earlier video, or all of its earlier images, and never any other file.
    """
    if format not in get_args(Format):
        raise GeoidError(f"The format must be png or exr, not {format!r}.")
    if video and (format == "exr" or (look.light.backdrop == "transparent" and not channel)):
        raise GeoidError("A video holds neither transparency nor linear light. Write images, or choose a backdrop.")
    shots = _shots(stage, look, cameras)
    if not shots:
        raise GeoidError("There are no cameras to render from.")
    if long_side is not None and not SHORTEST_SIDE <= long_side <= LONGEST_SIDE:
        raise GeoidError(f"The long side must be between {SHORTEST_SIDE} and {LONGEST_SIDE} pixels.")

    def take(camera: Camera, look: Look) -> Planes:
        sized = camera.resized(scaled_to(camera.size, long_side)) if long_side else camera
        return stage.photograph(sized, look, channel, linear=format == "exr")

    names = ["video.mp4"] if video else [f"{name}.{format}" for name in shots]
    files = [Path(folder, name) for name in names]
    stale = make_room(Path(folder), names, overwrite=overwrite)
    images = (take(*shot) for shot in track(shots.values(), "Rendering"))
    if video:
        write_video(files[0], map(to_pil, images), fps)
        record_render(files[0])
    else:
        for image, file in zip(images, files, strict=True):
            with atomic(file) as partial:
                write_exr(partial, image) if format == "exr" else to_pil(image).save(partial)
            record_render(file)
    for file in stale:
        file.unlink()
    return files


def _shots(stage: Stage, look: Look, cameras: AnyPath | Iterable[Camera] | Turntable) -> dict[str, tuple[Camera, Look]]:
    """By name."""
    if isinstance(cameras, str | os.PathLike):
        look = look.but(crop=look.crop or read_crop(Path(cameras), stage.scene.frame))
        return {name: (camera, look) for name, camera in read_cameras(Path(cameras), stage.scene.frame).items()}
    shots = cameras.shots(stage, look) if isinstance(cameras, Turntable) else [(camera, look) for camera in cameras]
    return {f"{index:05}": shot for index, shot in enumerate(shots)}
