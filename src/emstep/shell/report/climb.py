"""How a fit was found: the choice of model, and the climb of the likelihood."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from emstep.data.names import count_of
from emstep.engine import Fit
from emstep.families.forms import Form
from emstep.latent.search import CRITERION_NAMES
from emstep.shell.report.marks import legend_above, whole_ticks
from emstep.shell.report.style import BLUE, GREY, INK, PALE, colour
from emstep.shell.report.text import listed, number
from emstep.shell.report.view import Panel, Section

TITLE = "How the fit was found"
MOST_CURVES = 10  # more cannot be told apart by colour
NAMED_FORMS = 4  # one for each of the dashes
DASHES: list[Any] = ["-", "--", "-.", (0, (1, 1))]


def climb_section(fit: Fit | None, *before: Panel | None, origin: str = "") -> Section:
    """`origin` is as for `fit_line`."""
    panels = [panel for panel in before if panel]
    if fit is None:
        return Section(TITLE, panels)
    caption = f"The log-likelihood after each update{' of the last climb' * (fit.starts.tried > 1)}."
    verb = "converged" if fit.converged else "had not converged"
    text = f"EM {verb} after {count_of(fit.n_iter, 'update')}, at log-likelihood {total(fit.log_likelihood)}. "
    trace = Panel("trace", caption + _prior_remark(fit), partial(_trace, fit))
    return Section(TITLE, [*panels, trace], text=text + (f"It was {origin}." if origin else race(fit)))


def climbs_section(fits: Mapping[str, Fit], noun: str, text: str) -> Section:
    """Several fits on one scale."""

    def draw(ax: Axes) -> None:
        shown = dict(list(fits.items())[:MOST_CURVES])
        lines = [_curve(ax, fit.trace - fit.trace[0], colour(i)) for i, fit in enumerate(shown.values())]
        ax.set(xlabel="Update", ylabel="Log-likelihood gained")
        legend_above(ax, lines, list(shown), noun)

    cut = f" The first {MOST_CURVES} are shown." if len(fits) > MOST_CURVES else ""
    return Section(
        TITLE,
        [Panel("trace", f"The last climb of each {noun}, from its start.{cut}{_prior_remark(*fits.values())}", draw)],
        text=text,
    )


def race(fit: Fit) -> str:
    tried, finished, agreed, collapsed = fit.starts
    if tried == 1:
        return "One start was used."
    discarded = f"; {collapsed} collapsed" if collapsed else ""
    return f"Of {tried} starts, {finished} ran to the end and {agreed} reached this optimum{discarded}."


def total(value: float) -> str:
    return number(value, 0.01)


def unconverged(*fits: Fit | None) -> list[str]:
    stopped = any(fit is not None and not fit.converged for fit in fits)
    return ["EM stopped before it converged, so these estimates may still move."] if stopped else []


def _prior_remark(*fits: Fit) -> str:
    dips = any(fit.objective != fit.log_likelihood and (np.diff(fit.trace) < 0).any() for fit in fits)
    return " It can dip, because under a prior or pseudocounts EM raises the log-likelihood plus the log prior." * dips


def _curve(ax: Axes, values: Any, shade: str) -> Any:
    whole_ticks(ax.xaxis)
    return ax.plot(values, color=shade, marker="o" if len(values) <= 60 else "", ms=3.5)[0]


def _trace(fit: Fit, ax: Axes) -> None:
    _curve(ax, fit.trace, BLUE)
    if np.ptp(fit.trace) < (least := max(0.01, 1e-7 * abs(fit.log_likelihood))):  # do not magnify rounding
        ax.set_ylim(fit.log_likelihood - 2 * least, fit.log_likelihood + least)
    ax.locator_params(axis="y", nbins=5)
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    ax.set(xlabel="Update", ylabel="Log-likelihood")


def choice_panel(candidates: Sequence[Any], criterion: str, noun: str) -> Panel | None:
    """`candidates` have `k`, `usable`, the criterion, and perhaps a `covariance` form."""
    curves: dict[str | None, dict[int, float]] = {}
    for candidate in candidates:
        if candidate.usable and (score := getattr(candidate, criterion)) is not None:
            curves.setdefault(getattr(candidate, "covariance", None), {})[candidate.k] = score
    barred = [(own.k, own.score) for own in candidates if not own.usable and own.score is not None]
    if not curves or sum(map(len, curves.values())) + len(barred) < 2:
        return None
    name = CRITERION_NAMES[criterion]
    name = name[0].upper() + name[1:]
    ranked = sorted(curves, key=lambda form: min(curves[form].values()))
    leading = [Form.named(form).name for form in ranked[:NAMED_FORMS] if form]

    def draw(ax: Axes) -> None:
        lines = []
        for rank, form in enumerate(ranked):
            look: dict[str, Any] = {"color": PALE, "lw": 1, "zorder": 1, "ms": 2}
            if rank < NAMED_FORMS:  # in greys, because colours stand for components
                look = {"color": GREY if rank else INK, "lw": 1.1 if rank else 1.8, "ls": DASHES[rank], "ms": 3}
            lines += ax.plot(*zip(*sorted(curves[form].items()), strict=True), marker="o", **look)
        k, best = min(curves[ranked[0]].items(), key=lambda item: item[1])
        ax.plot(k, best, "o", ms=11, mfc="none", mec=INK, mew=1.2)
        if barred:
            ax.plot(*np.transpose(barred), "x", color=GREY, ms=5)
        if len(ranked) > 1:
            names = [*leading, "others"][: len(ranked)]
            legend_above(ax, lines[: len(names)], names)
        if not barred and (reach := max(max(curves[form].values()) for form in ranked[:NAMED_FORMS]) - best) > 0:
            ax.set_ylim(best - 0.07 * reach, best + 1.07 * reach)  # hopeless forms would flatten the contenders
        whole_ticks(ax.xaxis, 10)
        ax.ticklabel_format(axis="y", style="plain", useOffset=False)
        ax.locator_params(axis="y", nbins=5)
        ax.set(xlabel=f"Number of {noun}s", ylabel=f"{name} (lower is better)")

    forms = " and covariance form" if len(ranked) > 1 else ""
    others = (
        "Crosses could not be chosen: their groups overlap, or are no better than one"
        if barred
        else "Degenerate fits are left out"
    )
    caption = f"{name} by number of {noun}s{forms}. The best is ringed. {others}."
    caption += f" The leading forms are {listed(leading)}." * (len(ranked) > 1)
    return Panel("bic", caption, draw)
