"""Several families side by side, for tables with columns of different kinds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from math import prod
from typing import Any, Self

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import BadCell, BadColumn, InputError
from emstep.families.catalogue import family_fields, family_from
from emstep.families.columns import Labels, Lines, Marginal, NamedColumns, Trend
from emstep.families.family import Collapse, Collect, Family
from emstep.families.tiled import TiledFamily


class Product(TiledFamily):
    """Pairs of a family and the positions of its columns, independent of each other within a component.

    Parameters are a tuple with each part's. By name they are "gaussian.means", "poisson.rates" and so on. Where the
    data have column names, a part may give its columns by name.

    >>> from emstep import Mixture, families
    >>> both = Product([(families.Gaussian(), [0]), (families.Poisson(), [1])])
    >>> Mixture(both).fit([[0.5, 1], [1.5, 5]]).poisson_rates_
    array([[3.]])
    """

    def __init__(self, parts: Iterable[tuple[Family, Sequence[Any]]]) -> None:
        pairs = list(parts)
        if not pairs or any(isinstance(family, Product) or not len(columns) for family, columns in pairs):
            raise InputError("a product needs pairs of a plain family and its columns")
        self.families = [family for family, _ in pairs]
        self.columns = [list(columns) for _, columns in pairs]
        self.batched = all(family.batched for family in self.families)
        self.lags = max(family.lags for family in self.families)
        self.needs_every_value = any(family.needs_every_value for family in self.families)
        names = [family.stem for family in self.families]
        self.prefixes = [
            f"{name}{names[:i].count(name) + 1 if name in names[:i] else ''}." for i, name in enumerate(names)
        ]

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(prefix + name for prefix, part in self._labelled() for name in part.parameter_names)

    @property
    def locations(self) -> tuple[str, ...]:
        return tuple(prefix + name for prefix, part in self._labelled() for name in part.locations)

    @property
    def discrete(self) -> bool:
        return all(family.discrete for family in self.families)

    def _with_parts(self, families: Iterable[Family]) -> Self:
        other = copy(self)
        other.families = list(families)
        return other

    def _labelled(self) -> Iterator[tuple[str, Family]]:
        return zip(self.prefixes, self.families, strict=True)

    def _each(self, method: str, *per_part: Sequence[Any], shared: Sequence[Any] = ()) -> tuple[Any, ...]:
        return tuple(getattr(part, method)(*own, *shared) for part, *own in zip(self.families, *per_part, strict=True))

    def _on_columns(self, method: str, values: Array, *per_part: Sequence[Any]) -> tuple[Any, ...]:
        results = []
        for part, columns, *own in zip(self.families, self.columns, *per_part, strict=True):
            with in_whole_table(columns):
                results.append(getattr(part, method)(values[:, columns], *own))
        return tuple(results)

    def _merged(self, per_part: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return {p + name: value for p, own in zip(self.prefixes, per_part, strict=True) for name, value in own.items()}

    def _shared_out(self, by_name: Mapping[str, Any]) -> list[dict[str, Any]]:
        return [{n.removeprefix(p): value for n, value in by_name.items() if n.startswith(p)} for p in self.prefixes]

    def with_labels(self, columns: NamedColumns) -> tuple[Self, Labels]:
        positions = [[columns.position(column) for column in own] for own in self.columns]
        parts, labels = zip(*self._each("with_labels", [columns.subset(own) for own in positions]), strict=True)
        merged = {name: levels for own in labels for name, levels in own.items()}
        return type(self)(zip(parts, positions, strict=True)), merged

    def with_columns(self, n_columns: int) -> Self:
        if {column for columns in self.columns for column in columns} != set(range(n_columns)):
            raise InputError(f"the parts of a product must cover columns 0 to {n_columns - 1}, and no others")
        sized = self._with_parts(self._each("with_columns", [len(own) for own in self.columns]))
        sized.n_columns = n_columns
        return sized

    def bind(self, values: Array, weights: Array | None = None, fixed: Iterable[str] = ()) -> Self:
        bound = self.with_columns(values.shape[1])
        bound.fixed = frozenset(fixed)
        own_fixed = self._shared_out(dict.fromkeys(bound.fixed))
        bound.families = list(self._on_columns("bind", values, [weights] * len(own_fixed), own_fixed))
        return bound

    def grouped(self, k: int) -> Self:
        return super().grouped(k)._with_parts(self._each("grouped", shared=[k]))

    def covariance_widths(self, n_columns: int) -> list[int]:
        return [width for own in self._each("covariance_widths", list(map(len, self.columns))) for width in own]

    def with_covariance(self, code: str) -> Self:
        return self._with_parts(self._each("with_covariance", shared=[code]))

    def with_covariances(self, codes: Sequence[str]) -> Self:
        return self._with_parts(self._each("with_covariances", shared=[codes]))

    def check(self, values: Array) -> None:
        self._on_columns("check", values)

    def encode(self, values: Array) -> Any:
        return self._on_columns("encode", values)

    def embed(self, values: Array) -> Array:
        return np.hstack(self._on_columns("embed", values))

    def pooled(self, k: int) -> Any:
        return self._each("pooled", shared=[k])

    def from_responsibilities(self, cells: Any, weights: Array, rng: np.random.Generator) -> Any:
        return self._each("from_responsibilities", cells, shared=[weights, rng])

    def prepare(self, params: Any) -> Any:
        return self._each("prepare", params)

    def evaluate(self, prepared: Any, cells: Any) -> tuple[Array, Collect]:
        (log_densities, *others), collectors = zip(*self._each("evaluate", prepared, cells), strict=True)
        for other in others:
            log_densities += other
        return log_densities, lambda weights: tuple(collect(weights) for collect in collectors)

    def maximize(self, params: Any, stats: Any) -> Any:
        return self._each("maximize", params, stats)

    estimate = maximize

    def with_pseudocounts(self, params: Any, stats: Any, amount: Any) -> Any:
        return self._each("with_pseudocounts", params, stats, shared=[amount])

    def log_pseudocounts(self, params: Any, amount: Any) -> Array:
        return np.sum(self._each("log_pseudocounts", params, shared=[amount]), axis=0)

    def gradient(self, params: Any, stats: Any) -> Any:
        return self._each("gradient", params, stats)

    def project(self, params: Any, plain: Any) -> Any:
        projected = self._each("project", params, plain)
        return None if any(part is None for part in projected) else projected

    def errors_as_shown(self, params: Any, errors: Any) -> Any:
        return self._each("errors_as_shown", params, errors)

    def soften(self, params: Any) -> Any:
        return self._each("soften", params)

    def units(self, params: Any) -> Any:
        return self._each("units", params)

    def centres(self, params: Any) -> Array:
        return np.hstack(self._each("centres", params))

    def collapses(self, params: Any, counts: Array) -> list[Collapse]:
        by_climb = zip(*self._each("collapses", params, shared=[counts]), strict=True)
        return [next(filter(None, own), None) for own in by_climb]

    def slack(self, params: Any) -> float:
        return sum(self._each("slack", params))

    def log_prior(self, params: Any) -> float:
        return sum(self._each("log_prior", params))

    def n_distinguishable(self) -> float:
        return prod(n + 1 for n in self._each("n_distinguishable")) - 1

    def sizes(self, k: int) -> list[int]:
        return [size for sizes in self._each("sizes", shared=[k]) for size in sizes]

    def free_parameters(self, params: Any, counts: Array) -> Chart:
        return charts.combine(lambda *parts: parts, *self._each("free_parameters", params, shared=[counts]))

    def sample(self, params: Any, components: Array, rng: np.random.Generator) -> Array:
        rows = np.empty((len(components), self.n_columns))
        for columns, values in zip(self.columns, self._each("sample", params, shared=[components, rng]), strict=True):
            rows[:, columns] = values
        return rows

    def read(self, name: str, value: Any, k: int) -> Array:
        prefix, _, own_name = name.rpartition(".")
        return self.families[self.prefixes.index(prefix + ".")].read(own_name, value, k)

    def replace(self, params: Any, given: Mapping[str, Array]) -> Any:
        return self._each("replace", params, self._shared_out(given))

    def restore(self, fields: Mapping[str, Any], k: int) -> Any:
        return self._each("restore", self._shared_out(fields), shared=[k])

    def export(self, params: Any) -> dict[str, Any]:
        return self._merged(self._each("export", params))

    def describe(self, params: Any) -> dict[str, Any]:
        return self._merged(self._each("describe", params))

    def caption(self) -> str:
        return " + ".join(self._each("caption"))

    def options(self) -> dict[str, Any]:
        return {"parts": list(zip(self.families, self.columns, strict=True))}

    def fields(self) -> dict[str, Any]:
        return {"parts": [family_fields(part) | {"columns": columns} for part, columns, _ in self.parts()]}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        return cls((family_from(part, len(part["columns"])), part["columns"]) for part in fields["parts"])

    def parts(self, params: Any = None) -> list[tuple[Family, list[int], Any]]:
        return list(zip(self.families, self.columns, params or [None] * len(self.families), strict=True))

    def table(self, params: Any, columns: list[str]) -> Lines:
        return [line for part, at, own in self.parts(params) for line in part.table(own, [columns[j] for j in at])]

    def means_at(self, params: Any, rows: Array) -> Array:
        return np.concatenate([part.means_at(own, rows[:, at]) for part, at, own in self.parts(params)], axis=2)

    def cumulative(self, params: Any, rows: Array) -> tuple[Array, Array]:
        both = np.full((2, len(rows), len(params[0][0]), self.n_columns), np.nan)
        for part, at, own in self.parts(params):
            both[..., at] = np.fmax(both[..., at], part.cumulative(own, rows[:, at]))
        return both[0], both[1]

    def trends(self, params: Any, columns: list[str], rows: Array) -> list[Trend]:
        each = (part.trends(own, [columns[j] for j in at], rows[:, at]) for part, at, own in self.parts(params))
        return [trend for own in each for trend in own]

    def marginals(self, params: Any, columns: list[str], rows: Array | None = None) -> list[Marginal]:
        return [
            marginal._replace(position=at[marginal.position])
            for part, at, own in self.parts(params)
            for marginal in part.marginals(own, [columns[j] for j in at], None if rows is None else rows[:, at])
        ]


@contextmanager
def in_whole_table(columns: Sequence[int]) -> Iterator[None]:
    """Restate a complaint about one of some `columns` with its position among all."""
    try:
        yield
    except BadCell as error:
        raise BadCell(error.row, columns[error.column], error.problem) from None
    except BadColumn as error:
        raise BadColumn([columns[column] for column in error.columns], error.problem) from None
