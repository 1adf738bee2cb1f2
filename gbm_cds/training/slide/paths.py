"""Load the slides at a path: a slide file, an image, a feature record, a DICOM file or a directory of DICOM files."""

from contextlib import suppress
from pathlib import Path

from gbm_cds.dicom.headers import NotDicomError, read_instance
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.slide import Slide
from gbm_cds.slide.io.files import IMAGE_SUFFIXES, create_file_task, is_slide_file, is_slide_record, read_slide_record
from gbm_cds.slide.selection import SlideRules, plan_slides


def load_slides(path: Path, rules: SlideRules, microns_per_pixel: float | None = None) -> tuple[Slide, ...]:
    if is_slide_record(path):
        return (read_slide_record(path),)
    if is_slide_file(path) or path.suffix.lower() in IMAGE_SUFFIXES:
        return create_file_task(path, microns_per_pixel).slides
    instances = []
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        with suppress(NotDicomError):
            instances.append(read_instance(file))
    plan = plan_slides(instances, rules)
    if plan.waiting or not plan.task:
        raise InvalidInputError(f"In {path}: {plan.waiting or ' '.join(plan.declined) or 'there is no slide.'}")
    return plan.task.slides
