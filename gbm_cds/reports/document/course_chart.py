"""One chart of a patient's course: both volumes by date, above a row for each treatment."""

from collections import defaultdict
from datetime import date, timedelta
from itertools import groupby

import matplotlib.dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.findings import Report
from gbm_cds.domain.formatting import format_fact_value
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.domain.treatment_timeline import TreatmentTimeline

BLUE, VERMILION, GREY = "#0072b2", "#d55e00", "#555555"
MAX_LEAD_DAYS = 120  # of treatment shown before the first scan

type Period = tuple[date, date]


def plot_course(figure: Figure, report: Report, timeline: TreatmentTimeline) -> None:
    scans = report.scans
    treatments = _list_treatment_periods(timeline, scans[-1].day)
    series = [
        (title, colour, points)
        for title, colour, points in (
            ("Enhancing", VERMILION, [(scan, scan.enhancing_ml) for scan in scans if scan.enhancing_ml is not None]),
            ("FLAIR", BLUE, [(scan, scan.volume_ml) for scan in scans if scan.volume_ml is not None]),
        )
        if any(volume_ml for _, volume_ml in points)
    ]
    ratios = [*[3.0] * len(series), *([0.62 * len(treatments)] if treatments else [])]
    panels = figure.subplots(len(ratios), sharex=True, height_ratios=ratios, squeeze=False)[:, 0]
    for axes, (title, colour, points) in zip(panels, series, strict=False):
        _plot_volumes(axes, points, colour, timeline)
        axes.set_ylabel(f"{title}\nmL", color=colour, rotation=0, ha="right", va="center")
    if series:
        is_flair = report.follow_up and report.follow_up.region == "flair"
        _label_references(panels[len(series) - 1 if is_flair else 0], series[-1 if is_flair else 0][2])
    if treatments:
        _plot_treatments(panels[-1], treatments)
    starts = [start for periods in treatments.values() for start, _ in periods]
    first_day = min([scans[0].day, *(day for day in starts if (scans[0].day - day).days <= MAX_LEAD_DAYS)])
    last_day = max([scans[-1].day, *starts])
    margin = timedelta(max(3, (last_day - first_day).days // 16))
    panels[-1].set_xlim(first_day - margin, last_day + margin)
    panels[-1].xaxis.set_major_locator(locator := matplotlib.dates.AutoDateLocator(minticks=3, maxticks=7))
    panels[-1].xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)


def _plot_volumes(
    axes: Axes, points: list[tuple[ChartedScan, float]], colour: str, timeline: TreatmentTimeline
) -> None:
    """No line joins two scans across a surgery, or scans whose treatment is unknown."""
    surgery_days = [get_date_range(surgery.date)[0] for surgery in timeline.surgeries]
    for (_, state), group in groupby(
        points, lambda point: (sum(day <= point[0].day for day in surgery_days), point[0].state)
    ):
        days, volumes_ml = zip(*((scan.day, volume_ml) for scan, volume_ml in group), strict=True)
        axes.plot(days, volumes_ml, "o" if state == "unknown" else "o-", color=colour, markersize=5, clip_on=False)
    for day in surgery_days:
        axes.axvline(float(matplotlib.dates.date2num(day)), color=GREY, linestyle=":", linewidth=1)
    axes.set_ylim(0, 1.3 * max(volume_ml for _, volume_ml in points))
    axes.yaxis.set_major_locator(MaxNLocator(3))
    axes.grid(axis="y", alpha=0.3)


def _label_references(axes: Axes, points: list[tuple[ChartedScan, float]]) -> None:
    """The baseline's label runs to the left and the nadir's to the right, so that the two can't overlap."""
    references = [(scan, volume_ml) for scan, volume_ml in points if scan.roles]
    for scan, volume_ml in references:
        position = float(matplotlib.dates.date2num(scan.day)), volume_ml
        axes.plot(*position, "o", markersize=10, markerfacecolor="none", color="black", clip_on=False)
        alignment = "center" if len(references) == 1 else "right" if scan.is_baseline else "left"
        label = ", ".join(scan.roles)
        axes.annotate(
            label, position, (0, 8), textcoords="offset points", ha=alignment, size=9, bbox={"color": "white", "pad": 0}
        )


def _list_treatment_periods(timeline: TreatmentTimeline, last_day: date) -> dict[str, list[Period]]:
    """A treatment with no recorded end is drawn up to `last_day` if it is a drug, and as its start if not."""
    treatments: dict[str, list[Period]] = defaultdict(list)
    for surgery in timeline.surgeries:
        treatments["Surgery"].append(get_date_range(surgery.date))
    for course in timeline.radiotherapy_courses:
        dates = [day for day in (course.start, course.end) if day]
        treatments["Radiotherapy"].append((get_date_range(dates[0])[0], get_date_range(dates[-1])[1]))
    for drug in timeline.drug_courses:
        start = get_date_range(drug.start)[0]
        end = get_date_range(drug.end)[1] if drug.end else max(start, last_day)
        treatments[format_fact_value(drug.drug).capitalize()].append((start, end))
    dose_days = [get_date_range(dose.date)[0] for dose in timeline.steroid_doses]
    for dose, start, end in zip(timeline.steroid_doses, dose_days, [*dose_days[1:], last_day], strict=False):
        if dose.dexamethasone_mg_per_day:
            treatments["Steroids"].append((start, max(start, end)))
    return treatments


def _plot_treatments(axes: Axes, treatments: dict[str, list[Period]]) -> None:
    for index, periods in enumerate(treatments.values()):
        for start, end in periods:
            style = {"marker": "D", "markersize": 5} if start == end else {"linewidth": 5, "solid_capstyle": "butt"}
            axes.plot(matplotlib.dates.date2num([start, end]), [index] * 2, color=GREY, **style)  # type: ignore[arg-type]
    axes.set_yticks(range(len(treatments)), list(treatments), size=9)
    axes.set_ylim(len(treatments) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
