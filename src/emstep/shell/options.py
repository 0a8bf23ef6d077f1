"""The options that every fitting command shares."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from emstep.data.output import Content, PathLike, refuse_overwriting, write_files
from emstep.engine import Settings, Step
from emstep.engine.settings import Recorder
from emstep.engine.values import flatten
from emstep.shell.effort import fit_fields as fit_fields
from emstep.shell.effort import fit_line as fit_line
from emstep.shell.terminal import note, say_table

Command = Callable[..., None]

MODEL_FILE = "model.json"
INPUT = click.Path(exists=True, dir_okay=False, allow_dash=True)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
output_option = click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Write the results here."
)
threads_option = click.option("--threads", type=click.IntRange(1), metavar="N", help="Threads [default: every core].")


@dataclass
class Fitting:
    """The shared options as given, and the steps recorded for `--trace`."""

    start: tuple[str, ...]
    fix: tuple[str, ...]
    trace: bool
    starts: int | None
    max_iter: int
    tol: float | None
    threads: int | None
    seed: int
    as_json: bool
    output: Path | None
    steps: list[Step] = field(default_factory=list, init=False)
    journal: Recorder | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        """`--fix NAME=VALUES` is short for `--start NAME=VALUES --fix NAME`."""
        self.start += tuple(entry for entry in self.fix if "=" in entry)
        self.fix = tuple(name for entry in self.fix for name in re.findall(r"([^=,]+)=", entry) or [entry])

    def settings(self, default_tol: float = Settings.tol) -> Settings:
        return Settings(
            tol=default_tol if self.tol is None else self.tol,
            max_iter=self.max_iter,
            accelerate=not self.trace,
            n_init=self.starts,
            seed=self.seed,
            n_jobs=self.threads,
            callback=self.steps.append if self.trace else None,
            checkpoint=self.journal,
        )

    def say_trace(self, names: Sequence[str], values: Callable[[Any], Iterable[float]] = flatten) -> None:
        """The table of plain EM steps, with a column for each of `values(params)`."""
        rows = [
            [step.iteration, f"{step.log_likelihood:.6f}", *(f"{value:.6f}" for value in values(step.params))]
            for step in self.steps
        ]
        say_table(["step", "log-likelihood", *names], rows)


def fitting_options(command: Command) -> Command:
    """Adds the shared options to a click command, which receives them as one argument, `fitting`."""

    @wraps(command)
    def gathered(**given: Any) -> None:
        shared = {option.name: given.pop(option.name) for option in fields(Fitting) if option.init}
        command(fitting=Fitting(**shared), **given)

    options = [
        click.option("--start", multiple=True, metavar="NAME=VALUES|FILE", help="Starting values, or a model file."),
        click.option("--fix", multiple=True, metavar="NAME[=VALUES]", help="Hold a parameter at its start."),
        click.option("--trace", is_flag=True, help="Take plain EM steps and print each one."),
        click.option("--starts", type=click.IntRange(1, 100_000), metavar="N", help="Starts to race; 1 for no race."),
        click.option("--max-iter", type=click.IntRange(0), default=Settings.max_iter, metavar="N", show_default=True),
        click.option("--tol", type=click.FloatRange(0), metavar="GAIN", help="Stop when less than this is left."),
        click.option("--seed", type=click.IntRange(0), default=Settings.seed, metavar="N", show_default=True),
        threads_option,
        json_option,
        output_option,
    ]
    decorated: Command = gathered
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def check_output(directory: Path | None, names: Iterable[str], inputs: Iterable[PathLike | None]) -> None:
    """Refuse before a long fit, not after it."""
    if directory is not None:
        refuse_overwriting([directory / name for name in names], inputs)


def write_output(directory: Path, files: Mapping[str, Content], inputs: Iterable[PathLike | None]) -> None:
    write_files({directory / name: content for name, content in files.items()}, inputs)
    note(f"Wrote {', '.join(files)} to {directory}")
