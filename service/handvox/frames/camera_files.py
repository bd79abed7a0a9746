"""Calibration files to nested values. What those values mean is in `calibration.py`."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from handvox.errors import BadCameraError, HandvoxError
from handvox.frames.array_files import NPY, ZIP, decode_npy, npz_arrays

MOST_CAMERA_BYTES = 256 * 1024
MOST_JSON_BYTES = 16 * 2**20  # some hold a pose for every frame
FORMS = 'give {"fx": ..., "fy": ..., "cx": ..., "cy": ...}, or another form that docs/cameras.md lists'
# What makes each tool's text plain YAML, in order.
_TO_YAML = {
    r"^%YAML.*|!!opencv-\w+": "",  # OpenCV
    r"A message was lost!!!(\s+total count[^\d]*\d+)+(---)?": "",  # ros2 topic echo
    r"^\[ *(\d+)x(\d+) +p\[(.*?)\] +f\[(.*?)\] +(.*?) *\[(.*?)\] *\]": (  # pyrealsense2's printed intrinsics
        r"{size: \1 \2, principal_point: \3, focal_length: \4, model: \5, coeffs: \6}"
    ),
    r"^([\w.]+) *= *": r"\1: ",  # ScanNet
    r"\t": " ",
}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Whatever goes wrong with a camera file names the file."""
    try:
        yield
    except OSError as error:
        raise BadCameraError(f"cannot read the camera file {error.filename}: {error.strerror}") from None
    except HandvoxError as error:
        raise BadCameraError(f"{path}: {error}") from None


def read_start(path: Path, most_bytes: int) -> bytes:
    """One byte more than the limit at most, so that a file past it is refused without being read."""
    with path.open("rb") as file:
        return file.read(most_bytes + 1)


def parse_calibration(data: bytes, most_json_bytes: int = MOST_CAMERA_BYTES) -> Any:
    """JSON, YAML, XML, NumPy arrays or bare numbers, as mappings, lists and values."""
    is_json = data.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    if len(data) > (limit := most_json_bytes if is_json else MOST_CAMERA_BYTES):
        raise BadCameraError(f"this camera file may be {limit // 1024} KiB at most; {FORMS}")
    if data.startswith(NPY):
        return {"k": decode_npy(data)}
    if data.startswith(ZIP):
        return {name: load() for name, load in npz_arrays(data, MOST_CAMERA_BYTES).items()}
    try:
        return _parse_text(data.decode("utf-8-sig").strip())
    except HandvoxError:
        raise
    except UnicodeDecodeError:
        raise BadCameraError("the camera file is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise BadCameraError(f"the camera file cannot be parsed ({' '.join(str(error).split())}); {FORMS}") from None


def _parse_text(text: str) -> Any:
    if re.match(r'\[?\s*\{\s*["}]', text):
        return json.loads(text)
    if text.startswith("<"):
        if "<!ENTITY" in text:
            raise BadCameraError("write the XML's values out in place of its entities")
        return _from_xml(ElementTree.fromstring(text))
    for pattern, replacement in _TO_YAML.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    lines = [line for each in text.splitlines() if (line := each.partition("#")[0].strip(" ,;"))]
    if not lines:
        raise BadCameraError(f"the camera file is empty; {FORMS}")
    if not any(":" in line for line in lines):
        names, values = (re.split(r'[\s,;"]+', line.strip('"')) for line in (lines[0], lines[-1]))
        is_table = len(lines) == 2 and len(names) == len(values) and names[0][:1].isalpha()
        return dict(zip(names, values, strict=True)) if is_table else {"k": " ".join(lines)}
    import yaml  # here, since training on a bare GPU image reads only JSON

    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):  # a few of these can fill any memory
            raise BadCameraError("write the YAML's values out in place of its aliases")
        return next(filter(None, yaml.safe_load_all(text)), None)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").strip()
