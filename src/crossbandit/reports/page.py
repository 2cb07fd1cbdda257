"""The one page renderer: sections of text, tables and figures in a single self-contained HTML file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import jinja2
from matplotlib.figure import Figure

from crossbandit.files import PathLike, replacing


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. The table's first row is its header. All text is escaped."""

    heading: str
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    figures: Sequence[Figure] = ()


def render(title: str, sections: Sequence[Section]) -> str:
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(source)
    return template.render(title=title, sections=sections, as_png=_as_png)


def write(path: PathLike, title: str, sections: Sequence[Section]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(render(title, sections), encoding="utf-8")


def _as_png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()
