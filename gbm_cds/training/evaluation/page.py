"""An evaluation as one web page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Drawing

from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.models.card import Metric


@dataclass(frozen=True)
class PageSection:
    title: str
    text: str = ""
    table: Sequence[Sequence[object]] = ()  # the header first
    picture: Axes | None = None  # any axes of the drawing

    @property
    def png(self) -> str:
        assert self.picture and isinstance(self.picture.figure, Drawing)
        content = io.BytesIO()
        self.picture.figure.savefig(content, format="png", dpi=110, bbox_inches="tight")
        return base64.b64encode(content.getvalue()).decode()


@dataclass(frozen=True)
class EvaluationPage:
    title: str
    summary: Sequence[str]  # also printed
    sections: Sequence[PageSection]

    def render_html(self) -> str:
        template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"), autoescape=True)
        return str(template.render(page=self, disclaimer=DISCLAIMER))


def create_axes(width_inches: float = 7.5, height_inches: float = 4.2) -> Axes:
    axes = Drawing((width_inches, height_inches)).subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def format_metric(metric: Metric) -> str:
    return f"{metric.value:.3f}" + (" ({:.3f} to {:.3f})".format(*metric.interval) if metric.interval else "")
