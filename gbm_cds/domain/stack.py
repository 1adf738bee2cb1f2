"""The images of one MR series, in order, as an evenly spaced volume."""

from gbm_cds.domain.images import Plane, Vector
from gbm_cds.domain.record import Record


class Slice(Record):
    uid: str
    sop_class: str
    path: str
    digest: str
    plane: Plane


class Stack(Record):
    series_uid: str
    series_number: int
    description: str
    rows: int
    columns: int
    slices: tuple[Slice, ...]  # ascending along `normal`
    normal: Vector
    step_mm: float

    @property
    def title(self) -> str:
        return format_series_title(self.series_number, self.description)

    @property
    def spacing_mm(self) -> Vector:
        """Between columns, rows and slices."""
        plane = self.slices[0].plane
        return plane.column_spacing_mm, plane.row_spacing_mm, self.step_mm

    @property
    def min_extent_mm(self) -> float:
        counts = (self.columns, self.rows, len(self.slices))
        return min(count * spacing for count, spacing in zip(counts, self.spacing_mm, strict=True))

    def find_nearest_pixel(self, point: Vector) -> tuple[Slice, tuple[float, float]]:
        """The image, and the column and row from its top left corner."""

        def project_point(direction: Vector, plane: Plane) -> float:
            return sum(
                (coordinate - start) * component
                for coordinate, start, component in zip(point, plane.position, direction, strict=True)
            )

        image = min(self.slices, key=lambda candidate: abs(project_point(self.normal, candidate.plane)))
        plane = image.plane
        column, row = (
            project_point(plane.along_row, plane) / plane.column_spacing_mm,
            project_point(plane.along_column, plane) / plane.row_spacing_mm,
        )
        return image, (column + 0.5, row + 0.5)


def format_series_title(number: int, description: str) -> str:
    return f"series {number} ({description})" if description else f"series {number}"
