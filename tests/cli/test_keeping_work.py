"""Commands write whole or not at all, and replace only their own output."""

import shutil

import pytest

from handvox import Result, topology
from handvox.cli.saving import results_to
from handvox.demo import FRAME
from handvox.errors import BadOptionError
from handvox.options import Options
from handvox.system.files import staged
from handvox_export.bundles import write_bundle
from handvox_models.evaluation.measure import mean_mm
from support import handvox, lines


@pytest.mark.parametrize(("name", "text"), [("labels.jsonl", '{"source": "a.png"}'), ("notes.jsonl", '{"note": 1}')])
def test_labels_and_other_files_are_replaced_only_when_told(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadOptionError, match="--overwrite"), results_to(tmp_path / name, False, Options(), topology()):
        pass
    assert (tmp_path / name).read_text() == text
    with results_to(tmp_path / name, True, Options(), topology()) as write:
        write(Result(model="new", space="camera", hands=[]))
    assert [(path.name, lines(path.read_text())[0]["model"]) for path in tmp_path.iterdir()] == [(name, "new")]


def test_a_full_disk_leaves_a_folder_as_it_was(tmp_path):
    (tmp_path / "a").write_text("old")
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(OSError, match="space"), staged(folder) as stage:
            (stage / "a").write_text("new")
            raise OSError("no space left")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_export_leaves_a_strangers_manifest_alone(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(BadOptionError, match="not a bundle"):
        write_bundle({}, tmp_path, 0)


def test_named_files_get_their_times_and_a_field_of_view_stands_for_intrinsics(tmp_path, hand):
    files = [shutil.copy(FRAME, tmp_path / name) for name in ("a.png", "b.png")]
    (tmp_path / "timestamps.txt").write_text("7\n7.5\n")
    for flags, times in (([], [7, 7.5]), (["--fps", 10], [0, 0.1])):
        results = lines(handvox("estimate", *files, "--track", "--fov", 67.8, *flags).stdout)
        assert [(result["timestamp"], result["axes"]) for result in results] == [(time, "opencv") for time in times]
        assert mean_mm(results[0]["hands"][0]["joints"], hand.joints) < 10
