"""The ancestry of new people in the populations of a saved model."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from emstep.ancestry.api import ancestry_in, call_notes
from emstep.ancestry.fitting import climb_from, default_tol, model_for
from emstep.ancestry.labels import groups_of
from emstep.ancestry.model import Roots, roots_of
from emstep.ancestry.panel import NO_ALLELE, read_panel
from emstep.ancestry.populations import Populations, load
from emstep.ancestry.result import Ancestry
from emstep.data.genotypes import Loci, open_genotypes
from emstep.data.names import count_of, listing
from emstep.diagnostics import Diagnostic, Reading
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.kernels import Array

LEAST_SHARED = 0.5  # of the model's sites; a file with fewer is more likely the wrong file than a thin one
MOST_STRANGE = 0.2  # of the loci may have none of the model's alleles, before the naming is taken to differ
LEAST_FREQUENCY = 1e-5  # so that one allele that a population's sample lacked does not rule the population out
NO_NAMES = {NO_ALLELE, "0"}  # of the allele that a monomorphic site lacks


class SitesUnmatched(Reading):
    """Some sites are only in the model, or only in the file."""


class NewAlleles(Reading):
    """Some alleles are not in the model, and so say nothing of ancestry."""


def predictor(document: dict[str, Any]) -> Callable[..., Ancestry]:
    return partial(project, load(document))


def project(saved: Populations, data: Any, n_jobs: int | None = None, **options: Any) -> Ancestry:
    """Sites and alleles are matched by name. `options` are those of `open_genotypes`."""
    file = open_genotypes(data, known_alleles=dict(zip(saved.sites, saved.alleles, strict=True)), **options)
    matcher = Matcher(saved, file.source)
    loci, panel = read_panel(file, matcher.choose)
    matcher.check(loci)
    if not panel.n_called.any():
        raise InputError(f"{file.source} has no genotypes at the model's sites")
    k, frequencies = len(saved.names), matcher.frequencies(loci)
    in_chunks = frequencies[np.argsort(panel.rows_in_file_order)]
    start = Roots(np.ones((panel.n_people, k)) / k**0.5, roots_of(in_chunks, panel.n_alleles, LEAST_FREQUENCY))
    model = replace(model_for(panel, k), holds_frequencies=True)
    fit = climb_from(model, panel, start, Settings(default_tol(panel), n_jobs=n_jobs))
    used, people = Populations(saved.names, loci.names, loci.alleles, frequencies), file.people.names
    notes = [*file.notes, *matcher.notes(loci), *call_notes(people, panel.n_called)]
    ancestry = ancestry_in(fit, panel)
    return Ancestry(file.source, people, ancestry, panel.n_called, used, fit, groups_of(file.people), notes=notes)


class Matcher:
    """Finds a file's sites and alleles in a model. A name that repeats is matched in order."""

    def __init__(self, saved: Populations, source: str) -> None:
        self.saved, self.source = saved, source
        self.places = {key: j for j, key in enumerate(_numbered(saved.sites, Counter()))}
        self.restart()

    def restart(self) -> None:
        self.seen, self.found = Counter[str](), list[int]()
        self.with_new, self.strange = list[str](), list[str]()

    def choose(self, loci: Loci, is_first: bool) -> list[Sequence[str] | None]:
        if is_first:
            self.restart()
        places = [self.places.get(key) for key in _numbered(loci.names, self.seen)]
        self.found += [j for j in places if j is not None]
        return [None if j is None else self._alleles(own, j) for own, j in zip(loci.alleles, places, strict=True)]

    def _alleles(self, own: Sequence[str], place: int) -> Sequence[str]:
        """The file's alleles, and then the model's others."""
        site, known = self.saved.sites[place], self.saved.alleles[place]
        lacking = [name for name in known if name not in own]
        named = [lacking.pop(0) if name in NO_NAMES and name not in known and lacking else name for name in own]
        if new := [name for name in named if name not in known]:
            real = [name for name in known if name not in NO_NAMES]
            lacking = [name for name in lacking if name not in NO_NAMES]
            if lacking and all(name in "ACGT" for name in (*new, *real)):
                raise InputError(
                    f"{self.source}: site {site!r} has alleles {'/'.join(own)}, but the model has {'/'.join(known)}. "
                    "The two may be on different strands or builds"
                )
            self.with_new.append(site)
            self.strange += [site] * (len(new) == len(named))
        return named + lacking

    def check(self, loci: Loci) -> None:
        if len(loci) < LEAST_SHARED * len(self.saved.sites):
            raise InputError(
                f"{self.source} has only {len(loci):,} of the model's {count_of(len(self.saved.sites), 'site')}, which "
                f"are matched by name ({listing(self.saved.sites, 3)}); at least half are needed"
            )
        if len(self.strange) > MOST_STRANGE * len(loci):
            raise InputError(
                f"{self.source} has none of the model's alleles at {listing(self.strange, 3)}: they are named otherwise"
            )

    def frequencies(self, loci: Loci) -> Array:
        """(rows, K) for the file's alleles. A new allele is as rare in one population as in another."""
        saved, rows = self.saved, []
        ends = (saved.n_alleles - 1).cumsum().tolist()
        for own, place in zip(loci.alleles, self.found, strict=True):
            known = list(saved.alleles[place])
            others = saved.frequencies[ends[place] - len(known) + 1 : ends[place]]
            if list(own) != known:
                table = np.vstack([1 - others.sum(0), others, np.full(len(saved.names), LEAST_FREQUENCY)]).clip(0)
                table = table[[known.index(name) if name in known else -1 for name in own]]
                others = table[1:] / table.sum(0)
            rows.append(others)
        return np.concatenate(rows)

    def notes(self, loci: Loci) -> Iterator[Diagnostic]:
        n_absent, n_unused = len(self.saved.sites) - len(loci), self.seen.total() - len(loci)
        if n_absent or n_unused:
            yield SitesUnmatched(
                f"{self.source}: used {count_of(len(loci), 'site')}; {n_absent:,} more are only in the model, and "
                f"{n_unused:,} only in the file."
            )
        if self.with_new:
            yield NewAlleles(
                f"{self.source}: alleles that the model lacks were passed over at {listing(self.with_new, 5)}."
            )


def _numbered(names: Sequence[str], seen: Counter[str]) -> Iterator[tuple[str, int]]:
    for name in names:
        seen[name] += 1
        yield name, seen[name]
