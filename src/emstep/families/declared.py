"""What follows from a family's declared parameters: reading, export, counting, constraints, units and tables."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array
from emstep.errors import InvalidParameters
from emstep.families.columns import Lines, table_lines
from emstep.families.parameters import Parameter


class DeclaredParameters:
    """The part of `Family` that handles parameters without looking at rows.

    Their values are a `Params`, a named tuple of arrays whose first axis is the component. The first of them locates
    the component.
    """

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    Params: ClassVar[Any]
    n_columns = 0
    k = 0
    """The number of components in one climb of a batch, or 0 if all belong to one climb."""
    fixed: frozenset[str] = frozenset()

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(self.parameters)

    @property
    def locations(self) -> tuple[str, ...]:
        """The parameters that tell components apart."""
        return self.parameter_names[:1]

    @property
    def n_outcomes(self) -> int:
        """The number of leading columns that are modelled. Any others are given, as binomial trials are."""
        return self.n_columns

    def shape(self, name: str, k: int) -> tuple[int, ...]:
        return (k, self.n_outcomes) if self.parameters[name].per_column else (k,)

    def read(self, name: str, value: Any, k: int) -> Array:
        """One parameter from a user or a file, checked and in its working shape."""
        return self.parameters[name].read(name, value, self.shape(name, k))

    def validated(self, params: Any) -> Any:
        """In a batch, a climb with a value out of range is made all NaN. By itself it raises `InvalidParameters`."""
        for (name, kind), value in zip(self.parameters.items(), params, strict=True):
            if value.min() >= kind.low and value.max() <= kind.high:
                continue
            if self.k in (0, len(value)):
                raise InvalidParameters(f"{name} must lie between {kind.low:g} and {kind.high:g}")
            valid = ((value >= kind.low) & (value <= kind.high)).reshape(len(value) // self.k, -1).all(1).repeat(self.k)
            params = self.Params(*(np.where(valid[:, None] if own.ndim > 1 else valid, own, np.nan) for own in params))
        return params

    def project(self, params: Any, plain: Any) -> Any:
        """Extrapolated parameters within their constraints, given the `plain` EM step."""
        each = zip(self.parameters.values(), params, plain, strict=True)
        return self.hold_fixed(plain, self.Params(*(kind.project(value, anchor) for kind, value, anchor in each)))

    def units(self, params: Any) -> Any:
        """The natural size of every number in `params`."""
        each = zip(self.parameters.values(), params, strict=True)
        return self.Params(*(getattr(params, kind.unit) if kind.unit else kind.units(value) for kind, value in each))

    def sizes(self, k: int) -> list[int]:
        """The number of free values in each parameter."""
        return [kind.n_free(self.shape(name, k)) for name, kind in self.parameters.items()]

    def n_parameters(self, k: int, fixed: frozenset[str] = frozenset()) -> int:
        fixed |= self.fixed
        return sum(size for name, size in zip(self.parameter_names, self.sizes(k), strict=True) if name not in fixed)

    def charts(self, params: Any, counts: Array) -> list[Chart]:
        """How each parameter can move, given each component's expected number of rows."""
        each = zip(self.parameters.values(), params, self.units(params), strict=True)
        return [kind.chart(value, units, counts[:, None] if kind.per_column else counts) for kind, value, units in each]

    def free_parameters(self, params: Any, counts: Array) -> Chart:
        parts = zip(params._fields, params, self.charts(params, counts), strict=True)
        return charts.combine(self.Params, *(charts.held(v) if name in self.fixed else c for name, v, c in parts))

    def hold_fixed(self, params: Any, updated: Any) -> Any:
        """`updated`, but with the values of `params` for those that are held."""
        return updated._replace(**{name: getattr(params, name) for name in self.fixed}) if self.fixed else updated

    def replace(self, params: Any, given: Mapping[str, Array]) -> Any:
        """`params` with some of them, by name, replaced by values from `read`."""
        return params._replace(**given)

    def centres(self, params: Any) -> Array:
        """(k, any) numbers whose lexicographic order is the canonical order of the components."""
        return np.reshape(params[0], (len(params[0]), -1))

    def export(self, params: Any) -> dict[str, Any]:
        """The parameters in the compact shapes that `read` takes."""
        return params._asdict()

    def describe(self, params: Any) -> dict[str, Any]:
        """The parameters as `--json` shows them."""
        return self.export(params)

    def restore(self, fields: Mapping[str, Any], k: int) -> Any:
        """The inverse of `export`."""
        return self.Params(*(self.read(name, fields[name], k) for name in self.parameter_names))

    def table(self, params: Any, columns: list[str]) -> Lines:
        """The parameters for people to read. `columns` has their names."""
        return table_lines(columns, **{kind.label: v for kind, v in zip(self.parameters.values(), params, strict=True)})
