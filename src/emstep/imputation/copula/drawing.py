"""Multiple imputations of a whole table. They are made eight at a time, and only their fills are kept."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from emstep.data.scratch import array_beside, page_out
from emstep.engine import Settings
from emstep.engine.fitting import working
from emstep.imputation.copula.cases import Cases
from emstep.imputation.copula.ensemble import CopulaEnsemble
from emstep.imputation.copula.fitting import sample_of
from emstep.imputation.copula.model import Copulas, each_slice, slices_of
from emstep.imputation.copula.response import ResponseSampler, find_regression
from emstep.imputation.copula.sampler import Sampler
from emstep.kernels import Array
from emstep.kernels.lanes import WIDTH


def draw_tables(model: Copulas, cases: Cases, n_draws: int, settings: Settings) -> Iterator[Array]:
    """Copies of `cases.x`, which are the rows of the fit, with a draw in each unknown cell."""
    if not n_draws:
        return
    rng, slices = np.random.default_rng([model.seed, 0 if settings.seed is None else settings.seed]), slices_of(cases)
    ends = np.cumsum([0, *(np.count_nonzero(~np.isfinite(cases.x[rows])) for rows in slices)])
    sample, row_weights, weights = sample_of(cases, model.seed)
    groups = zip(model.ensembles, model.parts(sample), rng.spawn(len(model.ensembles)), strict=True)
    sources = [_samplers(ensemble, part, row_weights, weights == 0, own) for ensemble, part, own in groups]

    def draw_slice(
        samplers: Sequence[Sampler | ResponseSampler], out: Array, task: tuple[int, np.random.Generator]
    ) -> None:
        i, part = task[0], cases.take(slices[task[0]])
        fillers = [partial(sampler.draw, rng=task[1]) for sampler in samplers]
        out[:, ends[i] : ends[i + 1]] = model.completed(part, fillers, len(out))[part.unknown].T
        page_out(cases.x, out)

    for done in range(0, n_draws, WIDTH):
        with working(settings) as (workers, _):
            samplers = workers.map(next, sources)
        cells = array_beside(cases.x, (min(WIDTH, n_draws - done), ends[-1]))
        each_slice(partial(draw_slice, samplers, cells), list(enumerate(rng.spawn(len(slices)))), settings, "drawing")
        for own in cells:
            yield _with_cells(cases.x, slices, np.split(own, ends[1:-1]))


def _samplers(
    ensemble: CopulaEnsemble, cases: Cases, row_weights: Array, unseen: Array, rng: np.random.Generator
) -> Iterator[Sampler | ResponseSampler]:
    """Each is good for eight draws. The bootstrap is Rubin's Bayesian one, which loses no row and so no rare level."""

    def refitted() -> Sampler:
        weights = row_weights[:, None] * rng.standard_exponential((len(row_weights), WIDTH))
        return Sampler(ensemble, cases, weights / weights.mean(0), rng)

    sampler = refitted()
    completed = sampler.draw(cases, rng)[:, :, 0]
    regression = find_regression(ensemble, completed, ~cases.unknown, unseen.astype(float))
    while True:
        yield sampler if regression is None else ResponseSampler(sampler, regression, row_weights, rng)
        sampler = refitted()


def _with_cells(x: Array, slices: Sequence[slice], cells: Sequence[Array]) -> Array:
    out = array_beside(x, x.shape)
    for rows, own in zip(slices, cells, strict=True):
        out[rows] = x[rows]
        out[rows][~np.isfinite(x[rows])] = own
        page_out(x)
    return out
