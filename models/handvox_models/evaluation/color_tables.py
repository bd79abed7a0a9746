"""The point cloud paper's two ablations, from short and equal runs of its plain form."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from handvox.bundle import Bundle
from handvox.estimator import HandEstimator
from handvox_models.evaluation.scores import evaluate
from handvox_models.evaluation.short_runs import markdown, short_run
from handvox_models.evaluation.synthetic import held_out_photos
from handvox_models.training.color_losses import color_loss
from handvox_models.training.models import COLOR, PLAIN_COLOR
from handvox_models.training.plan import with_imagenet

_METHOD = replace(PLAIN_COLOR, crop_px=64)  # so that two cores can run it
_TEMPLATES = {"grid": "2D grid", "hand": "3D hand", "parts": "Six local parts"}


def _scores(template: str, reconstruct: bool, samples: int, frames: int, folder: Path) -> dict[str, float]:
    stage = replace(COLOR.stages["pose"], **COLOR.paper_recipe["pose"])
    stage = replace(stage, loss=partial(color_loss, two_phases=True, reconstruct=reconstruct))
    path = folder / f"{template if reconstruct else 'pose-alone'}-{samples}" / "pose.pt"
    config = stage.config | {"template": template}
    backend = short_run(
        COLOR, stage, lambda: with_imagenet(COLOR, COLOR.untrained("pose", _METHOD, config)), {}, samples, path
    )
    estimator = HandEstimator(Bundle(COLOR.name, folder, {"method": _METHOD.stored(), "graphs": {}}), backend)
    return evaluate(estimator, held_out_photos(frames), "truth").summary()


def color_tables(samples: int, frames: int, folder: Path) -> str:
    """As Markdown."""
    scores = {name: _scores(name, True, samples, frames, folder) for name in _TEMPLATES}
    poses = {"Without": _scores("parts", False, samples, frames, folder), "With": scores["parts"]}
    rows = ([name, f"{each['joints_mm']:.1f}", f"{each['aligned_joints_mm']:.1f}"] for name, each in poses.items())
    clouds = (
        [title, f"{scores[name]['chamfer_mm2']:.0f}", f"{scores[name]['emd_mm']:.1f}"]
        for name, title in _TEMPLATES.items()
    )
    return "\n".join(
        [
            markdown("Table 2: reconstruction", ["Reconstruction", "MPJPE, mm", "Aligned, mm"], rows),
            markdown("Table 3: templates", ["Template", "Chamfer, mm²", "Earth Mover's, mm"], clouds),
        ]
    )
