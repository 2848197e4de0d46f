"""Linear pictures for other programs."""

from pathlib import Path

from geoid_core.imaging import Planes

LARGEST_HALF = 65_504


def write_exr(path: Path, image: Planes) -> None:
    """RGB or RGBA, in half precision unless a value is too large for that."""
    import OpenEXR

    pixels = image.permute(1, 2, 0).contiguous().cpu()
    pixels = pixels.half() if pixels.max() < LARGEST_HALF else pixels
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    with OpenEXR.File(header, {"RGBA"[: len(image)]: pixels.numpy()}) as file:
        file.write(str(path))
