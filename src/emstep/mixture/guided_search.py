"""Choosing among mixtures with covariates, labels, subjects or noise."""

from collections.abc import Mapping
from dataclasses import replace

from emstep.data.dataset import Dataset, Encoded
from emstep.engine import Settings
from emstep.families import Family
from emstep.latent.roles import Roles
from emstep.latent.search import Key, Search, Variant
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.fitting import fit_rows
from emstep.mixture.guided import GuidedMixture
from emstep.mixture.noise import Noise

SURVEY_STARTS = 4  # for every candidate; the contenders then get the usual race
SURVEY_UPDATES = 30  # a surplus component gains next to nothing, for thousands of updates
SURVEY_TOL = 1e-4  # per row


class GuidedSearch(Search):
    """Each candidate gets a small race of its own, since a plain mixture's fits say little about where to start."""

    n_usual, most_unasked, n_contenders = 4, 40, 3

    def __init__(
        self,
        families: Mapping[Variant, Family],
        data: Dataset,
        criterion: str,
        tol: float | None,
        settings: Settings,
        roles: Roles,
        noise: Noise | None,
    ) -> None:
        super().__init__(families, criterion)
        self.data, self.tol, self.settings, self.roles, self.noise = data, tol, settings, roles, noise
        self._rows: dict[int, Encoded] = {}

    def survey(self, k: int, variants: list[Variant]) -> None:
        n_starts, max_iter = SURVEY_STARTS if k > 1 else 1, min(self.settings.max_iter, SURVEY_UPDATES)
        rough = replace(self.settings, n_init=n_starts, max_iter=max_iter)
        for key in ((k, variant) for variant in variants):
            with self.attempting(key):
                self.record(key, self._fit(key, SURVEY_TOL, rough))

    def race(self, key: Key) -> None:
        self.record(key, self._fit(key, self.tol, self.settings), final=True)

    def finish(self, key: Key) -> FittedMixture:
        return self.fits[key]

    def entropy(self, fitted: FittedMixture) -> float:
        at_hand = self.data.replace(position=None)
        by_row = fitted.entropies(at_hand, self.settings.n_jobs)
        return float(by_row.sum() if at_hand.weights is None else by_row @ at_hand.weights)

    def _fit(self, key: Key, tol: float | None, settings: Settings) -> FittedMixture:
        k, variant = key
        model = GuidedMixture(self.families[variant], k, self.data.total_weight, roles=self.roles, noise=self.noise)
        if k not in self._rows:
            self._rows = {k: model.encode(self.data)}
        return fit_rows(model, self._rows[k], tol, settings)
