"""The CPU back end: Numba kernels behind autograd functions."""
