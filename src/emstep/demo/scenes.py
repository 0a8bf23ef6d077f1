"""What the demo's script draws: charts made of marks, one set of marks for each EM step."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from emstep.data.names import count_of
from emstep.engine import Step
from emstep.motifs.logos import glyph
from emstep.shell.report.page import render
from emstep.shell.report.style import INK, PALE
from emstep.shell.report.text import MINUS, number

Mark = dict[str, Any]
Ticks = Iterable[tuple[float, str]]
MOST_FRAMES = 60  # each adds about 5 kB to the page
UNSKIPPED = 30  # of a longer climb's first steps, where most of the change is


class Lesson(NamedTuple):
    key: str
    title: str
    story: str
    steps: Sequence[Step]
    """The start and each update. The frame of step t shows the E-step at step t - 1, and the M-step that follows."""
    converged: bool
    parameters: Mapping[str, Any]
    """Each one's value at each step."""
    charts: list[dict[str, Any]]
    remarks: Sequence[str] = ()
    """What a learner should know about where this climb ends."""

    def ending(self) -> str:
        n_steps = len(self.steps) - 1
        text = f"EM {'converges' if self.converged else 'has not converged'} after {count_of(n_steps, 'step')}."
        slow = (
            f" Past step {UNSKIPPED} the page skips ahead: EM is slow where the data say little about what is hidden."
        )
        return text + slow * (n_steps > MOST_FRAMES)


def shown(steps: Sized) -> list[int]:
    """The steps that get a frame: all, or the first ones and then fewer and fewer, up to the last."""
    if (last := len(steps) - 1) <= MOST_FRAMES:
        return list(range(1, last + 1))
    later = np.geomspace(UNSKIPPED, last, MOST_FRAMES - UNSKIPPED + 1).round().astype(int)
    return [*range(1, UNSKIPPED), *np.unique(later).tolist()]


def moves(steps: Sequence[Step]) -> list[tuple[Step, Step]]:
    """Before and after, for each frame."""
    return [(steps[t - 1], steps[t]) for t in shown(steps)]


def mark(shape: str, colour: Any = INK, **fields: Any) -> Mark:
    """A "line", "dots", "bars" (from `base` to `y`), "text" or "glyphs". Single values stand for all points."""
    arrays = {name: np.asarray(value) for name, value in fields.items()}
    # Six decimals are more than a screen shows, and halve the page.
    lists = {name: (array.round(6) if array.dtype == float else array).tolist() for name, array in arrays.items()}
    return {"shape": shape, "colour": colour, **lists}


def axis(name: str, low: float, high: float, ticks: Ticks | None = None, whole: bool = False) -> dict[str, Any]:
    if ticks is None:
        places = np.array(MaxNLocator(8, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
        spacing = places[1] - places[0]
        ticks = [(x, number(round(x / spacing) * spacing, spacing)) for x in places if low <= x <= high]
    return {"name": name, "range": [float(low), float(high)], "ticks": [[float(x), text] for x, text in ticks]}


def chart(
    title: str,
    caption: str,
    axes: tuple[dict[str, Any], dict[str, Any]],
    frames: Iterable[list[Mark]],
    key: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """`key` says what each colour stands for."""
    legend = list((key or {}).items())
    return {"title": title, "caption": caption, "x": axes[0], "y": axes[1], "frames": list(frames), "key": legend}


def demo_page(lessons: Sequence[Lesson], options: Mapping[str, str], opening: str, command: str, seed: int) -> str:
    """`options` has those that give each lesson its numbers, and `opening` is the key of the one shown first."""
    outlines = {letter: _outline(glyph(letter)) for letter in "ACGT"}
    data = {"lessons": list(map(_document, lessons)), "glyphs": outlines, "opening": opening}
    return render(
        "demo.html.j2", "emstep.demo", lessons=lessons, options=options, data=data, command=command, seed=seed
    )


def _document(lesson: Lesson) -> dict[str, Any]:
    columns = {**lesson.parameters, "log-likelihood": [step.log_likelihood for step in lesson.steps]}
    steps = shown(lesson.steps)
    table = [
        [name, [[f"{x:z.6f}".replace("-", MINUS) for x in values[t - 1 : t + 1]] for t in steps]]
        for name, values in columns.items()
    ]
    charts = [*lesson.charts, _likelihood_chart(lesson.steps)]
    return {"key": lesson.key, "steps": steps, "converged": lesson.converged, "table": table, "charts": charts}


def _likelihood_chart(steps: Sequence[Step]) -> dict[str, Any]:
    x = np.array([0, *shown(steps)])
    y = np.array([steps[t].log_likelihood for t in x])
    margin = max(0.06 * np.ptp(y), 0.01)
    axes = (
        axis("Step", -0.03 * x[-1], 1.03 * x[-1], whole=True),
        axis("Log-likelihood", y.min() - margin, y.max() + margin),
    )
    frames = [
        [mark("line", PALE, x=x, y=y), mark("line", x=x[:n], y=y[:n]), mark("dots", x=[t], y=y[n - 1], size=5)]
        for n, t in enumerate(x[1:], 2)
    ]
    return chart("The likelihood climbs", "No step ever lowers it.", axes, frames)


def _outline(path: Path) -> str:
    """As SVG path data."""
    verbs = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
    segments = path.iter_segments(simplify=False)
    return "".join(verbs[code] + " ".join(f"{x:.3f}" for x in xs) if code in verbs else "Z" for xs, code in segments)
