"""A bundle: a folder of ONNX graphs, their manifest, and one frame with the answer that they must give."""

import hashlib
import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from handvox.bundles.migrations import FORMAT, migrated
from handvox.errors import BadBundleError, BadOptionError
from handvox.frames.camera import Camera
from handvox.frames.frame import Frame
from handvox.numerics.arrays import Array

MANIFEST, REFERENCE = "manifest.json", "reference.npz"
INT8_ENDING = ".int8.onnx"
SHIPPED = Path(__file__).parents[1] / "weights"
DEFAULT_MODEL, PAIRED = "depth", "rgbd"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True, eq=False)
class Bundle:
    name: str
    folder: Path
    manifest: dict[str, Any]
    color: "Bundle | None" = None  # the colour model that works beside this depth model

    @classmethod
    def open(cls, model: str | Path) -> "Bundle":
        """A shipped model by its name, or a bundle by its folder. DEPTH+COLOR pairs two, as `rgbd` does."""
        if model == PAIRED or ("+" in str(model) and not Path(model).exists()):
            return cls._paired(*("depth+color" if model == PAIRED else str(model)).rsplit("+", 1))
        shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))
        is_own = model == "paper" and Path(model, MANIFEST).is_file()  # the one model that people train from scratch
        folder = SHIPPED / model if model in shipped and not is_own else Path(model)
        if not (folder / MANIFEST).is_file():
            raise BadOptionError(
                f"model {str(model)!r} is neither a shipped model ({', '.join([*shipped, PAIRED])}) nor a folder "
                f"with a {MANIFEST}; `handvox export` writes such a folder"
            )
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            version = manifest["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise BadBundleError(f"{folder / MANIFEST} is not a handvox manifest; export the model again") from error
        if version not in range(1, FORMAT + 1):
            raise BadBundleError(
                f"{folder} is in bundle format {version}, and this release reads up to {FORMAT}; upgrade handvox"
            )
        if missing := {"kind", "stages", "graphs", "files"} - manifest.keys():
            raise BadBundleError(f"{folder / MANIFEST} has no {min(missing)}; export the model again")
        return cls(folder.resolve().name, folder, migrated(manifest))

    @classmethod
    def _paired(cls, first: str, second: str) -> "Bundle":
        depth, color = cls.open(first), cls.open(second)
        if (depth.modality, color.modality) != ("depth", "color") or "layout" in depth.manifest["pipeline"]:
            raise BadOptionError("a pair is a depth model with handvox's own skeleton, a +, and a colour model")
        return replace(depth, name=PAIRED, color=color)

    @property
    def modality(self) -> str:
        """depth, color or rgbd."""
        return PAIRED if self.color else str(self.manifest["pipeline"]["modality"])

    @property
    def takes_pictures(self) -> bool:
        """It reads pictures alone."""
        return self.modality == "color"

    def graph_files(self, quantized: bool = False) -> dict[str, str]:
        """Each graph's file; if `quantized`, its 8-bit copy where it has one."""
        names = sorted(self.manifest["files"], key=len)
        wanted = (name for name in names if name.endswith(".onnx") and (quantized or not name.endswith(INT8_ENDING)))
        return {name.partition(".")[0]: name for name in wanted}

    def read(self, name: str) -> bytes:
        """A file's bytes, checked against the manifest."""
        path = self.folder / name
        data = path.read_bytes() if path.is_file() else b""
        if digest(data) != self.manifest["files"].get(name):
            raise BadBundleError(f"{path} is missing or differs from its manifest; copy or export the bundle again")
        return data

    def reference(self) -> tuple[Frame, dict[str, Array]]:
        """A frame, and its hand's `joints` and any `vertices`."""
        with np.load(io.BytesIO(self.read(REFERENCE))) as stored:
            camera = Camera(*stored["intrinsics"].tolist()) if "intrinsics" in stored else None
            frame = Frame(stored.get("depth"), camera=camera, color=stored.get("picture"))
            return frame, {key: stored[key] for key in ("joints", "vertices") if key in stored}
