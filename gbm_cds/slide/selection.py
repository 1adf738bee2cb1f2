"""Which of a study's slides are analysed, which are still arriving, and which are declined."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.domain.images import ANNOTATION_CLASS, LABEL_MAP_CLASS, SEGMENTATION_CLASS, Instance, SlideHeader
from gbm_cds.domain.patterns import Pattern
from gbm_cds.domain.record import Record
from gbm_cds.domain.slide import Slide, SlideLevel, SlideTask, TumourAnnotation
from gbm_cds.slide.io.pixel_spacing import check_scale, is_resolution_sufficient
from gbm_cds.slide.recipe import SCREENING, SlideRecipe

# A level that covers more or less glass than the finest, by this fraction, has a wrong pixel spacing.
EXTENT_TOLERANCE = 0.1


class SlideRules(Record):
    frozen: Pattern
    routine_stain: Pattern
    other_stain: Pattern
    tumour_label: Pattern
    recipe: tuple[SlideRecipe, ...] = ()

    def get_recipe(self, finding: str, name: str) -> SlideRecipe:
        available = [recipe for recipe in self.recipe if not recipe.findings or finding in recipe.findings]
        if matching := [recipe for recipe in available if recipe.name == name]:
            return matching[0]
        names = ", ".join(dict.fromkeys(recipe.name for recipe in available))
        raise InvalidInputError(f"rules/slides.toml has no recipe {name!r} for {finding}; choose one of {names}.")


class SlidePlan(Record):
    """`task` holds the slides that are complete, even while another is `waiting`."""

    task: SlideTask | None = None
    waiting: str | None = None
    declined: tuple[str, ...] = ()


class _IncompleteSlideError(Exception):
    pass


def plan_slides(instances: Sequence[Instance], rules: SlideRules) -> SlidePlan:
    slides: dict[str, Slide] = {}
    waiting, declined, notes = [], [], []
    scans = _group_instances((item for item in instances if item.slide), lambda item: item.series_uid).values()
    for scan in sorted(
        scans, key=lambda scan: (_get_slide_header(scan[0]).acquired_at, scan[0].made_at, scan[0].series_uid)
    ):
        name = _get_slide_header(scan[0]).container or f"in series {scan[0].series_number}"
        try:
            _check_preparation(scan, rules)
            slide = _create_slide(name, scan).model_copy(
                update={"outline": _find_tumour_annotation(scan[0].series_uid, instances, rules)}
            )
        except Abstention as reason:
            declined.append(f"Slide {name} was not analysed. {reason}")
        except _IncompleteSlideError as error:
            waiting.append(f"Slide {name} is incomplete: {error}.")
        else:
            container_id = _get_slide_header(scan[0]).container or scan[0].series_uid
            if container_id in slides:
                notes.append(f"Slide {name} was scanned more than once; only its latest scan counts.")
            if not slide.outline and any(
                item.segments and slide.series_uid in item.referenced_series for item in instances
            ):
                notes.append(f"The outline on slide {name} was not used: it is automatic, or isn't labelled as tumour.")
            slides[container_id] = slide
    ordered = tuple(slides[container_id] for container_id in sorted(slides))
    task = SlideTask(slides=ordered, notes=tuple(dict.fromkeys(notes))) if slides else None
    return SlidePlan(task=task, waiting=" ".join(waiting) or None, declined=tuple(declined))


def _check_preparation(scan: list[Instance], rules: SlideRules) -> None:
    description = " | ".join(
        text for item in scan for text in (item.series_description, *_get_slide_header(item).preparation)
    )
    stains = dict.fromkeys(stain for item in scan for stain in _get_slide_header(item).stains)
    if match := rules.frozen.search(description):
        raise Abstention(f"It is not a paraffin section ({match[0]!r} in its description).")
    if special_stains := [stain for stain in stains if not rules.routine_stain.search(stain)]:
        raise Abstention(f"It is stained with {special_stains[0]}, not H&E.")
    if not stains and (match := rules.other_stain.search(description)):
        raise Abstention(f"Its stain is not H&E ({match[0]!r} in its description).")


def _create_slide(name: str, scan: list[Instance]) -> Slide:
    # Label and overview images show the patient's name.
    images = [item for item in scan if item.image_type[2:3] == ("VOLUME",)]
    if not images:
        raise _IncompleteSlideError("no image of its tissue has arrived")
    if not all(_get_slide_header(item).in_colour for item in images):
        raise Abstention("It is not an 8-bit colour image.")
    by_width = _group_instances(images, lambda item: _get_slide_header(item).width)
    levels = [_get_complete_level(by_width[width]) for width in sorted(by_width, reverse=True)]
    finest = _get_slide_header(levels[0][0])
    microns = check_scale(finest.microns_per_pixel, finest.width, finest.height)
    if not is_resolution_sufficient(microns, SCREENING.microns_per_pixel):
        raise _IncompleteSlideError(f"its finest level so far has {microns:.3g} µm a pixel, and 2 or less is needed")
    usable = []
    for level in levels:
        header = _get_slide_header(level[0])
        downsample = (header.microns_per_pixel or (0, 0))[1] / microns
        if abs(downsample * header.width / finest.width - 1) <= EXTENT_TOLERANCE:
            usable.append(SlideLevel(downsample=downsample, paths=tuple(item.path for item in level)))
    return Slide(
        format="dicom",
        name=name,
        specimen=finest.specimen,
        specimen_uid=finest.specimen_uid,
        frame_of_reference=finest.frame_of_reference,
        series_uid=scan[0].series_uid,
        instance_uids=tuple(item.uid for item in levels[0]),
        levels=tuple(usable),
        digests=tuple(item.digest for level in levels for item in level),
        width=finest.width,
        height=finest.height,
        microns_per_pixel=microns,
        origin_mm=finest.origin_mm,
        orientation=finest.orientation if len(finest.orientation) == 6 else (),
    )


def _get_complete_level(images: list[Instance]) -> list[Instance]:
    """The files of one level. Several images of one size are focal planes, of which the middle one is taken."""
    ordered = sorted(images, key=lambda item: (item.number, item.uid))
    planes = list(_group_instances(ordered, lambda item: _get_slide_header(item).concatenation or item.uid).values())
    by_part = {_get_slide_header(item).part: item for item in planes[len(planes) // 2]}
    parts = [by_part[number] for number in sorted(by_part)]
    first, frame_count = _get_slide_header(parts[0]), sum(_get_slide_header(item).frames for item in parts)
    if first.concatenation and first.parts:
        is_complete = len(parts) >= first.parts
    elif first.concatenation and first.tiling == "TILED_SPARSE":  # nothing says how many parts there are
        is_complete = len(parts) == max(2, *by_part)
    else:
        is_complete = frame_count >= first.frames_when_full or not (first.concatenation or first.tiling == "TILED_FULL")
    if not is_complete:
        raise _IncompleteSlideError(
            f"its level of {first.width} by {first.height} pixels has only {frame_count} of its frames"
        )
    return parts


def _find_tumour_annotation(
    series_uid: str, instances: Sequence[Instance], rules: SlideRules
) -> TumourAnnotation | None:
    """Return the newest manual tumour annotation that references series_uid."""
    for item in sorted(instances, key=lambda item: (item.made_at, item.uid), reverse=True):
        if (
            item.sop_class in (ANNOTATION_CLASS, SEGMENTATION_CLASS, LABEL_MAP_CLASS)
            and series_uid in item.referenced_series
        ):
            manual_segments = [
                part for part in item.segments if not part.automatic and rules.tumour_label.search(part.label)
            ]
            if manual_segments:
                return TumourAnnotation(
                    format="annotation" if item.sop_class == ANNOTATION_CLASS else "segmentation",
                    path=item.path,
                    digest=item.digest,
                    numbers=tuple(part.number for part in manual_segments),
                )
    return None


def _get_slide_header(instance: Instance) -> SlideHeader:
    assert instance.slide
    return instance.slide


def _group_instances[Key](instances: Iterable[Instance], key: Callable[[Instance], Key]) -> dict[Key, list[Instance]]:
    groups = defaultdict(list)
    for instance in instances:
        groups[key(instance)].append(instance)
    return groups
