"""Frames to an H.264 video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from PIL import Image

from geoid_core.errors import GeoidError
from geoid_core.runtime.files import atomic

LARGE_FRAME = 3840 * 2160
"""In pixels. Past this, the encoder may not hold dozens of frames to look ahead."""


def write_video(path: Path, frames: Iterable[Image.Image], fps: float) -> None:
    import av

    if not 0 < fps <= 1000:
        raise GeoidError("A video needs a frame rate above 0 and of at most 1,000.")
    with atomic(path) as partial, av.open(str(partial), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options={"crf": "17"})
        for index, image in enumerate(frames):
            # Chroma subsampling needs even sides.
            size = image.width // 2 * 2, image.height // 2 * 2
            if index == 0:
                stream.width, stream.height, stream.pix_fmt = *size, "yuv420p"
                if size[0] * size[1] > LARGE_FRAME:
                    stream.options |= {"tune": "zerolatency"}
                stream.codec_context.colorspace = 6  # BT.601, which is what the conversion from RGB uses
            elif size != (stream.width, stream.height):
                raise GeoidError("A video needs cameras of one size.")
            container.mux(stream.encode(av.VideoFrame.from_image(image.crop((0, 0, *size)))))
        container.mux(stream.encode())
