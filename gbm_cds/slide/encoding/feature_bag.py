"""The patch features of one slide, and their HDF5 serialization."""

import json
from dataclasses import dataclass
from pathlib import Path

import h5py

from gbm_cds.slide.arrays import Floats, Integers
from gbm_cds.slide.recipe import Patching

ARRAY_NAMES = ("coords", "features", "colours", "sharpness", "nuclei_per_mm2")


@dataclass(frozen=True)
class FeatureBag:
    side: int  # of a patch, in the finest level's pixels
    removed: dict[str, int]  # patches, by curation filter
    coords: Integers  # (column, row) of each patch's corner
    features: Floats
    colours: Floats
    sharpness: Floats  # this and the next are measured only at the screening scale, and are otherwise NaN
    nuclei_per_mm2: Floats

    @property
    def examined_patch_count(self) -> int:
        return len(self.coords) + sum(self.removed.values())


def write_bag(bag: FeatureBag, patching: Patching, path: Path) -> None:
    with h5py.File(path, "w") as file:
        for name in ARRAY_NAMES:
            file[name] = getattr(bag, name)
        file.attrs.update(side=bag.side, removed=json.dumps(bag.removed), patching=patching.model_dump_json())


def read_bag(path: Path) -> FeatureBag:
    with h5py.File(path) as file:
        return FeatureBag(
            int(file.attrs["side"]), json.loads(file.attrs["removed"]), *(file[name][()] for name in ARRAY_NAMES)
        )
