"""Images as tensors: planes first, values in 0..1, positions as `uv` in 0..1 from the top-left corner."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from PIL import Image
from torch import Tensor

Planes = Float[Tensor, "planes height width"]
Rgb = Float[Tensor, "3 height width"]
Plane = Float[Tensor, "height width"]
Mask = Bool[Tensor, "height width"]
Size = tuple[int, int]
"""Width and height."""

STRIP_PIXELS = 1_000_000
"""Work that takes hundreds of bytes a pixel is done on strips of this size, so that any picture fits in memory."""


def size_of(image: Tensor) -> Size:
    return image.shape[-1], image.shape[-2]


def scaled_to(size: Size, long_side: int) -> Size:
    scale = long_side / max(size)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def fitted_in(size: Size, long_side: int) -> Size:
    """Like `scaled_to`, but never larger than `size`."""
    return scaled_to(size, min(long_side, max(size)))


def same_shape(a: Size, b: Size) -> bool:
    """Whether one could be a resized copy of the other, its sides rounded."""
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) <= max(0.01, 2 / min(*a, *b))


def resize(image: Planes, size: Size) -> Planes:
    if size == size_of(image):
        return image
    if image.dtype == torch.half:  # too large for single precision, so one plane at a time
        resized = image.new_empty(len(image), size[1], size[0])
        for index, plane in enumerate(image.split(1)):
            resized[index] = resize(plane.float(), size)[0]
        return resized
    shrinks = size[0] < image.shape[2] or size[1] < image.shape[1]
    return F.interpolate(image[None], size[::-1], mode="bilinear", antialias=shrinks)[0]


def shrunk(plane: np.ndarray, size: Size) -> Plane:
    """Of radiance, by plain means, which keep a small sun's energy. An infinite value counts as the largest other."""
    values = torch.from_numpy(np.array(plane, np.float32))
    values.nan_to_num_(0, float(values.nan_to_num(0, 0, 0).max()), 0)
    return torch.from_numpy(np.array(Image.fromarray(values.numpy()).resize(size, Image.Resampling.BOX)))


def strips(size: Size) -> Iterator[slice]:
    """The rows of a picture, from the top, in runs of about STRIP_PIXELS."""
    width, height = size
    rows = max(STRIP_PIXELS // width, 1)
    for top in range(0, height, rows):
        yield slice(top, min(top + rows, height))


def enlarge_rows(image: Planes, size: Size, rows: slice) -> Planes:
    """`resize(image, size)[:, rows]` for a `size` no smaller than the image's, without making the other rows."""
    if size == size_of(image) or rows.indices(size[1]) == (0, size[1], 1):
        return resize(image, size)[:, rows]
    return sample(image, pixel_centres(size, rows, image.device))


def resize_nearest(image: Tensor, size: Size) -> Tensor:
    """For depth and masks, whose values must not be mixed."""
    rows, columns = (
        ((torch.arange(new, device=image.device) + 0.5) * (old / new)).long()
        for new, old in zip(size[::-1], image.shape[-2:], strict=True)
    )
    return image[..., rows[:, None], columns]


def pixel_centres(
    size: Size, rows: slice = slice(None), device: torch.device | None = None
) -> Float[Tensor, "height width 2"]:
    u, v = ((torch.arange(side, device=device) + 0.5) / side for side in size)
    return torch.stack(torch.meshgrid(u, v[rows], indexing="xy"), -1)


def sample(image: Planes, uv: Float[Tensor, "*points 2"], mode: str = "bilinear") -> Float[Tensor, "planes *points"]:
    grid = (2 * uv - 1).reshape(1, 1, -1, 2).to(image)
    return F.grid_sample(image[None], grid, mode, "border", align_corners=False).reshape(len(image), *uv.shape[:-1])


def box_mean(image: Planes, radius: int) -> Planes:
    return _over_boxes(torch.add, image, radius) / (2 * radius + 1) ** 2


def box_max(image: Planes, radius: int) -> Planes:
    return _over_boxes(torch.maximum, image, radius)


def _over_boxes(combine: Callable[[Tensor, Tensor], Tensor], image: Planes, radius: int) -> Planes:
    """From shifted copies, which is several times faster than torch's pooling."""
    result = F.pad(image[None], (radius,) * 4, "replicate")[0]
    for dim in (1, 2):
        result = reduce(combine, (result.narrow(dim, shift, image.shape[dim]) for shift in range(2 * radius + 1)))
    return result


def from_pil(image: Image.Image, size: Size | None = None) -> Planes:
    """From 8 bits a plane, or one plane of 16 bits or of floats. It is resized plane by plane, to spare memory."""
    if size is not None and size != image.size:
        planes = image.split() if len(image.getbands()) > 1 else [image]
        return torch.cat([resize(from_pil(plane), size) for plane in planes])
    scale = {"I": 65535, "F": 1}.get(image.mode[0], 255)
    return torch.from_numpy(np.atleast_3d(np.array(image, np.float32))).permute(2, 0, 1).div_(scale)


def to_pil(image: Planes) -> Image.Image:
    """One, three or four planes of values from 0 to 1, as a picture of 8 bits a plane."""
    pixels = image.detach().clamp(0, 1).mul_(255).round_().byte().permute(1, 2, 0)
    return Image.fromarray(pixels.squeeze(2).cpu().numpy())
