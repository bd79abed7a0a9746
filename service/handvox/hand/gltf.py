"""Builds a GLB.

trimesh writes no skins or animations, and pygltflib only mirrors this JSON, so the buffers would still be packed here.
"""

import json
import struct
from collections import defaultdict
from typing import Any

from handvox.numerics.arrays import Array

VERTICES, INDICES = 34962, 34963  # a buffer view's targets
_COMPONENT_TYPES = {"uint16": 5123, "float32": 5126}
_SHAPES = {(): "SCALAR", (2,): "VEC2", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}


def _given(values: dict[str, Any]) -> dict[str, Any]:
    """glTF allows no empty list."""
    return {name: value for name, value in values.items() if value not in (None, [])}


class Gltf:
    """One scene, of the nodes in `roots`, and at most one animation."""

    def __init__(self, generator: str) -> None:
        self.roots: list[int] = []
        self._generator, self._body = generator, bytearray()
        self._lists = defaultdict[str, list[dict[str, Any]]](list)

    def count(self, kind: str) -> int:
        return len(self._lists[kind])

    def add(self, kind: str, /, **properties: Any) -> int:
        """Append to a list such as "nodes". Returns the index there."""
        self._lists[kind].append(_given(properties))
        return self.count(kind) - 1

    def accessor(self, values: Array, bounds: bool = False, target: int | None = None) -> int:
        """Positions and times need their `bounds`."""
        array = values.astype("<f4" if values.dtype.kind == "f" else "<u2")
        view = self.add("bufferViews", buffer=0, byteOffset=len(self._body), byteLength=array.nbytes, target=target)
        self._body += array.tobytes() + bytes(-array.nbytes % 4)
        kind = {"componentType": _COMPONENT_TYPES[array.dtype.name], "type": _SHAPES[array.shape[1:]]}
        if bounds:
            rows = array.reshape(len(array), -1)
            kind |= {"min": rows.min(0).tolist(), "max": rows.max(0).tolist()}
        return self.add("accessors", bufferView=view, count=len(array), **kind)

    def animate(self, node: int, path: str, times: int, values: Array, interpolation: str) -> None:
        """`times` is an accessor."""
        sampler = self.add("samplers", input=times, output=self.accessor(values), interpolation=interpolation)
        self.add("channels", sampler=sampler, target={"node": node, "path": path})

    def glb(self) -> bytes:
        lists = dict(self._lists)
        animation = _given({kind: lists.pop(kind, None) for kind in ("channels", "samplers")})
        document = {
            "asset": {"generator": self._generator, "version": "2.0"},
            "scene": 0,
            "scenes": [_given({"nodes": self.roots})],
            **lists,
            "animations": [{"name": "hands", **animation}] if animation else None,
            "buffers": [{"byteLength": len(self._body)}] if self._body else None,
        }
        text = json.dumps(_given(document)).encode()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        if self._body:
            chunks += struct.pack("<I4s", len(self._body), b"BIN\0") + self._body
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks
