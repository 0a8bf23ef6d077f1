"""The options for long and large fits: checkpoints and Dask."""

from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any

import click

from emstep.data.dask.client import open_client
from emstep.data.dataset import Dataset
from emstep.data.placement import place
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.families import Family
from emstep.shell.checkpoint import Checkpoint
from emstep.shell.family_options import is_model_file
from emstep.shell.options import Command
from emstep.shell.terminal import note

WITHOUT_EFFECT = {
    "checkpoint",
    "scheduler",
    "workers",
    "device",
    "threads",
    "as_json",
    "output",
    "with_errors",
    "n_draws",
}


def checkpoint_option(command: Command) -> Command:
    """Adds --checkpoint. It goes below `fitting_options`, and puts the journal into `fitting.settings()`."""

    @click.option(
        "--checkpoint",
        type=click.Path(dir_okay=False, path_type=Path),
        metavar="FILE",
        help="Save progress here, and resume from it.",
    )
    @wraps(command)
    def with_checkpoint(checkpoint: Path | None, **given: Any) -> None:
        if checkpoint is None:
            return command(**given)
        context, fitting = click.get_current_context(), given["fitting"]
        if fitting.trace:
            raise InputError("--trace prints every step from the start, so it cannot go with --checkpoint")
        arguments = [param.name for param in context.command.params if isinstance(param, click.Argument)]
        values = [context.params[str(name)] for name in arguments]
        files = [str(file) for value in values for file in (value if isinstance(value, tuple) else [value])]
        files = [
            str(file)
            for name in files
            for file in (sorted(Path(name).glob("[!.]*")) if Path(name).is_dir() else [name])
        ]
        options = {name: value for name, value in context.params.items() if name not in {*WITHOUT_EFFECT, *arguments}}
        inputs = [*files, *filter(is_model_file, fitting.start)]
        fitting.journal = journal = Checkpoint(checkpoint, inputs, {"command": context.info_name, **options})
        if journal.resumed:
            note(f"Resuming from {checkpoint}")
        try:
            command(**given)
        finally:
            journal.write()

    return with_checkpoint


def dask_options(command: Command) -> Command:
    """Adds --scheduler and --workers. The command receives `on_dask`, and runs with the client open."""

    @click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    @click.option("--workers", type=click.IntRange(1, 256), metavar="N", help="Run on N local Dask worker processes.")
    @wraps(command)
    def with_client(scheduler: str | None, workers: int | None, **given: Any) -> None:
        if scheduler and workers:
            raise InputError("give --scheduler or --workers, not both")
        with ExitStack() as stack:
            if scheduler or workers:
                stack.enter_context(open_client(scheduler, workers))
            command(on_dask=bool(scheduler or workers), **given)

    return with_client


def placed_rows(
    family: Family, values: Array, weights: Array | None, k: int, on_dask: bool, device: str = "cpu"
) -> Any:
    return place(Dataset(values, weights), family, k, on_dask, device)
