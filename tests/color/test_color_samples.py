import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from torch.utils.data import default_collate

from handvox.hand.layout import own_layout
from handvox.modalities.color_finder import CELL_PX
from handvox_models.synthesis.cut_outs import hand_mask
from handvox_models.synthesis.pairs import with_mirror_image
from handvox_models.training.finder_samples import finder_loss, finder_samples
from handvox_models.training.models import COLOR
from handvox_models.training.samples import Feed


@given(st.integers(0, 10**6))
def test_a_mirror_image_is_where_its_label_says_and_leaves_the_hand_as_it_was(seed):
    joints = (own_layout().joints_m - own_layout().joints_m.mean(0)) * 300 + 100
    y, x = np.indices((200, 200)) + 0.5
    dot = np.repeat((np.hypot(x - 100, y - 100) < 3)[..., None] * np.uint8(255), 3, 2)
    both, centre = with_mirror_image(np.random.default_rng(seed), Image.fromarray(dot), joints)
    added = np.asarray(both)[..., 0].astype(int) - dot[..., 0]
    assert added.min() == 0
    assert [np.average(axis, weights=added) for axis in (x, y)] == pytest.approx(centre, abs=0.3)


@given(st.integers(0, 10**6))
def test_a_cut_out_holds_every_joint_and_nothing_far_from_the_hand(seed):
    rng = np.random.default_rng(seed)
    joints = Rotation.random(rng=rng).apply(own_layout().joints_m - own_layout().joints_m.mean(0)) * 400 + 100
    mask = np.asarray(hand_mask(rng, (200, 200), joints))
    columns, rows = joints[:, :2].astype(int).T
    assert mask[rows, columns].min() > 200
    apart_m = np.linalg.norm(np.argwhere(mask)[:, None, ::-1] - joints[:, :2], axis=2) / 400
    assert ((apart_m.min(1) < 0.06) | (apart_m[:, 0] < 0.135)).all()  # the forearm leaves from the wrist


def test_a_sure_false_vote_costs_in_full_except_on_a_picture_that_may_lack_labels():
    sample = next(finder_samples(np.random.default_rng(0), Feed(COLOR.pipeline)))
    sample["hands"][:] = -1e4, -1e4, 1, 0
    sample["is_complete"][:] = np.arange(256) < 128
    batch = default_collate([sample]) | {"progress": torch.tensor(1.0)}

    def cost(column):
        votes = torch.full((1, 4, 192 // CELL_PX, 256 // CELL_PX), -30.0)
        votes[0, 0, 5, column // CELL_PX] = 3
        return finder_loss(lambda _: votes, batch)["loss"].item()

    assert cost(60) == pytest.approx(5 * cost(200))
    assert cost(200) > 0
