"""A view as one HTML file that needs nothing else."""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from typing import Any

import matplotlib
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from emstep import __version__
from emstep.shell.report.style import styled
from emstep.shell.report.terms import Glossary, file_meaning
from emstep.shell.report.text import visible
from emstep.shell.report.view import HALF, Panel, View

# Text stays text, which is smaller and can be edited on a slide. With a salt and no date, a run repeats byte for byte.
SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "emstep", "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"]}
DPI = 170  # of the parts that are drawn as pixels: sharp on a dense screen, at about 100 kB a scatter plot
# A path's digits past a hundredth of a point. Labels never match: their lines end in a tag, not in a number.
SPARE_DIGITS = re.compile(rb"(?<=\.\d\d)\d+(?= [-\d. ]*\n)")
EDGE = 0.12  # inches above and to the right of the axes


@cache
def _templates(package: str) -> Environment:
    return Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
    )


def render(template: str, package: str = __package__, **values: Any) -> str:
    """`template` is in the templates folder of `package`, and may include the shared ones."""
    return _templates(package).get_template(template).render(version=__version__, **values)


def report_page(view: View, command: str, seed: int | None = None, files: Sequence[str] = ()) -> str:
    """`files` are the names of the result's other files, which lie beside the page."""
    shared: dict[str, Any] = {"glossary": Glossary(), "files": {name: file_meaning(name) for name in files}}
    with matplotlib.rc_context():
        # The same page whatever the user's matplotlibrc says. `rcdefaults` would first read every style sheet.
        own, default = dict(dict.items(matplotlib.rcParams)), dict(dict.items(matplotlib.rcParamsDefault))
        matplotlib.rcParams.update({k: v for k, v in default.items() if k != "backend" and own[k] != v} | SVG)
        with styled():
            return render("report.html.j2", view=view, image=_image, half=HALF, command=command, seed=seed, **shared)


def _image(panel: Panel) -> Markup:
    """A data address: SVG images set inline would share their ids."""
    figure, (width, height) = Figure(panel.size, dpi=72), panel.size
    canvas, file = FigureCanvasSVG(figure), BytesIO()
    panel.draw(figure.add_subplot())
    if panel.margins:
        figure.subplots_adjust(panel.margins[0] / width, panel.margins[1] / height, 1 - EDGE / width, 1 - EDGE / height)
    else:
        figure.tight_layout(pad=0.7)
    figure.dpi = DPI
    canvas.print_svg(file, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return Markup("data:image/svg+xml;base64,{}").format(b64encode(SPARE_DIGITS.sub(b"", file.getvalue())).decode())
