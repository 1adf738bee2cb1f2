"""Atomic, durable creation of files and directories."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a staging path with the same name as `path`, and rename it to `path` when the block succeeds.

    The block creates a file or a directory there. Readers see the old content or the new, even after a power failure.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as staging_directory:
        staging_path = Path(staging_directory) / path.name
        yield staging_path
        sync_paths(*staging_path.rglob("*"), staging_path)
        staging_path.replace(path)
    sync_paths(path.parent)


def sync_paths(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
