"""Turns the CC0 panoramas of npm's @pmndrs/assets 1.7.0 into the colour generator's backgrounds.

npm pack @pmndrs/assets@1.7.0 && tar xf pmndrs-assets-1.7.0.tgz && python scripts/bake_backgrounds.py package/hdri
"""

import base64
import sys
import tempfile
from pathlib import Path

import numpy as np
import OpenEXR
from PIL import Image

OUT = Path(__file__).parents[1] / "models/handvox_models/synthesis/backgrounds.jpg"


def panorama(module: Path) -> np.ndarray:
    """Without its poles, which are stretched, and exposed for its middle tones."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "panorama.exr"
        path.write_bytes(base64.b64decode(module.read_text().partition("base64,")[2].partition("'")[0]))
        light = next(iter(OpenEXR.File(str(path)).channels().values())).pixels[..., :3].astype(float).clip(0)
    light = light[len(light) // 4 : -len(light) // 8]
    light *= 0.3 / np.median(light)
    return (255 * (light / (1 + light)) ** (1 / 1.8)).astype(np.uint8)


if __name__ == "__main__":
    Image.fromarray(np.vstack([panorama(path) for path in sorted(Path(sys.argv[1]).glob("*.exr.js"))])).save(
        OUT, quality=85
    )
