"""Three-vectors and rotations for the kernels, as tuples, which stay in registers."""

import numba
import numpy as np

kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
inline = numba.njit(forceinline=True, fastmath=True, error_model="numpy")
Vector = tuple[float, float, float]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def mix(s: float, a: Vector, t: float, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def row_of(table: np.ndarray, row: int) -> Vector:
    return numba.float64(table[row, 0]), numba.float64(table[row, 1]), numba.float64(table[row, 2])


@inline
def axes_of(quats: np.ndarray, i: int) -> tuple[Vector, Vector, Vector]:
    w, x, y, z = (
        numba.float64(quats[i, 0]),
        numba.float64(quats[i, 1]),
        numba.float64(quats[i, 2]),
        numba.float64(quats[i, 3]),
    )
    s = 2 / (w * w + x * x + y * y + z * z)
    return (
        (1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
        (s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)),
        (s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)),
    )


@inline
def set_quat_gradient(d_quats: np.ndarray, quats: np.ndarray, i: int, torque: Vector) -> None:
    """A torque τ on the rotation is the gradient 2 (0, τ) q / |q|² on its quaternion."""
    w = numba.float64(quats[i, 0])
    imaginary = (numba.float64(quats[i, 1]), numba.float64(quats[i, 2]), numba.float64(quats[i, 3]))
    factor = 2 / (w * w + dot(imaginary, imaginary))
    d_quats[i, 0] = -factor * dot(torque, imaginary)
    d_quats[i, 1], d_quats[i, 2], d_quats[i, 3] = mix(factor * w, torque, factor, cross(torque, imaginary))
