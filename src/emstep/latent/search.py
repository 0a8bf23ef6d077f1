"""The choice among models by BIC or ICL, for mixtures and hidden Markov models alike.

A full race for every candidate would be slow, and most are hopeless. So each first gets a short survey, the few that
come near the lead get a small race, and only the leader is fitted in full.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf, nan
from typing import Any, NamedTuple

from emstep.engine.climb import FAILURES
from emstep.errors import InputError
from emstep.families import Family
from emstep.latent.fitted import Candidate, FittedModel
from emstep.latent.fitting import TooManyParameters

CRITERIA = ("bic", "icl")
CRITERION_NAMES = {"bic": "BIC", "icl": "ICL", "score": "score"}
"""For people to read. The last is what the default choice of clusters goes by."""
CANDIDATE_FAILURES = (*FAILURES, TooManyParameters, ArithmeticError)


def read_criterion(given: Any) -> str:
    if (name := str(given).lower()) not in CRITERIA:
        raise InputError(f"the criterion must be bic or icl, not {given!r}")
    return name


class Variant(NamedTuple):
    """What tells apart the candidates that have the same number of components."""

    family: str
    covariance: str | None = None


Key = tuple[int, Variant]


class Search:
    """Chooses a number of components and one of the `families`, which are bound to the data.

    A subclass writes `survey`, `race` and `finish`. Each hands its fits to `record`, inside `attempting`.
    """

    n_usual = 1
    """Unless told which, it tries this many components at least, and goes on until two more are no better."""
    most_unasked = 12
    n_contenders = 1
    """How many of the leading candidates get a race."""

    def __init__(self, families: Mapping[Variant, Family], criterion: str = "bic") -> None:
        self.families, self.criterion = families, read_criterion(criterion)
        self.candidates: dict[Key, Candidate] = {}
        self.fits: dict[Key, Any] = {}
        """The best fit so far of each candidate that has not failed."""
        self._ranks: dict[Key, tuple[bool, float]] = {}
        self._failures: list[Exception] = []

    def survey(self, k: int, variants: list[Variant]) -> None:
        """Fit these candidates roughly."""
        raise NotImplementedError

    def race(self, key: Key) -> None:
        """Look harder for a contender's best optimum."""
        raise NotImplementedError

    def finish(self, key: Key) -> FittedModel:
        """The leader fitted in full."""
        raise NotImplementedError

    def entropy(self, fitted: Any) -> float:
        """What ICL adds to BIC."""
        raise NotImplementedError

    def run(self, counts: Sequence[int] | None, most: int, show: Callable[..., None] = lambda *_: None) -> Any:
        """The best fitted model, with its `candidates`. The data allow at `most` components; `show` sees progress."""
        asked = sorted(set(counts or range(1, self.n_usual + 1)))
        wanted = [k for k in asked if k == asked[0] or k <= most]
        for done, k in enumerate(wanted):
            show(f"trying k = {k}", done / (len(wanted) + 1))
            with self.attempting((k, next(iter(self.families)))):
                self.survey(k, list(self.families))
        for k in range(wanted[-1] + 1, 0 if counts else min(self.most_unasked, most) + 1):
            if not (ranking := self.ranking()) or ranking[0][0] < k - 2:
                break
            show(f"trying k = {k}")
            variants = list(dict.fromkeys(variant for _, variant in ranking))[:2]
            with self.attempting((k, variants[0])):
                self.survey(k, variants)
        show("refining the leaders")
        best = self.fits[self._refine()]
        return replace(best, candidates=tuple(sorted(self.candidates.values(), key=lambda candidate: candidate.k)))

    def _refine(self) -> Key:
        """Until the lead has been raced and finished, and the other contenders raced."""
        raced: set[Key] = set()
        finished: set[Key] = set()
        while ranking := self.ranking():
            if ranking[0] in finished:
                return ranking[0]
            if pending := [key for key in ranking[: self.n_contenders] if key not in raced]:
                raced.add(pending[0])
                with self.attempting(pending[0]):
                    self.race(pending[0])
            else:
                finished.add(ranking[0])
                with self.attempting(ranking[0], final=True):
                    self.record(ranking[0], self.finish(ranking[0]), final=True)
        raise self._failures[0]

    def ranking(self, k: int | None = None) -> list[Key]:
        """Best first; of equals, as all covariance forms are at k = 1, the first that was tried."""
        return sorted((key for key in self._ranks if k in (None, key[0])), key=self._ranks.__getitem__)

    @property
    def least_score(self) -> float:
        """The criterion of the best sound candidate so far."""
        return min((score for unsound, score in self._ranks.values() if not unsound), default=inf)

    def record(self, key: Key, fitted: FittedModel, final: bool = False) -> bool:
        """Keep a candidate's fit if it is `final` or better than its last, and say whether it was kept."""
        known = self.fits.get(key)
        if known and not final and (not fitted.usable, fitted.bic) >= (not known.usable, known.bic):
            return False
        icl = fitted.bic + self.entropy(fitted) if self.criterion == "icl" else None
        k, (family, covariance) = key
        numbers = fitted.log_likelihood, fitted.n_parameters, fitted.bic, icl
        self.candidates[key], self.fits[key] = Candidate(k, covariance, *numbers, fitted.usable, family), fitted
        self._ranks[key] = not fitted.usable, round(fitted.bic if icl is None else icl, 6)
        return True

    @contextmanager
    def attempting(self, *keys: Key, final: bool = False) -> Iterator[None]:
        """A candidate that fails leaves the search, unless it has an earlier fit and this one is not `final`."""
        try:
            yield
        except CANDIDATE_FAILURES as error:
            self._failures.append(error)
            for key in (key for key in keys if final or key not in self.fits):
                k, (family, covariance) = key
                self.candidates[key] = Candidate(k, covariance, nan, 0, inf, None, False, family, str(error))
                self.fits.pop(key, None)
                self._ranks.pop(key, None)
