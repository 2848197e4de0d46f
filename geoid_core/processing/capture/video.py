"""Sharp, evenly spread frames from a video."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from geoid_core.errors import GeoidError
from geoid_core.runtime.progress import track

SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts"}
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}  # ITU-T H.273


def extract_frames(video: Path, folder: Path, target: int) -> None:
    """Write the sharpest frame of each of `target` stretches, or every frame of a shorter video."""
    import av

    try:
        with av.open(str(video)) as container:
            if not container.streams.video:
                raise GeoidError(f"{video} has no video stream.")
            count = sum(packet.size > 0 for packet in container.demux(video=0))
        with av.open(str(video)) as container:
            container.streams.video[0].thread_type = "AUTO"
            frames: Iterator[Any] = track(container.decode(video=0), "Choosing frames", count)
            for _, stretch in groupby(enumerate(frames), lambda item: item[0] * target // count):
                index, frame = max(stretch, key=lambda item: _sharpness(item[1]))
                if frame.color_trc in _HDR_TRANSFERS:
                    raise GeoidError(f"{video} is HDR ({_HDR_TRANSFERS[frame.color_trc]}). Export it as SDR first.")
                upright = frame.to_image().rotate(frame.rotation, expand=True)
                upright.save(folder / f"frame_{index:06}.jpg", quality=97, subsampling=0)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise GeoidError(f"{video} cannot be read as a video: {error.strerror}") from error


def _sharpness(frame: Any) -> float:
    grey = frame.to_ndarray(width=frame.width // 2, height=frame.height // 2, format="gray").astype(np.float32)
    return float(np.diff(grey, 2, axis=0).var() + np.diff(grey, 2, axis=1).var())
