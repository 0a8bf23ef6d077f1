"""What the commands that fit a family print."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from emstep.data.names import count_of, listing
from emstep.data.scratch import row_slices
from emstep.data.tables import Table
from emstep.data.variables import Variables
from emstep.engine import StandardErrors
from emstep.engine.values import Array
from emstep.families import Family
from emstep.families.catalogue import family_fields, parts_of
from emstep.families.family import Lines
from emstep.mixture.fitted import FittedMixture
from emstep.shell.options import Fitting, fit_fields, fit_line
from emstep.shell.terminal import note, say, say_table

if TYPE_CHECKING:
    from emstep.hmm.fitted import FittedHmm

MOST_LINES = 60

Fitted: TypeAlias = "FittedMixture | FittedHmm"


def family_text(family: Family) -> str:
    """Such as "gaussian (full)" or "poisson + categorical"."""
    options = [(part.name, part.options().get("covariance")) for part, _ in parts_of(family)]
    return " + ".join(f"{name} ({form})" if form else name for name, form in options)


def count_missing(values: Array) -> Array:
    """By column."""
    return sum((np.isnan(values[rows]).sum(0) for rows in row_slices(values)), np.zeros(values.shape[1], int))


def notes_of(fitted: Fitted, errors: StandardErrors | None) -> list[str]:
    return [text for text in (*fitted.notes, errors and errors.note) if text]


def say_columns(family: Family, variables: Variables) -> None:
    for part, positions in parts_of(family):
        say(f"Columns used ({part.name}): {listing([variables.columns[j] for j in positions], 30)}")


def say_data(table: Table, family: Family, variables: Variables, n_missing: int) -> None:
    holes = f", {n_missing} missing cells" if n_missing else ""
    say(f"{table.source}: {table.n_rows} rows{holes}")
    say_columns(family, variables)


def say_left_out(left_out: Mapping[str, str], fitting: Fitting) -> None:
    """On stderr, if stdout holds JSON."""
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name, why in left_out.items() if why == reason]
        (note if fitting.as_json else say)(f"Left out ({reason}): {listing(names, 30)}")


def model_fields(
    fitted: Fitted, variables: Variables, errors: StandardErrors | None, fitting: Fitting, left_out: Mapping[str, str]
) -> dict[str, Any]:
    """The keys of `--json` that mixtures and hidden Markov models share."""
    assert fitted.fit is not None
    describe = fitted.family.describe
    document = fit_fields(fitted.fit) | {
        "k": fitted.k,
        "bic": fitted.bic,
        "n_parameters": fitted.n_parameters,
        "family": family_fields(fitted.family),
        **variables.fields(),
        "left_out": left_out,
        **fitted.params.by_name(describe),
        "notes": notes_of(fitted, errors),
    }
    if errors:
        document["standard_errors"] = errors.errors.by_name(describe)
    if fitting.trace:
        document["trace"] = [{"log_likelihood": s.log_likelihood, **s.params.by_name(describe)} for s in fitting.steps]
    return document


def say_model(
    fitted: Fitted, noun: str, lines_of: Callable[[Any], Lines], errors: StandardErrors | None, fitting: Fitting
) -> None:
    """Any trace, the fit, and the parameters with a column per component."""
    assert fitted.fit is not None
    lines, k = lines_of(fitted.params), fitted.k
    if fitting.trace:
        say()
        names = [f"{name} {column}".strip() + f" [{c + 1}]" for name, column, _ in lines for c in range(k)]
        fitting.say_trace(names, lambda params: np.concatenate([values for *_, values in lines_of(params)]))
    say(f"\n{count_of(k, noun)}, {family_text(fitted.family)}. BIC {fitted.bic:.2f}.")
    say(fit_line(fitted.fit) + "\n")
    rows = [[f"{name} {column}".strip(), *map(float, values)] for name, column, values in lines[:MOST_LINES]]
    for row, (_, _, own) in zip(rows, lines_of(errors.errors) if errors else (), strict=False):
        row[1:] = [f"{x:.6g} ({error:.2g})" if error > 0 else x for x, error in zip(row[1:], own, strict=True)]
    say_table([noun, *(str(number + 1) for number in range(k))], rows)
    if len(lines) > MOST_LINES:
        say(f"... and {len(lines) - MOST_LINES} more lines; --json has them all")
