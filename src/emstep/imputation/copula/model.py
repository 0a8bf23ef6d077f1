"""The imputer of a whole table, applied to any number of rows, a slice at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emstep.data.scratch import array_beside, page_out, row_slices
from emstep.engine import Settings
from emstep.engine.fitting import working
from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.ensemble import CopulaEnsemble
from emstep.imputation.copula.margins import Margin, margin_fields, margin_from
from emstep.imputation.copula.sums import Sum, keep_sums
from emstep.imputation.copula.wide import ColumnGroups
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH

SLICE_CELLS = 1 << 16  # filled at a time; draws take some twenty times as many numbers


@dataclass(frozen=True)
class Copulas:
    margins: Sequence[Margin]
    groups: ColumnGroups
    ensembles: Sequence[CopulaEnsemble]
    sums: Sequence[Sum]
    seed: int
    """Decides the sample, and which lanes leave out which of its rows."""

    def parts(self, cases: Cases) -> list[Cases]:
        """Each group's columns, and beside them its summaries of the others."""
        summaries = self.groups.summaries(self.margins, cases.x)
        return [
            cases.take(slice(None), own).beside(more) for own, more in zip(self.groups.columns, summaries, strict=True)
        ]

    def completed(self, cases: Cases, fillers: Sequence[Callable[[Cases], Array]], n_lanes: int) -> Array:
        """(n, d, lanes), from a function for each group."""
        unknown, out = cases.unknown, cases.x[:, :, None].repeat(n_lanes, 2)
        for j in (j for j, margin in enumerate(self.margins) if not margin.width):
            out[unknown[:, j], j] = self.margins[j].possible(np.zeros(1))
        for own, part, filler in zip(self.groups.columns, self.parts(cases), fillers, strict=True):
            if len(rows := np.flatnonzero(unknown[:, own].any(1))):
                out[np.ix_(rows, own)] = np.atleast_3d(filler(part.take(rows)))[:, : len(own), :n_lanes]
        for lane in range(n_lanes if self.sums else 0):
            keep_sums(self.sums, self.margins, out[:, :, lane], unknown)
        return out

    def fill(self, cases: Cases, settings: Settings) -> Array:
        """A copy of `cases.x` with the best guess at each unknown cell."""
        out, fillers = array_beside(cases.x, cases.x.shape), [ensemble.fill for ensemble in self.ensembles]

        def fill_slice(rows: slice) -> None:
            out[rows] = self.completed(cases.take(rows), fillers, 1)[:, :, 0]
            page_out(cases.x)

        each_slice(fill_slice, slices_of(cases), settings, "filling")
        return out

    def log_likelihood(self, cases: Cases) -> float:
        """On the normal scale, under the members that draw. It compares rows under one imputer, and nothing else."""
        total = 0.0
        for rows in slices_of(cases):
            for ensemble, part in zip(self.ensembles, self.parts(cases.take(rows)), strict=True):
                (scale, mixtures), n = ensemble.members[0], len(part.x)
                total += n * mixtures.log_likelihood(ensemble.layout.encode(part, scale), np.ones((n, WIDTH)))
        return total

    def fields(self) -> dict[str, Any]:
        groups = [
            {"columns": own, "summaries": list(map(margin_fields, e.layout.margins[len(own) :])), **e.fields()}
            for own, e in zip(self.groups.columns, self.ensembles, strict=True)
        ]
        margins = list(map(margin_fields, self.margins))
        return {
            "margins": margins,
            "groups": groups,
            "loadings": self.groups.loadings,
            "sums": self.sums,
            "seed": self.seed,
        }

    @staticmethod
    def from_fields(fields: Mapping[str, Any]) -> "Copulas":
        margins, stored = list(map(margin_from, fields["margins"])), fields["groups"]
        positions = np.arange(len(margins))
        columns = [positions[own["columns"]] for own in stored]
        if sorted(j for own in columns for j in own) != [j for j, margin in enumerate(margins) if margin.width]:
            raise ValueError("each column must be in one group")
        shape = sum(margin.width for margin in margins), len(stored[0]["summaries"]) if stored else 0
        ensembles = [
            CopulaEnsemble.from_fields(own, [*(margins[j] for j in some), *map(margin_from, own["summaries"])])
            for own, some in zip(stored, columns, strict=True)
        ]
        sums = [
            Sum(positions[own["columns"]], np.array(own["coefficients"], float), float(own["total"]))
            for own in fields["sums"]
        ]
        groups = ColumnGroups(columns, np.array(fields["loadings"], float).reshape(shape))
        return Copulas(margins, groups, ensembles, sums, int(fields["seed"]))


def slices_of(cases: Cases) -> list[slice]:
    """Long enough, in a wide table, that the work on each column is not all Python's."""
    return list(row_slices(cases.x, max(SLICE_CELLS, 256 * cases.x.shape[1])))


def each_slice(function: Callable[[Any], None], tasks: Sequence[Any], settings: Settings, doing: str) -> None:
    done = iter(range(1, len(tasks) + 1))
    with working(settings) as (workers, bar):
        workers.feed(function, tasks, lambda _: bar.show(doing, next(done) / len(tasks)))
