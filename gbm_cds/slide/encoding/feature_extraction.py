"""Extract features for several patchings in one pass over a slide, overlapping reading with inference."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch

from gbm_cds.domain.progress import ProgressTracker
from gbm_cds.slide.arrays import Floats, Integers, Pixels
from gbm_cds.slide.encoding.feature_accumulator import FeatureAccumulator
from gbm_cds.slide.encoding.feature_bag import FeatureBag
from gbm_cds.slide.preprocessing import patch_statistics
from gbm_cds.slide.preprocessing.curation import FILTER_NAMES, get_rejection_reasons
from gbm_cds.slide.preprocessing.patch_extraction import PatchExtractor
from gbm_cds.slide.recipe import SCREENING, Patching

PatchBlock = Mapping[Patching, Sequence[Integers]]
# Patches are read block by block, so that the tiles of one are still decoded when the next patching needs them.
BLOCK_PATCHES = 8
MAX_READER_THREADS = 8


@dataclass
class _CuratedPatches:
    removed: Counter[str] = field(default_factory=Counter)
    corners: list[Integers] = field(default_factory=list)
    statistics: list[Floats] = field(default_factory=list)


def extract_bags(extractors: Mapping[Patching, PatchExtractor], track: ProgressTracker) -> dict[Patching, FeatureBag]:
    block_side = BLOCK_PATCHES * min(extractor.side for extractor in extractors.values())
    blocks: dict[tuple[int, int], dict[Patching, list[Integers]]] = defaultdict(lambda: defaultdict(list))
    for patching, extractor in extractors.items():
        for corner in extractor.corners:
            blocks[corner[1] // block_side, corner[0] // block_side][patching].append(corner)

    def prepare_block(block: PatchBlock) -> list[tuple[Patching, _CuratedPatches, list[Pixels]]]:
        return [(patching, *_curate_patches(extractors[patching], corners)) for patching, corners in block.items()]

    totals = {patching: _CuratedPatches() for patching in extractors}
    features = {
        patching: FeatureAccumulator(patching, len(extractor.corners)) for patching, extractor in extractors.items()
    }
    ordered = [blocks[block_index] for block_index in sorted(blocks)]
    for _, prepared in zip(track(ordered, "Encoding patches"), _map_with_prefetch(prepare_block, ordered), strict=True):
        for patching, curated, patches in prepared:
            total = totals[patching]
            if patches:
                features[patching].add_patches(patches)
            total.removed += curated.removed
            total.corners += curated.corners
            total.statistics += curated.statistics
    return {
        key: _create_bag(extractors[key].side, total, features[key].finalize_features())
        for key, total in totals.items()
    }


def _curate_patches(extractor: PatchExtractor, corners: Sequence[Integers]) -> tuple[_CuratedPatches, list[Pixels]]:
    curated, patches, microns = _CuratedPatches(), [], extractor.patching.microns_per_pixel
    scanned = [extractor.read_patch(corner) for corner in corners]
    reasons = get_rejection_reasons(scanned, extractor.patching.ink_filter)
    for corner, patch, reason in zip(corners, scanned, reasons, strict=True):
        if reason:
            curated.removed[reason] += 1
            continue
        screened = extractor.patching == SCREENING
        quality = (
            (patch_statistics.measure_sharpness(patch), patch_statistics.measure_nuclei_per_mm2(patch, microns))
            if screened
            else (np.nan, np.nan)
        )
        curated.corners.append(corner)
        curated.statistics.append(np.append(quality, patch_statistics.measure_colour(patch)))
        patches.append(extractor.preprocess_patch(patch, corner))
    return curated, patches


def _create_bag(side: int, curated: _CuratedPatches, features: Floats) -> FeatureBag:
    statistics = np.array(curated.statistics, np.float32).reshape(-1, 8)
    return FeatureBag(
        side=side,
        removed={name: curated.removed[name] for name in FILTER_NAMES},
        coords=np.array(curated.corners, np.int64).reshape(-1, 2),
        features=features,
        colours=statistics[:, 2:],
        sharpness=statistics[:, 0],
        nuclei_per_mm2=statistics[:, 1],
    )


def _map_with_prefetch[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `Executor.map`, but at most thread_count items ahead of the consumer."""
    thread_count = min(MAX_READER_THREADS, torch.get_num_threads())
    with ThreadPoolExecutor(thread_count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
