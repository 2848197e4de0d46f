"""Binary PLY files of vertices with any properties."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from geoid_core.runtime.files import atomic

_TYPES = {"float32": "float", "float64": "double", "uint8": "uchar"}


def write_ply(path: Path, columns: Mapping[str, Tensor], comments: Sequence[str] = ()) -> None:
    arrays = {name: column.detach().cpu().numpy() for name, column in columns.items()}
    table = np.rec.fromarrays(list(arrays.values()), [(name, a.dtype.newbyteorder("<")) for name, a in arrays.items()])
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    header += [
        f"element vertex {len(table)}",
        *(f"property {_TYPES[a.dtype.name]} {name}" for name, a in arrays.items()),
    ]
    with atomic(path) as partial:
        partial.write_bytes("\n".join([*header, "end_header\n"]).encode() + table.tobytes())
