"""The store's directory layout. Every name is a hash, so no UID or patient name can influence a path."""

import fcntl
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gbm_cds.domain.codes import derive_chain_id
from gbm_cds.filesystem.atomic import sync_paths


@dataclass(frozen=True)
class StoreLayout:
    root: Path

    @property
    def incoming(self) -> Path:
        return self.root / "incoming"

    @property
    def pause_flag(self) -> Path:
        return self.root / "paused"

    @property
    def _erasure_directory(self) -> Path:
        return self.root / "erased"

    def get_study_directory(self, study_uid: str) -> Path:
        return self.root / "studies" / derive_chain_id(study_uid)

    def get_image_directory(self, study_uid: str) -> Path:
        return self.get_study_directory(study_uid) / "images"

    def get_image_path(self, study_uid: str, digest: str) -> Path:
        return self.get_image_directory(study_uid) / f"{digest}.dcm"

    def get_result_directory(self, study_uid: str) -> Path:
        """Measurements and the objects made from them."""
        return self.get_study_directory(study_uid) / "results"

    def delete_abandoned_files(self) -> None:
        """Delete what a crash left in `incoming`. A transfer in progress holds a lock on its file."""
        for path in self.incoming.iterdir():
            if path.is_dir():
                remove_tree(path)
                continue
            with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()

    def erase_study(self, study_uid: str, block_writers: bool) -> None:
        """Delete the study's files, and leave an empty marker, so that the catch-up query does not retrieve it again.

        With `block_writers`, a dangling symbolic link replaces the directory, so that a running job cannot recreate it.
        """
        directory = self.get_study_directory(study_uid)
        create_directory(self._erasure_directory)
        (self._erasure_directory / directory.name).touch()
        create_directory(directory.parent)
        while not directory.is_symlink():
            with suppress(FileNotFoundError):
                directory.rename(self.incoming / secrets.token_hex(16))
            if not block_writers:
                break
            with suppress(FileExistsError):  # a job has recreated the directory since the rename
                directory.symlink_to("erased")
        self.delete_abandoned_files()

    def is_erased(self, study_uid: str) -> bool:
        return (self._erasure_directory / derive_chain_id(study_uid)).exists()

    def clear_erasure(self, study_uid: str) -> None:
        self._delete_erasure_marker(derive_chain_id(study_uid))

    def delete_erasure_markers(self, created_before: float) -> None:
        for marker in self._erasure_directory.glob("*"):
            if marker.stat().st_mtime < created_before:
                self._delete_erasure_marker(marker.name)

    def _delete_erasure_marker(self, name: str) -> None:
        if (link := self.root / "studies" / name).is_symlink() and not link.exists():
            link.unlink()
        (self._erasure_directory / name).unlink(missing_ok=True)

    def get_free_gb(self) -> float:
        return shutil.disk_usage(self.root).free / 1e9


def create_directory(directory: Path) -> None:
    """Create `directory` and its parents, and call fsync on each parent so that the entries are durable."""
    if not directory.is_dir():
        create_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        sync_paths(directory.parent)


def sync_tree(directory: Path) -> None:
    sync_paths(*directory.rglob("*"), directory, directory.parent)


def remove_tree(directory: Path) -> None:
    """Delete `directory`, even if another process is deleting it too."""
    while directory.exists():
        with suppress(FileNotFoundError):
            shutil.rmtree(directory)
