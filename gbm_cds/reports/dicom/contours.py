"""Trace a mask's borders as simple polygons, with each hole joined to its outer border by a keyhole."""

from collections.abc import Iterator
from typing import Any

import contourpy
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

type Ring = NDArray[np.float64]


def trace_polygons(mask: NDArray[np.bool_]) -> Iterator[Ring]:
    """Yield (column, row) polygons that enclose exactly the centres of the pixels of `mask`.

    Keyholes (PS3.3 C.8.8.6.3) read the same whether a planning system unites a slice's contours or XORs them.
    """
    generator = contourpy.contour_generator(z=np.pad(mask, 1).astype(float), fill_type="OuterOffset")
    polygons: Any = generator.filled(0.5, 2)
    for points, offsets in zip(*polygons, strict=True):
        outer, *holes = (_remove_collinear_points(ring[:-1] - 1) for ring in np.split(points, offsets[1:-1]))
        while holes:  # the nearest first, so that no channel crosses another hole
            tree = KDTree(outer)
            hole = holes.pop(int(np.argmin([np.min(tree.query(hole)[0]) for hole in holes])))
            distances, nearest = map(np.asarray, tree.query(hole))
            start = int(distances.argmin())
            outer = np.vstack([outer[: nearest[start] + 1], hole[start:], hole[: start + 1], outer[nearest[start] :]])
        yield outer


def _remove_collinear_points(ring: Ring) -> Ring:
    incoming, outgoing = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return np.compress(incoming[:, 0] * outgoing[:, 1] != incoming[:, 1] * outgoing[:, 0], ring, axis=0)
