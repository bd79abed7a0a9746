"""Manifests and checkpoints of older formats, turned into the current one as they are opened."""

from typing import Any

FORMAT = 5

# Formats 1 to 3 have one flat `method`. These are the values that they could leave out.
_FLAT_DEFAULTS: dict[str, Any] = {
    "voxels": "columns", "turned": True, "first_m": 0.29, "aligned_m": 0.25, "wrong_side_share": 0.12,
    "agreement": [0.5, 0.2, 0.5, 2.6], "verifier_weight": 0.0, "least_detector_logit": 0.0, "fit": True,
    "fitted_joints": True, "probing_steps": 0, "angle_error": 0.25, "build_error": 1.0, "shape_graphs": ["shape"],
    "crop_px": None,
}  # fmt: skip
# A checkpoint in format 1 has no method, and stands for its model's.
_FORMAT_1_METHODS: dict[str, dict[str, Any]] = {
    "depth": {"agreement": [0.47, 0.37, 0.35, 2.7], "probing_steps": 2, "angle_error": 0.18, "build_error": 0.3},
    "paper": {
        "voxels": "tsdf",
        "turned": False,
        "first_m": 0.25,
        "fit": False,
        "shape_graphs": ["surface", "occupancy"],
    },
}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A manifest or a checkpoint, of any format up to `FORMAT`, in that format."""
    if stored["format"] == FORMAT:
        return stored
    if stored["format"] == 4:
        pipeline = stored["pipeline"] | {"pose": stored["pipeline"]["pose"] | {"guided": False}}
        return stored | {"format": FORMAT, "pipeline": pipeline}
    old = _FLAT_DEFAULTS | (
        stored.get("method") or _FORMAT_1_METHODS[stored.get("kind") or stored.get("model", "depth")]
    )
    weights = dict(
        zip(("detector_weight", "first_pass_weight", "last_pass_weight", "threshold"), old["agreement"], strict=True)
    )
    pipeline = {
        "modality": "color" if old["crop_px"] else "depth",
        "detect": {"min_logit": old["least_detector_logit"]},
        "pose": {
            "voxels": old["voxels"],
            "crop_px": old["crop_px"] or 0,
            "first_size_m": old["first_m"],
            "aligned_size_m": old["aligned_m"],
            "faces_ray": old["turned"] and not old["crop_px"],
            "upright": old["turned"],
            "guided": False,
            "wrong_side_share": old["wrong_side_share"],
        },
        "accept": weights | {"verifier_weight": old["verifier_weight"]},
        "fit": {
            "enabled": old["fit"],
            "reports_joints": old["fitted_joints"],
            "depth_steps": old["probing_steps"],
            "parts_fingers": stored["format"] > 2,  # with these, its reference output would no longer hold
            "corrects_size": False,
            "angle_error": old["angle_error"],
            "proportion_error": old["build_error"],
        },
        "shape": {"graphs": list(old["shape_graphs"])},
    } | ({"layout": old["layout"]} if "layout" in old else {})
    return {name: value for name, value in stored.items() if name != "method"} | {
        "format": FORMAT,
        "pipeline": pipeline,
    }
