"""Sharp, evenly spread frames from videos."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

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
EQUIRECTANGULAR = 0
"""In the first field of FFmpeg's AVSphericalMapping."""
PANORAMA_XMP = b'<x GPano:ProjectionType="equirectangular"/>'


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def seconds_of(clip: Path) -> float | None:
    """None if it cannot be read."""
    try:
        with _opened(clip) as container:
            return (container.duration or 0) / 1e6
    except GeoidError:
        return None


def extract_frames(clips: Mapping[str, Path], folder: Path, target: int) -> None:
    """Writes the sharpest frame of each of about `target` stretches in all. Several clips get a subfolder each."""
    counts = list(map(_count_frames, clips.values()))
    for (name, clip), count in zip(clips.items(), counts, strict=True):
        stretches = max(round(target * count / max(sum(counts), 1)), 1)
        _extract(clip, folder / name if len(clips) > 1 else folder, max(count, 1), stretches)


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
                image = _as_shown(frame, float(stream.sample_aspect_ratio or 1))
                image.save(partial, quality=97, subsampling=0, xmp=PANORAMA_XMP if _is_a_panorama(frame) else None)


@contextmanager
def _opened(clip: Path) -> Iterator[Any]:
    import av

    try:
        with av.open(str(clip), metadata_errors="ignore") as container:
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
    if _is_a_panorama(frame):  # which is often stored as 16:9
        size = image.width, image.width // 2
    image = image.resize(size, Image.Resampling.LANCZOS)
    return image if (matrix := _side_data(frame, "DISPLAYMATRIX")) is None else _turned(image, matrix.reshape(3, 3))


def _turned(image: Image.Image, display_matrix: np.ndarray) -> Image.Image:
    """The matrix takes a row of x and y to where it is shown. A selfie's mirrors it too."""
    if abs(display_matrix[0, 1]) > abs(display_matrix[0, 0]):
        image, display_matrix = image.transpose(Image.Transpose.TRANSPOSE), display_matrix[[1, 0]]
    if display_matrix[0, 0] < 0:
        image = ImageOps.mirror(image)
    return ImageOps.flip(image) if display_matrix[1, 1] < 0 else image


def _is_a_panorama(frame: Any) -> bool:
    mapping = _side_data(frame, "SPHERICAL")
    return mapping is not None and mapping[0] == EQUIRECTANGULAR


def _side_data(frame: Any, kind: str) -> np.ndarray | None:
    data = frame.side_data.get(kind)
    return None if data is None else np.frombuffer(bytes(data), np.int32)


def _sharpness(frame: Any) -> float:
    grey = frame.to_ndarray(width=frame.width // 2, height=frame.height // 2, format="gray").astype(np.float32)
    return float(np.diff(grey, 2, axis=0).var() + np.diff(grey, 2, axis=1).var())
