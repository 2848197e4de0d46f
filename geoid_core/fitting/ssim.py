"""Mean SSIM and its gradient in one pass."""

from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from numpy import float32 as f32
from torch import Tensor

from geoid_core.imaging import Planes
from geoid_core.maths.constants import constant
from geoid_core.runtime.workers import in_parallel, share_of

WINDOW = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
WINDOW = (WINDOW / WINDOW.sum()).astype(f32)
C1, C2 = 0.01**2, 0.03**2
_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


def ssim(image: Planes, target: Planes) -> Tensor:
    return ssim_plainly(image, target) if image.is_cuda else Ssim.apply(image, target)


def ssim_plainly(image: Planes, target: Planes) -> Tensor:
    stack = torch.cat([image, target, image**2 + target**2, image * target])
    window = constant(WINDOW, image).expand(len(stack), 1, 1, -1)
    stack = F.conv2d(stack, window, padding=(0, 5), groups=len(stack))
    a, b, squares, product = F.conv2d(stack, window.mT, padding=(5, 0), groups=len(stack)).chunk(4)
    both, means = a * b, a * a + b * b
    return ((2 * both + C1) * (2 * (product - both) + C2) / ((means + C1) * (squares - means + C2))).mean()


class Ssim(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Planes, target: Planes) -> Tensor:
        ctx.gradient = torch.empty(image.shape)
        pictures = [picture.detach().contiguous().numpy() for picture in (image, target)]
        # What SSIM gains from the local mean of the image, of its square and of its product with the target.
        partials = np.empty((len(image), 3, *image.shape[1:]), f32)
        row_sums = np.empty(len(image) * image.shape[1])
        in_parallel(_ssim, *pictures, partials, row_sums)
        in_parallel(_gradient, *pictures, partials, ctx.gradient.numpy())
        return torch.tensor(row_sums.sum() / image.numel(), dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return ctx.gradient * (upstream / ctx.gradient.numel()), None


@numba.njit(forceinline=True, fastmath=True)
def _blur_line(line: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(out)):
        value = f32(0)
        for k in range(11):
            value += WINDOW[k] * line[np.uint64(x + k)]
        out[x] = value


@_kernel
def _ssim(
    image: np.ndarray, target: np.ndarray, partials: np.ndarray, sums: np.ndarray, thread: int, threads: int
) -> None:
    """Each row's sum of SSIM, with zeros beyond the border. Each row is blurred down, then along."""
    planes, height, width = image.shape
    for job in share_of(planes * height, thread, threads):
        plane, y = divmod(job, height)
        lines, means = np.zeros((4, width + 10), f32), np.empty((4, width), f32)
        of_a, of_b, of_squares, of_product = lines[0, 5:], lines[1, 5:], lines[2, 5:], lines[3, 5:]
        for row in range(max(y - 5, 0), min(y + 6, height)):
            weight, a, b = WINDOW[row - y + 5], image[plane, row], target[plane, row]
            for x in range(width):
                of_a[x] += weight * a[x]
                of_b[x] += weight * b[x]
            for x in range(width):
                of_squares[x] += weight * (a[x] * a[x] + b[x] * b[x])
                of_product[x] += weight * a[x] * b[x]
        for k in range(4):
            _blur_line(lines[k], means[k])
        by_mean, by_square, by_product = partials[plane, 0, y], partials[plane, 1, y], partials[plane, 2, y]
        row_sum = f32(0)
        for x in range(width):
            both, squares = means[0, x] * means[1, x], means[0, x] * means[0, x] + means[1, x] * means[1, x]
            over_light, over_spread = f32(1) / (squares + f32(C1)), f32(1) / (means[2, x] - squares + f32(C2))
            light = (f32(2) * both + f32(C1)) * over_light
            structure = (f32(2) * (means[3, x] - both) + f32(C2)) * over_spread
            row_sum += light * structure
            by_square[x], by_product[x] = -light * structure * over_spread, f32(2) * light * over_spread
            through_light = f32(2) * structure * over_light * (means[1, x] - light * means[0, x])
            by_mean[x] = through_light - f32(2) * means[0, x] * by_square[x] - means[1, x] * by_product[x]
        sums[job] = row_sum


@_kernel
def _gradient(
    image: np.ndarray, target: np.ndarray, partials: np.ndarray, gradient: np.ndarray, thread: int, threads: int
) -> None:
    planes, height, width = image.shape
    for job in share_of(planes * height, thread, threads):
        plane, y = divmod(job, height)
        lines, blurred = np.zeros((3, width + 10), f32), np.empty((3, width), f32)
        for k in range(3):
            line = lines[k, 5:]
            for row in range(max(y - 5, 0), min(y + 6, height)):
                weight, source = WINDOW[row - y + 5], partials[plane, k, row]
                for x in range(width):
                    line[x] += weight * source[x]
            _blur_line(lines[k], blurred[k])
        out, a, b = gradient[plane, y], image[plane, y], target[plane, y]
        for x in range(width):
            out[x] = blurred[0, x] + f32(2) * a[x] * blurred[1, x] + b[x] * blurred[2, x]
