"""The growth chart and the survival curve, as images."""

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image

from gbm_cds.domain.chart import Chart
from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.domain.findings import Finding, Report
from gbm_cds.patients.treatment_timeline import build_treatment_timeline
from gbm_cds.reports.document.course_chart import BLUE, plot_course


def draw_charts(report: Report, chart: Chart) -> list[Image.Image]:
    has_course = len(report.scans) > 1 and any(scan.volume_ml or scan.enhancing_ml for scan in report.scans)
    course = [draw_course_chart(report, chart)] if has_course else []
    return [*course, *(draw_survival_chart(finding) for finding in report.findings if finding.curve)]


def draw_course_chart(report: Report, chart: Chart) -> Image.Image:
    figure = Figure((6.4, 3.6), 150, layout="constrained")
    figure.supxlabel(DISCLAIMER, x=0.01, ha="left", size=8, color="dimgrey")
    plot_course(figure, report, build_treatment_timeline(chart))
    return _render_image(figure.axes[0])


def draw_survival_chart(finding: Finding) -> Image.Image:
    shadow = "SHADOW MODEL. " if finding.in_shadow else ""
    axes = _create_axes(f"{shadow}Similar patients' survival, 95% band")
    years, value, low, high = zip(
        *((point.years, point.value, point.low, point.high) for point in finding.curve), strict=True
    )
    axes.fill_between(years, low, high, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(years, value, color=BLUE)
    axes.set(xlabel="Years from first diagnosis", ylabel="Alive", xlim=(0, max(years)), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _render_image(axes)


def _create_axes(title: str) -> Axes:
    figure = Figure((5.4, 3.6), 150)
    figure.text(0.01, 0.01, DISCLAIMER, size=8, color="dimgrey")
    axes = figure.add_axes((0.13, 0.19, 0.84, 0.72))
    axes.set_title(title, loc="left", size=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return axes


def _render_image(axes: Axes) -> Image.Image:
    content, size = FigureCanvasAgg(axes.get_figure(root=True)).print_to_buffer()
    return Image.frombuffer("RGBA", size, content).convert("RGB")
