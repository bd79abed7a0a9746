"""Teach a `paper` run's V2S-Net the mesh that goes with a set of joints, before it learns from whole frames.

    python scripts/prime_v2s_net.py RUN [--width 32] [--steps 4000]

This needs no render and no convolution, so a sample costs a hundredth of a whole one. It writes RUN/surface.pt,
from which `handvox train --out RUN` goes on.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from time import monotonic

import numpy as np
import torch

from handvox.hand.skeleton import JOINT_PARENTS
from handvox_models.datasets.base import Truth
from handvox_models.synthesis.mix import mixed_scene
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.losses import distance
from handvox_models.training.models import PAPER
from handvox_models.training.optimizer import Optimizer
from handvox_models.training.samples import roughly_aligned_cube

HANDS, BATCH_SIZE = 8000, 64
MOST_NOISE = 0.03  # of a bone's end, along each axis, in cube coordinates: about 4 mm


def hands_in_cubes(rng, pipeline):
    """Joints (HANDS, J, 3) and vertices (HANDS, K, 3)."""
    joints, vertices = [], []
    for _ in range(HANDS):
        hand = Truth.of(mixed_scene(rng).hands[0])
        cube = roughly_aligned_cube(rng, pipeline, hand)
        joints.append(cube.from_camera(hand.joints_m).astype("f4"))
        vertices.append(cube.from_camera(hand.vertices_m).astype("f4"))
    return torch.from_numpy(np.array(joints)), torch.from_numpy(np.array(vertices))


def misread(joints):
    """With errors that add up along each finger, as a pose network's do."""
    errors = torch.randn_like(joints) * torch.rand(len(joints), 1, 1) * MOST_NOISE
    for joint, parent in list(enumerate(JOINT_PARENTS))[1:]:
        errors[:, joint] += errors[:, parent] * (parent > 0)
    return joints + errors


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--steps", type=int, default=4000)
    args = parser.parse_args()
    if (args.run / "surface.pt").exists():
        parser.error(f"{args.run} already has a surface.pt")

    torch.manual_seed(0)
    stage, pipeline = PAPER.stages["surface"], Checkpoint.load(args.run / "pose.pt").pipeline_config
    fresh = PAPER.untrained("surface", pipeline, stage.config | {"width": args.width})
    network, started = stage.build(fresh), monotonic()
    for weight in network.decode[0].parameters():  # the volumes' part of the code starts from nothing
        torch.nn.init.zeros_(weight)
    joints, vertices = hands_in_cubes(np.random.default_rng(0), pipeline)
    optimizer = Optimizer(network, stage.rate, "adamw")
    for step in range(args.steps):
        rows = torch.randint(HANDS, (BATCH_SIZE,))
        error = distance(network.vertices(torch.zeros(()), misread(joints[rows])), vertices[rows]).mean()
        optimizer.step(20 * error, step, step / args.steps)
    print(f"The last batch's vertices are {error.item() * pipeline.pose.aligned_size_m * 500:.1f} mm off.")
    run = {"device": "cpu", "minutes": round((monotonic() - started) / 60, 1), "samples": args.steps * BATCH_SIZE}
    replace(fresh, weights=network.state_dict(), history=[run]).save(args.run / "surface.pt")


if __name__ == "__main__":
    main()
