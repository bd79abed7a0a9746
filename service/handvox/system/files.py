"""Writing that a failure cannot leave half done."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def is_taken(folder: Path, replaceable: bool) -> bool:
    """Whether it is a file, or holds files that are not `replaceable`."""
    return folder.is_file() or (folder.exists() and not replaceable and any(folder.iterdir()))


@contextmanager
def staged(folder: Path, last: str | None = None) -> Iterator[Path]:
    """An empty folder to write into. Only if all goes well do its files replace those of their names in `folder`.

    It lies inside `folder`, so moving them needs no more room. The file named `last` is moved after the others.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield stage
        for file in sorted(filter(Path.is_file, stage.rglob("*")), key=lambda file: file.name == last):
            target = folder / file.relative_to(stage)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    finally:
        shutil.rmtree(stage)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
