"""A table's family and columns, as regressions if predictors or lags are asked for."""

from collections.abc import Sequence
from typing import Any

from emstep.data.predictors import predictor_names, regressed
from emstep.data.tables import Table
from emstep.errors import InputError
from emstep.latent.family_choice import Chosen, choose_family


def choose_with_predictors(
    table: Table,
    columns: Sequence[str] | None = None,
    *,
    predictors: Any = None,
    lags: int | None = None,
    exclude: Sequence[str] = (),
    **choice: Any,
) -> Chosen:
    """`choose_family`, with each part that has a link regressed on `predictors` and on its own last `lags` rows."""
    names = predictor_names(table, table.names, predictors)
    table.screen(names)
    if both := [name for name in names if name in map(table.find, columns or ())]:
        raise InputError(f"column {both[0]!r} cannot be both modelled and a predictor")
    family, variables, left_out = choose_family(table, columns, exclude=[*exclude, *names], **choice)
    return Chosen(*regressed(family, variables, table, names, lags), left_out)
