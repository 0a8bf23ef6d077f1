"""Fit any model: choose a start, by a race if need be, and climb to the top."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.engine.climb import Climb
from emstep.engine.journal import State
from emstep.engine.problem import Problem
from emstep.engine.progress import ProgressBar
from emstep.engine.race import Race
from emstep.engine.results import Fit, Starts
from emstep.engine.settings import Settings
from emstep.engine.workers import Workers, single_threaded_blas
from emstep.errors import InputError


def fit(model: Any, data: Any, start: Any = None, **settings: Any) -> Fit:
    """Maximise the likelihood of `model` (see `Model`) on `data` by EM.

    Without `start`, several starts race. The keywords are the fields of `Settings`.
    """
    return solve(model, data, Settings(**settings), start)


def solve(model: Any, data: Any, settings: Settings, start: Any = None) -> Fit:
    """`fit`, for callers that already hold their `Settings`."""
    with working(settings, shares_cores=hasattr(model, "split")) as (workers, bar):
        problem = Problem(model, data, workers)
        state = settings.journal.begin() if settings.journal else None
        if state and (resumed := _resume(problem, state, start, settings)):
            climb, starts = resumed
        elif start is None:
            climb, starts = _choose_climb(problem, settings, bar)
        else:
            climb, starts = Climb(problem, start, settings), Starts()
        _finish(climb, starts, bar)
        result = replace(climb.result(), starts=starts)
        if start is None:
            result = replace(result, params=problem.hooks.arrange(result.params))
            if result.collapsed:  # the message names a component, which may have moved
                stats = problem.evaluate(result.params).stats
                result = replace(result, collapsed=problem.hooks.collapsed(result.params, stats))
    return result


@contextmanager
def working(settings: Settings, shares_cores: bool = True) -> Iterator[tuple[Workers, ProgressBar]]:
    """A job's threads and its bar. BLAS keeps its own threads only if the job leaves the cores to it."""
    blas = single_threaded_blas() if shares_cores else nullcontext()
    with Workers(settings.n_jobs) as workers, blas, ProgressBar(settings.progress) as bar:
        yield workers, bar


def _choose_climb(problem: Problem, settings: Settings, bar: ProgressBar) -> tuple[Climb, Starts]:
    hooks, rng = problem.hooks, np.random.default_rng(settings.seed)
    sample = hooks.subsample(problem.data, rng)
    n_starts = settings.n_init or hooks.n_starts(sample)
    starts = hooks.starts(sample, rng)
    if n_starts == 1:
        return Climb(
            problem, next(starts) if sample is problem.data else hooks.generalize(next(starts)), settings
        ), Starts()
    race = Race(
        settings,
        n_starts,
        0 if settings.n_init else hooks.most_starts(sample),
        (lambda _: bar.show(f"racing {race.n_tried} starts")) if bar.active else None,
    )
    if sample is problem.data:
        winner = race.first_sound(race.run(problem, starts, rng))
        return winner, race.summary(winner.point.objective)
    leaders = race.run(Problem(problem.model, sample, problem.workers), starts, rng)
    return race.play_off(problem, leaders), race.summary(leaders[0].point.objective)


def _resume(problem: Problem, state: State, template: Any, settings: Settings) -> tuple[Climb, Starts] | None:
    """None for the state of some other fit, as when another release took a search's fits in another order."""
    if template is None:
        rng = np.random.default_rng(settings.seed)
        template = next(problem.hooks.starts(problem.hooks.subsample(problem.data, rng), rng))
    try:
        climb = Climb.resumed(problem, state, template, settings)
        return None if climb is None else (climb, Starts(*map(int, state["starts"])))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the checkpoint is damaged ({error}); delete it to start again") from error


def _finish(climb: Climb, starts: Starts, bar: ProgressBar) -> None:
    callback, journal = climb.settings.callback, climb.settings.journal

    def record() -> None:
        if journal:
            journal.record(climb.state() | {"starts": list(starts)})

    def report(climb: Climb) -> None:
        while callback and climb.unseen and not climb.stopped:
            climb.stopped = callback(climb.unseen.pop(0)) is True
        if journal and journal.is_due():
            record()
        bar.show(f"update {len(climb.trace) - 1}, log-likelihood {climb.trace[-1]:.4f}")

    report(climb)
    climb.on_update = report if callback or journal or bar.active else None
    climb.advance(climb.settings.tol)
    record()
