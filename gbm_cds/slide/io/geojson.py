"""Read the tumour polygons of a GeoJSON file, as QuPath exports it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter

from gbm_cds.slide.arrays import Floats

# QuPath's class names. A shape with no class is taken as tumour.
TUMOUR_CLASS = re.compile(r"tumou?r$", re.IGNORECASE)

type Ring = Annotated[list[Annotated[list[FiniteFloat], Field(min_length=2)]], Field(min_length=1)]


class GeoJsonClassification(BaseModel):
    name: str


class GeoJsonProperties(BaseModel):
    classification: GeoJsonClassification | str | None = None


class GeoJsonObject(BaseModel):
    """A feature collection, a feature or a geometry."""

    type: str = ""
    features: list[GeoJsonObject] | None = None
    geometry: GeoJsonObject | None = None
    properties: GeoJsonProperties | None = None
    coordinates: Any = None


def read_tumour_polygons(path: Path) -> Iterator[list[Floats]]:
    """Yield each polygon as its outer ring and then its holes. Raises ValueError if the file is malformed."""
    content: Any = TypeAdapter(list[GeoJsonObject] | GeoJsonObject).validate_json(path.read_bytes())
    for feature in content if isinstance(content, list) else content.features or [content]:
        classification = (feature.properties and feature.properties.classification) or "tumour"
        geometry = feature.geometry or feature
        if TUMOUR_CLASS.match(classification if isinstance(classification, str) else classification.name):
            polygons = {"Polygon": [geometry.coordinates], "MultiPolygon": geometry.coordinates}.get(geometry.type, [])
            for polygon in TypeAdapter(list[list[Ring]]).validate_python(polygons):
                yield [np.array([point[:2] for point in ring]) for ring in polygon]
