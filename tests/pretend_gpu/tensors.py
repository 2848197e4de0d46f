"""CUDA's rules for tensors, applied to every call made from Python.

The mark of being on the GPU is on the storage, so views, Parameters and `swap_tensors` carry it along.
"""

import sys
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
FROM_DATA = {"tensor", "as_tensor", "new_tensor"}
READS_THE_VALUES = {"item", "tolist", "__float__", "__int__", "__index__", "__bool__", "equal"}
SIZED_BY_THE_VALUES = {"nonzero", "unique", "masked_select", "bincount"}
READS_ONLY_SHAPES = {"view_as", "expand_as", "reshape_as", "is_same_size", "_has_compatible_shallow_copy_type"}

without_pretence = torch._C.DisableTorchFunction


def on_gpu(tensor):
    with without_pretence():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def put_on_gpu(result):
    with without_pretence():
        for tensor in _tensors_in(result):
            tensor.untyped_storage().on_gpu = True
    return result


class Traffic(Counter):
    """Counts by kind and by the line of the product that caused it.

    A "wait" stops the host until the device is idle: a download, a blocking upload, or a result whose size depends on
    values. An "upload" does not.
    """

    def note(self, kind):
        frame = sys._getframe()
        while frame and not {"geoid_core", "geoid_ns"} & set(Path(frame.f_code.co_filename).parts):
            frame = frame.f_back
        if frame:
            self[kind, f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += 1

    def of(self, kind):
        return sum(count for (each, _), count in self.items() if each == kind)


class PretendCuda(TorchFunctionMode):
    def __init__(self, traffic):
        super().__init__()
        self.traffic = traffic

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":
            return self._attribute(function, *args)
        is_meta = str(kwargs.get("device")) == "meta" or any(tensor.is_meta for tensor in _tensors_in(args))
        if is_meta or name in ("__set__", "_parse_to"):
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._convert(name, *args, **kwargs)
        if name in ("numpy", "__array__") and on_gpu(args[0]):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            return function(self._moved(args[0], to_gpu=False), **kwargs)
        if name in FROM_DATA or kwargs.get("device") is not None:
            return self._create(name, function, args, kwargs)
        if name in ("__getitem__", "__setitem__"):
            return self._index(function, *args)
        if function is torch.autograd.grad:
            pairs = zip(function(*args, **kwargs), _tensors_in(args[1]), strict=True)
            return tuple(put_on_gpu(gradient) if on_gpu(leaf) else gradient for gradient, leaf in pairs)
        return self._compute(name, function, args, kwargs)

    def _attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if name not in ("device", "is_cuda", "is_cpu", "grad") or tensor.is_meta or not on_gpu(tensor):
            return value
        return put_on_gpu(value) if name == "grad" else {"device": CUDA, "is_cuda": True, "is_cpu": False}[name]

    def _convert(self, name, tensor, *args, copy=False, non_blocking=False, **kwargs):
        if name in ("cpu", "cuda"):
            return self._moved(tensor, to_gpu=name == "cuda")
        if args and isinstance(args[0], Tensor):
            return self._moved(tensor, on_gpu(args[0]), args[0].dtype, copy, non_blocking)
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if str(device) == "meta":
            return tensor.to(device)
        return self._moved(tensor, on_gpu(tensor) if device is None else _is_cuda(device), dtype, copy, non_blocking)

    def _moved(self, tensor, to_gpu, dtype=None, copy=False, non_blocking=False):
        crosses = to_gpu != on_gpu(tensor)
        if crosses:
            self.traffic.note("upload" if to_gpu and non_blocking else "wait")
        result = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return put_on_gpu(result) if to_gpu else result

    def _create(self, name, function, args, kwargs):
        from_gpu = any(map(on_gpu, _tensors_in(args)))
        to_gpu = from_gpu if kwargs.get("device") is None else _is_cuda(kwargs["device"])
        if to_gpu and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*args, **kwargs | {"device": CPU})
        if name in FROM_DATA and to_gpu != on_gpu(result):
            return self._moved(result, to_gpu)
        return put_on_gpu(result) if to_gpu else result

    def _index(self, function, tensor, index, *value):
        indices = _tensors_in(index)
        if not on_gpu(tensor):
            if any(on_gpu(part) and part.ndim for part in indices):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        elif any(part.dtype == torch.bool or not on_gpu(part) for part in indices):
            self.traffic.note("wait")
        if any(part.ndim and on_gpu(part) != on_gpu(tensor) for part in _tensors_in(value)):
            if indices:
                raise RuntimeError("index_put_: Expected all tensors to be on the same device")
            self.traffic.note("wait")
        result = function(tensor, index, *value)
        return put_on_gpu(result) if on_gpu(tensor) else result

    def _compute(self, name, function, args, kwargs):
        if name == "_fused_adam_":
            _check_fused_adam(args)
            return function(*args, **kwargs)
        tensors = _tensors_in(args[:1] if name in READS_ONLY_SHAPES else (args, kwargs))
        on_the_host = [tensor for tensor in tensors if not on_gpu(tensor)]
        if len(on_the_host) == len(tensors):
            return function(*args, **kwargs)
        if name == "copy_" and on_the_host:
            self.traffic.note("wait")
            return function(*args, **kwargs)
        # CUDA takes single numbers from the host in pointwise operations, but cannot write to them or join them.
        writes_to_the_host = name.endswith("_") and not name.endswith("__") and not on_gpu(tensors[0])
        if any(tensor.ndim or name in ("stack", "cat") for tensor in on_the_host) or writes_to_the_host:
            raise RuntimeError(f"{name}: Expected all tensors to be on the same device, but found cuda:0 and cpu")
        if name in READS_THE_VALUES | SIZED_BY_THE_VALUES:
            self.traffic.note("wait")
        return put_on_gpu(function(*args, **kwargs))


def _check_fused_adam(args):
    for parameter, *rest in zip(*args[:4], strict=True):
        layouts = {(tensor.shape, tensor.stride(), tensor.dtype) for tensor in (parameter, *rest)}
        if len(layouts) > 1 and parameter.numel():
            raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout")
    if len(set(map(on_gpu, _tensors_in(args)))) > 1:
        raise RuntimeError("_fused_adam_: Expected all tensors to be on the same device")


def _tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"
