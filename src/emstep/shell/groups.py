"""One fit for each group of a table's rows: `--by` and `by=`."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from emstep.data.names import count_of, listing
from emstep.data.output import Content
from emstep.data.tables import columns_writer, open_table, split_reading
from emstep.diagnostics import Diagnostic, Doubt, Reading
from emstep.engine.fitting import working
from emstep.engine.settings import Settings
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.latent.search import FAILURES
from emstep.shell.group_tables import Division
from emstep.shell.model_file import model_text
from emstep.shell.result import MODEL_FILE, Listing, Result, SavedResult, TextTable

if TYPE_CHECKING:
    from emstep.shell.report.view import View

GROUPS_KIND = "groups"
GROUPS_FILE = "groups.csv"
THREADED_ROWS = 2000  # in the average group; smaller fits are mostly Python, which threads only slow down
MOST_LISTED = 12  # groups in a summary; more get the quartiles of their estimates
MOST_ESTIMATES = 10  # in a summary, which should fit a screen
HEAVY_TAILED_NAMES = {"mean": "centre", "variance": "scale"}
NOT_BY_GROUP = ("checkpoint", "trace", "workers", "scheduler", "lengths")

Fitter = TypeVar("Fitter", bound=Callable[..., Any])


class FailedGroups(Doubt):
    """Some groups have no result."""


class NotConverged(Doubt):
    """Some groups' fits stopped at the limit of updates."""


def takes_groups(job: Fitter) -> Fitter:
    """Gives a job's public function the keyword `by`. Its results must have `by_row`, `estimates` and `model_text`."""

    @wraps(job)
    def grouped(data: Any, *arguments: Any, by: str | None = None, **options: Any) -> Any:
        if by is None:
            return job(data, *arguments, **options)
        if refused := [name for name in NOT_BY_GROUP if options.get(name) is not None and options[name] is not False]:
            raise InputError(f"--{refused[0]} cannot go with --by")
        return GroupedFits(data, by, lambda _, table, **rest: job(table, *arguments, **rest), options)

    return cast(Fitter, grouped)


class GroupedRows(Result):
    """A job's result for each group of a table.

    `groups` has the results by name, and `failures` the reason for each group that has none. `rows` has the columns
    that the results add or fill, such as "cluster", for all the rows in the table's order.
    """

    def __init__(self, data: Any, by: str, job: Callable[..., Any], options: dict[str, Any]) -> None:
        """`job` takes a group's name, its table and the options."""
        reading, options = split_reading(options)
        alone = isinstance(data, (list, tuple)) and len(data) == 1 and isinstance(data[0], (str, Path))
        self.division = division = Division(open_table(data[0] if alone else data, **reading), by)
        names, n_jobs = list(division.tables), options.get("n_jobs")
        threaded = len(names) > 1 and division.whole.n_rows >= THREADED_ROWS * len(names)
        self.groups: dict[str, Any] = {}
        self.failures: dict[str, str] = {}
        self._by_row: dict[str, Any] = {}
        errors: list[Exception] = []

        def attempt(name: str) -> tuple[str, Any, Any]:
            """Results are lazy, and a row that a model cannot take must fail its own group only."""
            try:
                result = job(name, division.tables[name], **options | ({"n_jobs": 1} if threaded else {}))
                result.one_of_many = len(names) > MOST_LISTED
                return name, result, result.by_row()
            except (InputError, *FAILURES) as error:
                return name, None, error

        def keep(outcome: tuple[str, Any, Any]) -> None:
            name, result, rows = outcome
            if result is None:
                self.failures[name] = str(rows)
                errors.append(rows)
            else:
                self.groups[name], self._by_row[name] = result, rows
            done = len(self.groups) + len(errors)
            bar.show(f"group {done} of {len(names)}", done / len(names))

        with working(Settings(n_jobs=n_jobs if threaded else 1, progress=options.get("progress", True))) as (pool, bar):
            pool.feed(attempt, names, keep)
        if not self.groups:
            raise errors[0]

    @cached_property
    def _columns_by_file(self) -> dict[str, dict[str, Array]]:
        parts: dict[str, dict[str, list[tuple[Array, Array]]]] = {}
        for name, files in self._by_row.items():
            for file, columns in files.items():
                for column, values in columns.items():
                    parts.setdefault(file, {}).setdefault(column, []).append((self.division.tables[name].rows, values))
        n_rows = self.division.whole.n_rows
        return {
            file: {name: _gathered(own, n_rows) for name, own in columns.items()} for file, columns in parts.items()
        }

    @property
    def rows(self) -> dict[str, Array]:
        return next(iter(self._columns_by_file.values()))

    @property
    def notes(self) -> list[Diagnostic]:  # type: ignore[override]
        """Each kind of the groups' own notes stands once."""
        whole, by = self.division.whole, self.division.by
        notes: list[Diagnostic] = [*whole.notes]
        if len(blank := self.division.ungrouped):
            first = whole.place(int(blank[0]), by)
            notes.append(Reading(f"{count_of(len(blank), 'row')} with no group got no result; the first is {first}."))
        kinds: dict[type[Diagnostic], dict[str, str]] = {FailedGroups: self.failures} if self.failures else {}
        for name in self.groups:
            for note in self._notes_of(name):
                kinds.setdefault(type(note), {}).setdefault(name, note)
        for kind, texts in kinds.items():
            (name, text), *others = texts.items()
            more = (
                f" Likewise in {count_of(len(others), 'more group')}: {listing(list(texts)[1:], 5)}." if others else ""
            )
            notes.append(
                kind(
                    f"{'No result for group' if kind is FailedGroups else 'Group'} {name!r}: {text.rstrip('.')}.{more}"
                )
            )
        return notes

    def _notes_of(self, name: str) -> list[Diagnostic]:
        return list(self.groups[name].notes)

    def summary(self) -> Iterator[str | TextTable | Listing]:
        yield Listing(next(iter(self.files().values())))

    def to_dict(self) -> dict[str, Any]:
        groups = {name: result.to_dict() for name, result in self.groups.items()}
        total = sum(own["log_likelihood"] for own in groups.values())
        return {"log_likelihood": total, "by": self.division.by, "groups": groups, "failures": self.failures}

    def files(self) -> dict[str, Content]:
        writer, fills = self.division.whole.writer, next(iter(self.groups.values())).fills_cells
        return {name: writer(filled=own) if fills else writer(own) for name, own in self._columns_by_file.items()}


class GroupedFits(GroupedRows, SavedResult):
    """What a job returns with `by`. Beside `groups`, `failures` and `rows`, its `table` has a row for each group.

    >>> import emstep
    >>> counts = {"site": list("aaaabbbb"), "x": [0, 1, 20, 21, 60, 62, 3, 5]}
    >>> found = emstep.cluster(counts, 2, family="poisson", by="site")
    >>> found.rows["cluster"].tolist(), found.table["k"]
    ([1, 1, 2, 2, 2, 2, 1, 1], [2, 2])
    """

    @cached_property
    def estimates_by_group(self) -> dict[str, dict[str, Any]]:
        estimates = {name: result.estimates() for name, result in self.groups.items()}
        # Where only some groups are heavy-tailed, the normal ones use the same names, so that their estimates line up.
        known = {column for own in estimates.values() for column in own}

        def aligned(column: str) -> str:
            kind, _, rest = column.partition("_")
            other = f"{HEAVY_TAILED_NAMES.get(kind, kind)}_{rest}"
            return other if other in known else column

        return {name: {aligned(column): value for column, value in own.items()} for name, own in estimates.items()}

    @cached_property
    def table(self) -> dict[str, list[Any]]:
        """By column, as `pandas.DataFrame` takes it."""
        tables, estimates = self.division.tables, self.estimates_by_group
        longest_first = sorted(estimates.values(), key=len, reverse=True)
        columns: dict[str, list[Any]] = {"group": list(tables), "rows": [table.n_rows for table in tables.values()]}
        for column in {column: None for own in longest_first for column in own}:
            columns[column] = [estimates.get(name, {}).get(column) for name in tables]
        notes = {name: " ".join(self._notes_of(name)) for name in self.groups} | self.failures
        return columns | {"note": [notes[name] for name in tables]}

    def _notes_of(self, name: str) -> list[Diagnostic]:
        stopped = (
            [] if self.estimates_by_group[name]["converged"] else [NotConverged("Not converged; raise --max-iter.")]
        )
        return [*self.groups[name].notes, *stopped]

    def answer(self) -> str:
        whole, failed = self.division.whole, f"; {len(self.failures)} failed" if self.failures else ""
        fitted = f"{count_of(len(self.groups), 'group')} by {self.division.by} fitted{failed}"
        counts = [own["k"] for own in self.estimates_by_group.values() if "k" in own]
        tally = ", ".join(f"k = {k} in {counts.count(k)}" for k in sorted(set(counts)))
        return f"{whole.source}: {whole.n_rows} rows, {fitted}" + (f" ({tally})." if tally else ".")

    def numbers(self) -> dict[str, Array]:
        """The table's columns of numbers, with NaN where a group has none."""
        skipped = ("group", "note", "converged")
        return {name: np.array(column, float) for name, column in self.table.items() if name not in skipped}

    def overview(self) -> TextTable:
        """A column for each of a few groups, or the spread over many."""
        numbers = list(self.numbers().items())[: MOST_ESTIMATES + 4]
        if len(self.table["group"]) <= MOST_LISTED:
            rows = [[name, *("" if np.isnan(x) else x for x in own.tolist())] for name, own in numbers]
            return TextTable([self.division.by, *self.table["group"]], rows)
        rows = [[name, *np.nanquantile(own, [0, 0.25, 0.5, 0.75, 1]).tolist()] for name, own in numbers]
        return TextTable(["over the groups", "least", "quartile 1", "median", "quartile 3", "most"], rows)

    def summary(self) -> Iterator[str | TextTable]:
        yield self.answer() + "\n"
        yield self.overview()
        yield f"\n--json has every estimate of every group, and so has {GROUPS_FILE} with -o."

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"converged": all(own["converged"] for own in self.estimates_by_group.values())}

    def model_text(self) -> str:
        models = {name: json.loads(result.model_text()) for name, result in self.groups.items()}
        return model_text(GROUPS_KIND, {"by": self.division.by, "models": models})

    def files(self) -> dict[str, Content]:
        return {MODEL_FILE: self.model_text(), GROUPS_FILE: columns_writer(self.table), **super().files()}

    def view(self) -> "View":
        from emstep.shell.report.groups import GroupsView

        return GroupsView(self)


def group_predictor(
    predictor: Callable[[dict[str, Any]], Callable[..., Any]], document: Mapping[str, Any]
) -> Callable[..., GroupedRows]:
    """Applies each model in a file of groups to its own group. `predictor` is that of the models' kind."""
    by, models = str(document["by"]), {name: predictor(own) for name, own in document["models"].items()}

    def predict(name: str, table: Any, **options: Any) -> Any:
        if name not in models:
            raise InputError(f"{table.source}: there is no model for this group")
        return models[name](table, **options)

    return lambda data, **options: GroupedRows(data, by, predict, options)


def _gathered(parts: list[tuple[Array, Array]], n_rows: int) -> Array:
    """The groups' (rows, values) as one column, with NaN or None in the rows of no group."""
    rows, values = map(np.concatenate, zip(*parts, strict=True))
    if len(rows) == n_rows:
        column = np.empty_like(values)
    else:
        column = np.full(n_rows, np.nan if values.dtype.kind == "f" else None)
    column[rows] = values
    return column
