"""The imputation job as one call."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from emstep.data.dataset import Dataset
from emstep.data.placement import place
from emstep.data.tables import choose_columns, open_table, split_reading
from emstep.data.variables import Variables
from emstep.families import Gaussian
from emstep.imputation import normal
from emstep.imputation.normal_result import NormalImputation
from emstep.imputation.result import Cells
from emstep.mixture.model_file import IMPUTER_KIND, StoredMixture, imputer_from
from emstep.shell.effort import Effort
from emstep.shell.given import Start, check_same_columns, held_names, model_files, starting_values
from emstep.shell.groups import takes_groups
from emstep.shell.model_file import read_model


@takes_groups
def impute(
    data: Any,
    *,
    columns: Sequence[str] | None = None,
    draws: int = 0,
    errors: bool = False,
    start: Start = None,
    fixed: Iterable[str] = (),
    **options: Any,
) -> NormalImputation:
    """Fill the missing cells of a table, as `emstep impute` does.

    `data` is the path of a table, a data frame or an (n, d) array with NaN. `columns` names those to use; the default
    is every usable one. `draws` asks for that many multiple imputations, and `errors` for standard errors. `start` has
    starting values of "mean" (d,) and "covariance" (d, d), or is a model file, and `fixed` names those to hold.
    `by` names a column whose groups of rows are each filled from a fit of their own (docs/groups.md).
    `options` say how a file is read (docs/tables.md) and how hard the fit tries (docs/api.md).

    The result's `filled` is the table in the form that it came in, and `draws` a list of such tables.

    >>> import emstep
    >>> rows = [[1, 2.1], [2, 3.9], [3, 6.1], [5, 9.9], [4, float("nan")]]
    >>> emstep.impute(rows).filled[4].round().tolist()
    [4.0, 8.0]
    """
    reading, rest = split_reading(options)
    table, effort, fixed = open_table(data, **reading), Effort(**rest), held_names(fixed)
    names, left_out = choose_columns(table, columns)
    variables = Variables(names)
    given = starting_values(start, partial(_values_in, variables))
    choices = {"command": "impute", "columns": columns, "start": start, "fixed": fixed, **reading}
    with (
        effort.running([data, *model_files(start)], choices, normal.TOL_PER_ROW) as settings,
        variables.placed(table),
    ):
        values = variables.read(table)
        with place(Dataset(values), Gaussian(), 1, effort.on_dask) as rows:
            fitted = normal.fit_normal(rows, start=given, fixed=fixed, settings=settings)
            found = normal.errors(fitted, rows, effort.n_jobs) if errors else None
    model, cells = StoredMixture(fitted, variables, table.has_header), Cells(data, table, variables, values)
    return NormalImputation(cells, left_out, draws, model, settings, found, effort.steps)


def _values_in(variables: Variables, path: str) -> dict[str, Any]:
    stored = read_model(path, {IMPUTER_KIND: imputer_from})
    check_same_columns(path, stored.variables, stored.named, variables)
    return normal.by_name(stored.mixture.params)
