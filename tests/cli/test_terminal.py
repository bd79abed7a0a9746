"""What a person at a terminal sees."""

import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import numba
import pytest

from handvox.cli.console import compiling_explained
from handvox.cli.main import main
from handvox.demo import FOLDER, FRAME
from support import HANDVOX


def test_estimate_shows_a_summary_and_its_progress(tmp_path, hand):
    shutil.copy(FOLDER / "camera.json", tmp_path)
    for name in ("1.png", "2[bold]\x1b[2J.png"):
        shutil.copy(FRAME, tmp_path / name)
    ours, theirs = pty.openpty()
    shown, env = b"", os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*HANDVOX, "estimate", tmp_path], stdin=theirs, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(4096):
                shown += data
    text = re.sub(r"\x1b\[[\d;?]*[mKAhl]", "", shown.decode())
    assert (
        "1.png: right hand, score {:.2f}, wrist at ({:.3f}, {:.3f}, {:.3f}) m".format(hand.score, *hand.joints[0])
        in text
    )
    assert all(words in text for words in ("2[bold]\\x1b[2J.png: right", "2/2 frames", "2 of 2 frames had hands"))
    assert "{" not in text and "\x1b" not in text


@pytest.mark.parametrize(("terminal", "notices"), [(True, 1), (False, 0)])
def test_compiling_is_explained_once_and_only_when_it_happens(monkeypatch, capsys, terminal, notices):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    kernel = numba.njit(lambda x: x)
    for expected in (notices, 0):
        with compiling_explained():
            kernel(1), kernel(1.0)
        assert capsys.readouterr().err.count("Compiling") == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--version"], f"handvox {version('handvox')}"),
        (["--help"], "--version"),
        (["estimate", "--help"], "--track"),
        (["export", "--help"], "--overwrite"),
    ],
)
def test_the_version_and_help_whose_switches_take_no_value(monkeypatch, capsys, arguments, words):
    monkeypatch.setattr(sys, "argv", ["handvox", *arguments])
    with pytest.raises(SystemExit, match="0"):
        main()
    printed = capsys.readouterr().out
    assert words in printed and "bool" not in printed
