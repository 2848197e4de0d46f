"""Frames in any of video's colour spaces as sRGB, by FFmpeg. HDR's reference white of 203 nits becomes white."""

from functools import lru_cache
from typing import Any

from PIL import Image

# The codes of ITU-T H.273.
HDR_TRANSFERS = {16, 18}
WIDE_PRIMARIES = {9, 11, 12}
SRGB_TRANSFER = 13
EXACT = "accurate_rnd+full_chroma_int+bicubic"


def needs_converting(transfer: int, primaries: int) -> bool:
    return transfer in HDR_TRANSFERS or primaries in WIDE_PRIMARIES


def srgb_image(frame: Any) -> Image.Image:
    """Ordinary video is taken as sRGB as it stands, which is how players show it."""
    if not needs_converting(frame.color_trc, frame.color_primaries):
        return frame.to_image()
    if frame.color_trc not in HDR_TRANSFERS:
        frame.color_trc = SRGB_TRANSFER
    converter = _converter(
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1:pixel_aspect=1/1:"
        f"colorspace={frame.colorspace}:range={frame.color_range}"
    )
    converter.push(frame)
    return Image.fromarray(converter.pull().to_ndarray())


@lru_cache(2)
def _converter(source: str) -> Any:
    """It takes a second or two to fill its look-up table."""
    import av.filter

    graph = av.filter.Graph()
    scale = graph.add(
        "scale", f"out_transfer=iec61966-2-1:out_primaries=bt709:intent=relative_colorimetric:flags={EXACT}"
    )
    graph.link_nodes(graph.add("buffer", source), scale, graph.add("format", "rgb24"), graph.add("buffersink"))
    graph.configure()
    return graph
