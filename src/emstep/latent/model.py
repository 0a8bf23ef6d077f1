"""What a mixture and a hidden Markov model have in common as models for the engine."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from emstep.engine import charts
from emstep.engine.charts import Chart
from emstep.engine.values import Array, map_leaves
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.priors import Prior
from emstep.latent.prior import Probabilities

N_STARTS = 16  # in a race's first heat; fewer miss the best optimum more often
MOST_STARTS = 200  # in all its heats, however cheap they are
N_MOVES = 8  # revisions of the leader in each later heat
EMPTY = 1e-9  # the share of the rows below which a component counts as empty


class LatentModel:
    """k components of a `family`, and `priors` that say how likely each row is to come from each.

    Parameters are a `Params`: a value for each prior, and last the family's parameters. Statistics are laid out alike,
    and have `counts`, each component's expected rows. The family is bound to data of total weight `n_rows`. Every start
    takes the values in `start`, by name, and those named in `fixed` are held there.

    A subclass adds the E-step, the starts and their budget (see `engine.model`).
    """

    Params: ClassVar[Any]
    noun: ClassVar[str] = "component"
    simpler: ClassVar[str] = "family"
    """What to simplify if a fit degenerates."""
    rows_per_weight = 1.0
    """Below 1 on a weighted sample, where a sliver through three rows would pass for one through a hundred."""
    drops_failed_climbs = True

    def __init__(
        self,
        family: Family,
        k: int,
        n_rows: float,
        priors: Sequence[Probabilities],
        start: Mapping[str, Any] | None = None,
        fixed: frozenset[str] = frozenset(),
        component_prior: Prior | None = None,
    ) -> None:
        self.family, self.k, self.n_rows, self.fixed, start = family.grouped(k), k, n_rows, fixed, start or {}
        own = [prior.name for prior in priors]
        if unknown := sorted((start.keys() | fixed) - {*own, *family.parameter_names}):
            names = ", ".join([*own, *family.parameter_names])
            raise InputError(f"this model has no parameter {unknown[0]!r}; it has {names}")
        self.priors: list[Any] = [prior.guided(start.get(prior.name), prior.name in fixed) for prior in priors]
        self.given = {name: family.read(name, value, k) for name, value in start.items() if name not in own}
        """The family's parameters that were given."""
        if unset := sorted(fixed - {*self.given, *(prior.name for prior in self.priors if prior.given is not None)}):
            raise InputError(f"{unset[0]} cannot be held fixed without a starting value")
        self.component_prior = component_prior or Prior()
        self._starter: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """The model travels to workers, and the starter's rows must not."""
        return vars(self) | {"_starter": ()}

    @cached_property
    def n_parameters(self) -> int:
        return self.family.n_parameters(self.k) + sum(prior.n_parameters for prior in self.priors)

    @property
    def takes_batches(self) -> bool:
        """Whether a subclass's `batch_size` may be above 1."""
        return self.family.batched and self.component_prior.flat

    def split(self, data: Any) -> Any:
        return data.chunks

    def maximize(self, params: Any, stats: Any) -> Any:
        values = [prior.maximize(params[i], stats[i]) for i, prior in enumerate(self.priors)]
        return self.Params(*values, self.component_prior.maximize(self.family, params[-1], stats[-1]))

    def project(self, params: Any, plain: Any) -> Any:
        """None under a prior on the parameters, which `gradient` leaves out."""
        if not self._flat or (components := self.family.project(params[-1], plain[-1])) is None:
            return None
        return self.Params(*(prior.project(params[i], plain[i]) for i, prior in enumerate(self.priors)), components)

    def gradient(self, params: Any, stats: Any) -> Any:
        values = [prior.gradient(params[i], stats[i]) for i, prior in enumerate(self.priors)]
        return self.Params(*values, self.family.gradient(params[-1], stats[-1]))

    @cached_property
    def _flat(self) -> bool:
        return self.component_prior.flat and all(prior.flat for prior in self.priors)

    def log_prior(self, params: Any) -> Any:
        total = self.family.log_prior(params[-1])
        if not self._flat:
            total = total + self.component_prior.log_density(self.family, params[-1])
            total = total + sum(prior.log_density(params[i]) for i, prior in enumerate(self.priors))
        return total

    def slack(self, params: Any) -> float:
        return self.n_rows * (1e-13 + self.family.slack(params[-1])) if self.component_prior.exact else np.inf

    def units(self, params: Any) -> Any:
        values = [prior.units(params[i]) for i, prior in enumerate(self.priors)]
        return self.Params(*values, self.family.units(params[-1]))

    def collapsed(self, params: Any, stats: Any) -> list[str | None]:
        counts = stats.counts.reshape(-1, self.k)
        found = self.family.collapses(params[-1], stats.counts * self.rows_per_weight)
        if counts.min() < EMPTY * self.n_rows and not any(prior.held for prior in self.priors):
            for climb in np.flatnonzero(counts.min(1) < EMPTY * self.n_rows):
                found[climb] = counts[climb].argmin(), "is empty"
        return [own and f"{self.noun} {own[0] + 1} {own[1]}" for own in found]

    def shares(self, params: Any) -> Array:
        """Roughly each component's share of the rows."""
        return np.full(self.k, 1 / self.k)

    def free_parameters(self, params: Any) -> Chart:
        components = self.family.free_parameters(params[-1], self.n_rows * self.shares(params))
        return charts.combine(self.Params, *(prior.chart(params[i]) for i, prior in enumerate(self.priors)), components)

    def generalize(self, params: Any) -> Any:
        return params if self.is_located else params._make([*params[:-1], self.family.soften(params[-1])])

    def arrange(self, params: Any) -> Any:
        """The components in their canonical order, unless the user's values or priors have told them apart."""
        if (
            any((value != value[0]).any() for value in self.given.values())
            or any(prior.tells_labels_apart() for prior in self.priors)
            or self.component_prior.tells_states_apart()
        ):
            return params
        order = canonical_order(self.family, params[-1])
        values = [prior.reordered(params[i], order) for i, prior in enumerate(self.priors)]
        return self.Params(*values, map_leaves(lambda value: value[order], params[-1]))

    @property
    def is_located(self) -> bool:
        """Whether the given values say where the components lie, so that there is nothing to search for."""
        return any(name in self.given for name in self.family.locations)

    def with_given(self, start: Sequence[Any]) -> Any:
        """Parameters from each prior's probabilities and the family's parameters, overridden by the given values."""
        values = [prior.starting_at(start[i]) for i, prior in enumerate(self.priors)]
        return self.Params(*values, self.family.replace(start[-1], self.given) if self.given else start[-1])

    def given_start(self) -> Any:
        """None unless every parameter is given, so that nothing need be learnt from the rows."""
        values = [prior.given for prior in self.priors]
        if len(self.given) < len(self.family.parameter_names) or any(value is None for value in values):
            return None
        return self.with_given([*values, self.family.pooled(self.k)])

    def starter(self, data: Any, rng: np.random.Generator) -> Any:
        """What `make_starter` gives, kept for as long as the same data and generator come back."""
        if not self._starter or self._starter[0] is not data or self._starter[1] is not rng:
            self._starter = data, rng, self.make_starter(data, rng)
        return self._starter[2]

    def make_starter(self, data: Any, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def race_tol(self, data: Any) -> float:
        """The gain in the total log-likelihood to which starts are run while they are only being compared."""
        raise NotImplementedError

    def what_is_identified(self, params: Any) -> str | None:
        """None unless the model has more parameters than such data can ever determine."""
        return None


def canonical_order(family: Family, components: Any) -> Array:
    """By the first column's mean, then the second's. Means that differ only by rounding count as equal."""
    centres = family.centres(components)
    spans = np.ptp(centres, axis=0)
    keys = np.round((centres - centres.min(0)) / np.where(spans > 0, spans, 1), 9)
    return np.lexsort(np.vstack([centres.T[::-1], keys.T[::-1]]))
