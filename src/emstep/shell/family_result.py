"""What the results of fitting a family have in common, whether its components are clusters or hidden states."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from emstep.data.names import count_of, listing
from emstep.data.scratch import row_slices
from emstep.data.variables import Variables
from emstep.engine import StandardErrors, Step
from emstep.engine.values import Array
from emstep.families import Family
from emstep.families.catalogue import family_fields
from emstep.families.columns import COEFFICIENT, Lines, Marginal
from emstep.latent.roles import Roles
from emstep.shell.coefficients import coefficient_cells, coefficient_table
from emstep.shell.effort import fit_fields, fit_line, trace_table
from emstep.shell.result import TextTable

MOST_LINES = 60  # of parameters in a summary: about one screen
MOST_NAMES = 30  # of columns in a line of a summary


def count_missing(values: Array, is_missing: Callable[[Array], Array] = np.isnan) -> Array:
    """By column."""
    return sum((is_missing(values[rows]).sum(0) for rows in row_slices(values)), np.zeros(values.shape[1], int))


def size_line(source: str, n_rows: int, n_missing: int) -> str:
    return f"{source}: {n_rows} rows" + (f", {n_missing} missing cells" if n_missing else "")


def column_lines(
    family: Family, variables: Variables, left_out: Mapping[str, str], most: int = MOST_NAMES
) -> Iterator[str]:
    """Which columns each family models, and why the others are not used."""
    for part, positions, _ in family.parts():
        names, n_own = [variables.columns[j] for j in positions], len(positions) - part.n_predictors
        predictors = f"; predictors: {listing(names[n_own:], most)}" * bool(part.n_predictors)
        yield f"Columns used ({part.stem}): {listing(names[:n_own], most)}{predictors}"
    yield from left_out_lines(left_out, most)


def left_out_lines(left_out: Mapping[str, str], most: int = MOST_NAMES) -> Iterator[str]:
    for reason in dict.fromkeys(left_out.values()):
        yield f"Left out ({reason}): {listing([name for name, why in left_out.items() if why == reason], most)}"


def marginals_of(family: Family, params: Any, variables: Variables, values: Array | None = None) -> list[Marginal]:
    """The family's marginals. A column of two words is named with the word whose probability is shown."""
    words = {name: labels[-1] for name, labels in variables.labels.items()}
    marginals = family.marginals(params, variables.columns, values)
    return [own._replace(name=f"{own.name}: {words[own.name]}") if own.name in words else own for own in marginals]


def role_lines(roles: Roles, most: int = MOST_NAMES) -> Iterator[str]:
    if roles.covariates:
        yield f"Covariates: {listing(roles.covariates.columns, most)}"
    if roles.labels:
        yield f"Known classes: {listing(roles.labels.columns)}"
    if roles.subjects:
        yield f"One cluster for each {roles.subjects!r}"


def class_column(fitted: Any, labels: Array) -> dict[str, Array]:
    """The name of each row's class, from its component, if the model has names. Noise has none."""
    return (
        {"class": np.array([*fitted.roles.class_names(fitted.k), None], object)[labels]} if fitted.roles.labels else {}
    )


def model_fields(
    fitted: Any,
    variables: Variables,
    left_out: Mapping[str, str],
    errors: StandardErrors | None,
    steps: Sequence[Step],
    notes: Sequence[str],
) -> dict[str, Any]:
    """The keys of `--json` that mixtures and hidden Markov models share. `steps` are those of `--trace`."""
    describe = fitted.family.describe
    document = fit_fields(fitted.fit) | {
        "k": fitted.k,
        "bic": fitted.bic,
        "n_parameters": fitted.n_parameters,
        "family": family_fields(fitted.family),
        **variables.fields(),
        "left_out": left_out,
        **fitted.params.by_name(describe),
        "notes": notes,
    }
    if design := fitted.roles.design:
        document |= {"covariates": design.names, "covariate_terms": design.terms}
    if fitted.roles.labels:
        document["classes"] = fitted.roles.class_names(fitted.k)
    if errors:
        document["standard_errors"] = errors.errors.by_name(describe)
        if rows := coefficient_table(*(fitted.lines(own, variables.columns) for own in (fitted.params, errors.errors))):
            document["coefficient_table"] = [row._asdict() for row in rows]
    if steps:
        document["trace"] = [{"log_likelihood": s.log_likelihood, **s.params.by_name(describe)} for s in steps]
    return document


def model_summary(
    fitted: Any,
    noun: str,
    lines_of: Callable[[Any], Lines],
    errors: StandardErrors | None,
    steps: Sequence[Step],
    origin: str = "",
) -> Iterator[str | TextTable]:
    """Any trace, the fit, and the parameters with a column per component."""
    lines, k = lines_of(fitted.params), fitted.k
    if steps:
        names = [f"{name} {column}".strip() + f" [{c + 1}]" for name, column, _ in lines for c in range(k)]
        yield ""
        yield trace_table(steps, names, lambda params: np.concatenate([values for *_, values in lines_of(params)]))
    yield f"\n{count_of(k, noun)}, {fitted.family.caption()}. BIC {fitted.bic:.2f}."
    yield fit_line(fitted.fit, origin) + "\n"
    error_lines = lines_of(errors.errors) if errors else []
    if coefficients := coefficient_table(lines, error_lines) if errors else []:
        lines, error_lines = ([line for line in own if line[0] != COEFFICIENT] for own in (lines, error_lines))
    rows = [[f"{name} {column}".strip(), *map(float, values)] for name, column, values in lines[:MOST_LINES]]
    for row, (_, _, own) in zip(rows, error_lines, strict=False):
        row[1:] = [f"{x:.6g} ({error:.2g})" if error > 0 else x for x, error in zip(row[1:], own, strict=True)]
    classes = [["class", *map(str, fitted.roles.class_names(k))]] if fitted.roles.labels else []
    yield TextTable([noun, *(str(number + 1) for number in range(k))], classes + rows)
    if coefficients:
        yield ""
        yield TextTable(*coefficient_cells(coefficients[:MOST_LINES], noun))
    if n_hidden := max(0, len(lines) - MOST_LINES) + max(0, len(coefficients) - MOST_LINES):
        yield f"... and {n_hidden} more lines; --json has them all"


def estimates_of(fitted: Any, lines: Lines) -> dict[str, Any]:
    """A fit as one row of a table, with a column for each parameter of each component."""
    fit = {"k": fitted.k, "log_likelihood": fitted.log_likelihood, "bic": fitted.bic, "converged": fitted.converged}
    names = ["_".join([*name.split(), *([column] if column else [])]) for name, column, _ in lines]
    by_line = zip(names, (values.tolist() for *_, values in lines), strict=True)
    return fit | {f"{name}_{c}": value for name, values in by_line for c, value in enumerate(values, 1)}
