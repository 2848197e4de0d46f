"""glTF 2.0's binary container, for a scene of one primitive."""

import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from geoid_core.runtime.files import atomic

COMPONENT_TYPES = {"float32": 5126, "uint32": 5125}
VERTICES, INDICES = 34962, 34963
LINEAR, LINEAR_MIPMAP_LINEAR = 9729, 9987


class Glb:
    def __init__(self) -> None:
        self._binary = io.BytesIO()
        self._document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "Geo-ID"}}

    def add(self, kind: str, entry: object) -> int:
        """To one of the document's lists. Returns its index."""
        self._document.setdefault(kind, []).append(entry)
        return len(self._document[kind]) - 1

    def attribute(self, values: np.ndarray) -> int:
        values = values.astype("<f4").reshape(len(values), -1)
        return self._accessor(values, VERTICES, min=values.min(0).tolist(), max=values.max(0).tolist())

    def indices(self, triangles: np.ndarray) -> int:
        return self._accessor(triangles.astype("<u4").reshape(-1, 1), INDICES)

    def texture(self, image: Image.Image) -> dict[str, int]:
        image.save(encoded := io.BytesIO(), "png")
        source = self.add("images", {"bufferView": self._view(encoded.getvalue()), "mimeType": "image/png"})
        sampler = self.add("samplers", {"magFilter": LINEAR, "minFilter": LINEAR_MIPMAP_LINEAR})
        return {"index": self.add("textures", {"source": source, "sampler": sampler})}

    def write(self, path: Path, primitive: dict[str, Any], translation: np.ndarray) -> None:
        node = {"mesh": self.add("meshes", {"primitives": [primitive]}), "translation": translation.tolist()}
        self._document["scene"] = self.add("scenes", {"nodes": [self.add("nodes", node)]})
        self.add("buffers", {"byteLength": self._binary.tell()})
        text, binary = json.dumps(self._document).encode(), self._binary.getbuffer()
        text += b" " * (-len(text) % 4)
        with atomic(path) as partial, partial.open("wb") as file:
            file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(binary)))
            for kind, chunk in ((b"JSON", text), (b"BIN\0", binary)):
                file.write(struct.pack("<I4s", len(chunk), kind))
                file.write(chunk)

    def _accessor(self, values: np.ndarray, target: int, **bounds: object) -> int:
        count, width = values.shape
        layout = {"componentType": COMPONENT_TYPES[values.dtype.name], "type": f"VEC{width}" if width > 1 else "SCALAR"}
        view = self._view(values.tobytes(), target=target)
        return self.add("accessors", {"bufferView": view, "count": count, **layout, **bounds})

    def _view(self, content: bytes, **more: int) -> int:
        view = {"buffer": 0, "byteOffset": self._binary.tell(), "byteLength": len(content), **more}
        self._binary.write(content + bytes(-len(content) % 4))
        return self.add("bufferViews", view)
