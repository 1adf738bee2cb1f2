"""The input and output records of the MRI measurement."""

from collections.abc import Collection
from operator import not_
from typing import Literal

from pydantic import Field

from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.domain.growth import compute_volume_interval_ml
from gbm_cds.domain.images import Instance
from gbm_cds.domain.lesion import Lesion
from gbm_cds.domain.record import Record
from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.domain.stack import Stack, format_series_title
from gbm_cds.domain.statistics import Z_95

# Files of a measurement's directory. All are 8-bit, and their headers are in the patient space of the reference
# sequence: the FLAIR or, without a usable one, the T1 with contrast.
LABELS_FILE = "labels.nrrd"  # on the voxels of the reference
T1C_LABELS_FILE = "t1c-labels.nrrd"  # on the voxels of the T1 with contrast
LABEL_FILES: dict[SequenceName, str] = {"flair": LABELS_FILE, "t1c": T1C_LABELS_FILE}
BRAIN_MASK_FILE = "brain.nrrd"
BACKDROP_FILES: dict[SequenceName, str] = {name: f"{name}.nrrd" for name in SEQUENCES}  # each on its own voxels
BACKGROUND_FILE = BACKDROP_FILES["flair"]
# Labels 1 to 3 are nested: the core includes ENHANCING, and the whole tumour includes the core. CAVITY is not tumour.
ABNORMAL, CORE, ENHANCING, CAVITY = 1, 2, 3, 4

ABNORMALITY = "FLAIR abnormality"

type RegionName = Literal["whole", "non_enhancing", "oedema", "core", "necrosis", "enhancing", "cavity"]
# The regions that are reported beside the whole tumour.
PART_REGIONS: tuple[RegionName, ...] = ("enhancing", "core", "oedema", "cavity")


# Outermost first.
REGION_LABELS: dict[RegionName, tuple[int, ...]] = {
    "whole": (ABNORMAL, CORE, ENHANCING),
    "non_enhancing": (ABNORMAL, CORE),
    "oedema": (ABNORMAL,),
    "core": (CORE, ENHANCING),
    "necrosis": (CORE,),
    "enhancing": (ENHANCING,),
    "cavity": (CAVITY,),
}


def select_region_sequence(region: RegionName, sequences: Collection[SequenceName]) -> SequenceName:
    """Return the one of `sequences` on which `region` is measured and shown."""
    is_read_on_flair = ABNORMAL in REGION_LABELS[region]
    return "flair" if "t1c" not in sequences or (is_read_on_flair and "flair" in sequences) else "t1c"


# The error of a smaller volume is absolute rather than relative.
SMALL_VOLUME_ML = 2.0


class VolumeError(Record):
    """Root mean square errors of one region's volume, on held-out patients."""

    log_error: float  # of ln(measured / reference)
    absolute_ml: float = 0  # of small volumes, whose error is not proportional

    def get_interval_ml(self, volume_ml: float) -> tuple[float, float] | None:
        """Return the wider of the relative and the absolute 95% interval; None if no such small volume was scored."""
        if volume_ml < SMALL_VOLUME_ML and not self.absolute_ml:
            return None
        low_ml, high_ml = compute_volume_interval_ml(volume_ml, self.log_error) or (0, 0)
        margin_ml = Z_95 * self.absolute_ml
        return max(min(low_ml, volume_ml - margin_ml), 0), max(high_ml, volume_ml + margin_ml)


class ManualSegmentation(Record):
    """A SEG or an RT Structure Set, each of whose `segments` replaces one region of the network's segmentation."""

    instance: Instance
    segments: tuple[int, ...]
    source: Stack
    # One for each segment. Empty in older records, whose segments all outline the whole tumour.
    regions: tuple[RegionName, ...] = Field(default=(), exclude_if=not_)
    # Older corrections, oldest first, with regions that this one doesn't replace.
    earlier: tuple[ManualSegmentation, ...] = Field(default=(), exclude_if=not_)

    @property
    def title(self) -> str:
        return format_series_title(self.instance.series_number, self.instance.series_description)

    @property
    def segment_regions(self) -> tuple[RegionName, ...]:
        return self.regions or tuple("whole" for _ in self.segments)

    @property
    def automatic_regions(self) -> set[RegionName]:
        """The regions of an exported copy of our own SEG, which are corrections only if they differ from it."""
        automatic = {segment.number for segment in self.instance.segments if segment.automatic}
        pairs = list(zip(self.segments, self.segment_regions, strict=True))
        return set(self.segment_regions) - {region for number, region in pairs if number not in automatic}


class MriTask(Record):
    kind: Literal["mri"] = "mri"
    scans: dict[SequenceName, Stack | str]  # a string is the path of a NIfTI file
    correction: ManualSegmentation | None = None
    contrast_guessed: bool = False
    notes: tuple[str, ...] = ()

    @property
    def corrections(self) -> tuple[ManualSegmentation, ...]:
        """Oldest first."""
        return (*self.correction.earlier, self.correction) if self.correction else ()


class MriMeasurement(Record):
    kind: Literal["mri"] = "mri"
    fingerprint: str  # equal for equal outlines on the same series
    model: ModelIdentity | None = None  # None in older records of a manual segmentation
    corrected_regions: tuple[RegionName, ...] = Field(default=(), exclude_if=not_)
    abstained: str | None = None  # why no scan could be segmented at all
    used: dict[SequenceName, str] = {}  # the series or file behind each sequence
    volume_ml: float = 0  # also 0 if "whole" is in `region_abstentions`
    lesions: tuple[Lesion, ...] = ()  # largest first
    part_volumes_ml: dict[str, float] = {}  # enhancing, core, oedema
    part_performance: dict[str, str] = {}
    log_volume_error: float = 0  # root mean square of ln(measured / reference) on held-out patients
    volume_errors: dict[RegionName, VolumeError] = Field(default={}, exclude_if=not_)
    region_abstentions: dict[RegionName, str] = Field(default={}, exclude_if=not_)  # why a region has no volume
    labelled_regions: tuple[RegionName, ...] = Field(default=(), exclude_if=not_)  # drawn, whether measured or not
    uncertain_ml: float = Field(default=0, exclude_if=not_)  # tissue that was too doubtful to segment
    radiomics: dict[str, float] = {}
    notes: tuple[str, ...] = ()

    @property
    def shown_regions(self) -> dict[SequenceName, tuple[RegionName, ...]]:
        """The regions that are drawn on each sequence, the FLAIR first. An older record drew only the whole."""
        shown: dict[SequenceName, tuple[RegionName, ...]] = {}
        for region in self.labelled_regions or (("whole",) if self.volume_ml else ()):
            sequence = select_region_sequence(region, self.used)
            if region != "oedema" and (region != "whole" or sequence == "flair" or self.is_corrected()):
                shown[sequence] = (*shown.get(sequence, ()), region)
        return shown

    def is_corrected(self, region: str = "whole") -> bool:
        """Return whether a person, not the network, outlined `region`."""
        return self.model is None or region in self.corrected_regions


def compute_mean_diameter_mm(volume_ml: float) -> float:
    """The mean tumour diameter of Pallud et al.: the cube root of twice the volume."""
    return float((2 * volume_ml * 1000) ** (1 / 3))
