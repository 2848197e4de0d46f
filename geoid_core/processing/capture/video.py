"""Sharp, evenly spread frames from videos."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from geoid_core.errors import GeoidError
from geoid_core.io.to_sdr import srgb_image
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import track

SUFFIXES = {
    ".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts", ".m2ts", ".m2t", ".ts", ".mpg", ".mpeg", ".3gp", ".wmv",
    ".mxf", ".flv", ".ogv",
}  # fmt: skip
DOLBY_VISION_ONLY = 15
"""The matrix of profile 5, whose colours need Dolby's own decoder. Phones record profile 8, which is HLG."""


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def extract_frames(clips: Sequence[Path], folder: Path, target: int) -> None:
    """Writes the sharpest frame of each of about `target` stretches in all. Several clips get a subfolder each."""
    counts = list(map(_count_frames, clips))
    for clip, count in zip(clips, counts, strict=True):
        stretches = max(round(target * count / max(sum(counts), 1)), 1)
        _extract(clip, folder / clip.name if len(clips) > 1 else folder, max(count, 1), stretches)


def _extract(clip: Path, folder: Path, count: int, stretches: int) -> None:
    with _opened(clip) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        frames: Iterator[Any] = track(container.decode(stream), "Choosing frames", count)
        for _, stretch in groupby(enumerate(frames), lambda item: item[0] * stretches // count):
            index, frame = max(stretch, key=lambda item: _sharpness(item[1]))
            if frame.colorspace == DOLBY_VISION_ONLY:
                raise GeoidError(f"{clip} is Dolby Vision with no HLG or HDR10 base. Export it as SDR first.")
            with atomic(folder / f"frame_{index:06}.jpg") as partial:
                _as_shown(frame, float(stream.sample_aspect_ratio or 1)).save(partial, quality=97, subsampling=0)


@contextmanager
def _opened(clip: Path) -> Iterator[Any]:
    import av

    try:
        with av.open(str(clip)) as container:
            if not container.streams.video:
                raise GeoidError(f"{clip} has no video stream.")
            yield container
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise GeoidError(f"{clip} cannot be read as a video: {error.strerror}") from error


def _count_frames(clip: Path) -> int:
    """A clip that was trimmed without re-encoding still holds the frames that it no longer shows."""
    with _opened(clip) as container:
        return sum(packet.size > 0 and not packet.is_discard for packet in container.demux(video=0))


def _as_shown(frame: Any, pixel_aspect: float) -> Image.Image:
    """With square pixels, and upright."""
    image = srgb_image(frame)
    if frame.interlaced_frame:  # the two fields are from different moments
        field = image.transform((image.width, image.height // 2), Image.Transform.AFFINE, (1, 0, 0, 0, 2, -0.5))
        image = field.resize(image.size, Image.Resampling.BICUBIC)
    size = round(image.width * max(pixel_aspect, 1)), round(image.height / min(pixel_aspect, 1))
    return image.resize(size, Image.Resampling.LANCZOS).rotate(frame.rotation, expand=True)


def _sharpness(frame: Any) -> float:
    grey = frame.to_ndarray(width=frame.width // 2, height=frame.height // 2, format="gray").astype(np.float32)
    return float(np.diff(grey, 2, axis=0).var() + np.diff(grey, 2, axis=1).var())
