"""A model's coefficients as a table, with Wald intervals and tests."""

from math import erfc, nan, sqrt
from typing import NamedTuple

from emstep.families.columns import COEFFICIENT, Lines

Z_95 = 1.959963984540054


class Coefficient(NamedTuple):
    """A row of the table. Where there is no standard error, the last four are NaN."""

    component: int
    term: str
    estimate: float
    standard_error: float
    low: float
    """The ends of the 95% interval."""
    high: float
    p_value: float
    """Of a two-sided test that it is zero."""


def coefficient_table(lines: Lines, errors: Lines, *, first: int = 1) -> list[Coefficient]:
    """From a model's lines and those of its standard errors. Components are numbered from `first`."""
    rows = []
    for (name, term, values), (_, _, own) in zip(lines, errors, strict=True):
        for c, (value, error) in enumerate(
            zip(values.tolist(), own.tolist(), strict=True) if name == COEFFICIENT else ()
        ):
            error = error if error > 0 else nan
            bounds = value - Z_95 * error, value + Z_95 * error
            if value == value and (value or error == error):  # a baseline is zero by definition
                rows.append(Coefficient(first + c, term, value, error, *bounds, erfc(abs(value / error) / sqrt(2))))
    return sorted(rows, key=lambda row: row.component)


def coefficient_cells(rows: list[Coefficient], noun: str) -> tuple[list[str], list[list[str]]]:
    """A header and rows of text."""

    def cells(row: Coefficient) -> list[str]:
        p_value = "<0.0001" if row.p_value < 1e-4 else f"{row.p_value:.2g}"
        tested = [f"{row.standard_error:.3g}", f"{row.low:.4g} to {row.high:.4g}", p_value]
        return [row.term, str(row.component), f"{row.estimate:.5g}", *(tested if row.low == row.low else [""] * 3)]

    return [COEFFICIENT, noun, "estimate", "error", "95% interval", "p"], list(map(cells, rows))
