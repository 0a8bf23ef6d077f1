"""Fit any model: choose a start, by a race if need be, and climb to the top."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from emstep.engine.climb import Climb, Climbs
from emstep.engine.problem import Problem
from emstep.engine.progress import ProgressBar
from emstep.engine.race import Race
from emstep.engine.results import Fit, Starts
from emstep.engine.resuming import resumed, state_of
from emstep.engine.settings import Settings
from emstep.engine.workers import Workers, single_threaded_blas


def fit(model: Any, data: Any, start: Any = None, **settings: Any) -> Fit:
    """Maximise the likelihood of `model` (see `Model`) on `data` by EM.

    `start` is the parameters to begin from; without it, several starts race. The keywords are `n_init`, `tol`,
    `max_iter`, `accelerate`, `seed`, `n_jobs`, `callback` and `progress` (see `Settings`).

    >>> class MeanWithTwoMissing:
    ...     def expect(self, mean, seen):
    ...         return sum(seen) + 2 * mean, -sum((x - mean) ** 2 for x in seen) / 2
    ...     def maximize(self, mean, total):
    ...         return total / 4
    >>> round(fit(MeanWithTwoMissing(), [5, 11], start=0.0).params, 3)
    8.0
    """
    return solve(model, data, Settings(**settings), start)


def solve(model: Any, data: Any, settings: Settings, start: Any = None) -> Fit:
    """`fit`, for callers that already hold their `Settings`."""
    with working(settings, shares_cores=hasattr(model, "split")) as (workers, bar):
        problem = Problem(model, data, workers)
        state = settings.checkpoint.begin() if settings.checkpoint else None
        if state and (
            earlier := resumed(problem, state, _any_start(problem, settings) if start is None else start, settings)
        ):
            climb, starts = earlier
        elif start is None:
            climb, starts = _choose_climb(problem, settings, bar)
        else:
            climb, starts = Climb(problem, start, settings), Starts()
        _finish(climb, starts, settings, bar)
        result = replace(climb.result(), starts=starts)
        if start is None:
            result = replace(result, params=problem.hooks.arrange(result.params))
            if result.collapsed:  # the message names a component, which may have moved
                stats = problem.evaluate(result.params).stats
                result = replace(result, collapsed=problem.collapsed(result.params, stats)[0])
    return result


def climb_each(model: Any, data: Any, starts: Sequence[Any], settings: Settings) -> list[Fit | None]:
    """A fit from every start, with no race, callback or checkpoint. None where the climb failed."""
    with working(settings, shares_cores=hasattr(model, "split")) as (workers, _):
        climbs = Climbs(Problem(model, data, workers), starts, replace(settings, callback=None))
        climbs.advance(settings.tol)
        climbs.collapsed()  # in batches, for `result` to look up
        return [None if row in climbs.errors else climbs[row].result() for row in range(len(climbs))]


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
        start = next(starts) if sample is problem.data else hooks.generalize(next(starts))
        return Climb(problem, start, settings), Starts()
    race = Race(
        settings,
        n_starts,
        0 if settings.n_init else hooks.most_starts(sample),
        (lambda: bar.show(f"racing {race.n_tried} starts")) if bar.active else None,
    )
    if sample is problem.data:
        winner = race.first_sound(race.run(problem, starts, rng))
        return winner, race.summary(winner.objective)
    leaders = race.run(Problem(hooks.on_subsample(sample), sample, problem.workers), starts, rng)
    return race.play_off(problem, leaders), race.summary(leaders[0].objective)


def _any_start(problem: Problem, settings: Settings) -> Any:
    rng = np.random.default_rng(settings.seed)
    return next(problem.hooks.starts(problem.hooks.subsample(problem.data, rng), rng))


def _finish(climb: Climb, starts: Starts, settings: Settings, bar: ProgressBar) -> None:
    callback, checkpoint = settings.callback, settings.checkpoint

    def report() -> bool:
        stopped = False
        while callback and (unseen := climb.climbs.unseen[climb.row]) and not stopped:
            stopped = callback(unseen.pop(0)) is True
        if checkpoint and checkpoint.is_due():
            checkpoint.record(state_of(climb, starts))
        bar.show(f"update {len(climb.trace) - 1}, log-likelihood {climb.trace[-1]:.4f}")
        return stopped

    climb.check()
    climb.climbs.on_update = report if callback or checkpoint or bar.active else None
    if not (climb.climbs.on_update and report()):
        climb.advance(settings.tol)
    climb.climbs.on_update = None
    if checkpoint:
        checkpoint.record(state_of(climb, starts))
