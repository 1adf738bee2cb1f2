"""Which of a measured study's images and labels are on disk. It reads no pixels, so a page can ask quickly."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gbm_cds.domain.analysis import MeasuredMri
from gbm_cds.domain.mri import BACKDROP_FILES, LABELS_FILE, T1C_LABELS_FILE, RegionName, select_region_sequence
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.domain.stack import Stack

DISPLAY_ORDER: tuple[SequenceName, ...] = ("t1c", "flair", "t1", "t2")
EDITABLE_REGIONS: tuple[RegionName, ...] = ("whole", "core", "enhancing", "cavity")


@dataclass(frozen=True)
class MriFiles:
    mri: MeasuredMri
    result_directory: Path
    image_directory: Path

    @cached_property
    def stacks(self) -> dict[SequenceName, Stack]:
        return {
            name: self._relocate_stack(scan) for name, scan in self.mri.task.scans.items() if isinstance(scan, Stack)
        }

    @cached_property
    def sequences(self) -> list[SequenceName]:
        """The sequences that can be displayed."""
        present = [name for name in DISPLAY_ORDER if name in self.stacks]
        return [name for name in present if self.has_original(name) or self.find_copy(name)]

    @property
    def reference_sequence(self) -> SequenceName:
        """The sequence in whose patient space the labels and lesions are."""
        return "flair" if "flair" in (self.mri.measurement.used or self.stacks) else "t1c"

    def has_original(self, sequence: SequenceName) -> bool:
        return Path(self.stacks[sequence].slices[0].path).is_file()

    def find_copy(self, sequence: SequenceName) -> Path | None:
        """Return the measurement's registered 8-bit copy of `sequence`."""
        return self._find_file(BACKDROP_FILES[sequence])

    def find_labels(self, sequence: SequenceName) -> Path | None:
        """Return the labels to draw on `sequence`. One that could not be registered gets none."""
        if sequence != self.reference_sequence and sequence not in self.mri.measurement.used:
            return None
        return (self._find_file(T1C_LABELS_FILE) if sequence in ("t1", "t1c") else None) or self._find_file(LABELS_FILE)

    def list_editable_regions(self, sequence: SequenceName) -> tuple[RegionName, ...]:
        """Return the regions that a brush may change on `sequence`: those that are measured on its own voxels."""
        files: dict[SequenceName, str] = {"t1c": T1C_LABELS_FILE, self.reference_sequence: LABELS_FILE}
        labelled = [name for name, file in files.items() if self._find_file(file)]
        regions = EDITABLE_REGIONS if sequence in labelled else ()
        return tuple(region for region in regions if select_region_sequence(region, labelled) == sequence)

    def _relocate_stack(self, stack: Stack) -> Stack:
        """A stored task names its images by the paths that they had before the site was moved or restored."""
        if Path(stack.slices[0].path).parent == self.image_directory:
            return stack
        slices = (
            item.model_copy(update={"path": str(self.image_directory / Path(item.path).name)}) for item in stack.slices
        )
        return stack.model_copy(update={"slices": tuple(slices)})

    def _find_file(self, name: str) -> Path | None:
        path = self.result_directory / self.mri.key / name
        return path if path.is_file() else None
