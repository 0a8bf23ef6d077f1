"""Whether pseudo-residuals look like independent standard normals."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from emstep.engine.values import Array
from emstep.shell.report.style import GREY, PALE, colour, label
from emstep.shell.report.view import Panel

MOST_COLUMNS = 6  # more would hide each other
N_QUANTILES = 300  # evenly spaced in the normal's own scale, so that the tails keep all their points
N_LAGS = 20


def residual_panels(residuals: Mapping[str, Array]) -> list[Panel]:
    """`residuals` are in the order of time."""
    shown = list(residuals.items())[:MOST_COLUMNS]
    cut = f" The first {MOST_COLUMNS} columns are shown." * (len(residuals) > MOST_COLUMNS)

    def quantiles(ax: Axes) -> None:
        ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
        for number, (name, own) in enumerate(shown):
            ordered = np.sort(own[~np.isnan(own)])
            normal = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
            at = np.unique(normal[:-1].searchsorted(np.linspace(normal[0], normal[-1], N_QUANTILES)))
            ax.plot(normal[at], ordered[at], ".", color=colour(number), ms=4, label=label(name, 20))
        ax.set(xlabel="Normal quantile", ylabel="Pseudo-residual")
        ax.legend()

    def correlations(ax: Axes) -> None:
        band = 1.96 / np.sqrt(np.count_nonzero(~np.isnan(shown[0][1])))
        ax.axhspan(-band, band, color=PALE)
        lags = np.arange(1, min(N_LAGS, len(shown[0][1]) - 1) + 1)
        for number, (name, own) in enumerate(shown):
            centred = np.nan_to_num(own - np.nanmean(own))
            values = [centred[lag:] @ centred[:-lag] / (centred @ centred + 1e-300) for lag in lags]
            ax.plot(lags, values, "o-", color=colour(number), ms=3, lw=0.8, label=label(name, 20))
        ax.set(xlabel="Lag", ylabel="Autocorrelation", xticks=lags[4::5])
        ax.legend()

    return [
        Panel(
            "residuals",
            "Their quantiles against a normal's. Under the right model the points lie on the line." + cut,
            quantiles,
        ),
        Panel("autocorrelation", "Under the right model about 95% of the points lie in the band." + cut, correlations),
    ]
