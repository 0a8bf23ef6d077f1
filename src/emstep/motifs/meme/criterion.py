"""MEME's criterion: the best E-value among the alignments of a matrix's top sites."""

from collections.abc import Iterator
from math import inf

import numpy as np

from emstep.engine.problem import Point
from emstep.engine.values import Array
from emstep.motifs.model.chunks import Chunks
from emstep.motifs.model.site_models import SiteModel
from emstep.motifs.model.sites import SitePicker, Sites, letter_counts
from emstep.motifs.search.evalue import EValues
from emstep.motifs.search.race import ScoredMotif
from emstep.motifs.search.space import MotifSpace, MotifStart

MARGIN = 8  # columns that one move may add on each side; more takes fewer moves, each dearer
EVERY_COUNT = 100  # larger numbers of sites are tried in steps of 1%
SHIFTS = (1, 0), (0, -1), (-1, 0), (0, 1), (-2, 0), (0, 2)  # of the left and right ends, tried after the best run
MIRRORED_SHIFTS = (1, -1), (-1, 1)


class LeastEValue:
    held = frozenset({"rate"})
    longest_climb = 4  # the top sites settle long before the matrix does

    def __init__(self, space: MotifSpace, data: Chunks, site_limits: tuple[int, int]) -> None:
        self.space = space
        self.site_limits = fewest, most = site_limits
        lengths = np.concatenate([chunk.lengths for chunk in data])
        self.evalues = EValues(space.prior.letters, lengths, space.n_strands, space.model.one_per_sequence)
        steps = np.exp(np.arange(np.log(EVERY_COUNT), np.log(most), 0.01)).astype(np.int64)
        self._counts = np.unique(np.clip(np.concatenate([np.arange(EVERY_COUNT), steps]), fewest, most))

    def _site_counts(self, n_found: int) -> Array:
        most = min(n_found, self.site_limits[1])
        return np.append(self._counts[self._counts < most], most)

    def _ranked(self, model: SiteModel, point: Point, data: Chunks, margin: int) -> Sites:
        threshold = -inf if model.one_per_sequence or self.site_limits[0] > 2 else 0.0
        picker = SitePicker(model.shape, point.params, threshold, model.one_per_sequence)
        return picker.collect(data, margin).best_first().take(slice(self.site_limits[1]))

    def assess(self, model: SiteModel, point: Point, data: Chunks) -> ScoredMotif:
        """The candidate's detail is its sites."""
        sites, width = self._ranked(model, point, data, 0), model.shape.width
        if len(sites.start) < min(2, self.site_limits[0]):
            return ScoredMotif(-inf, model, point, sites)
        log_e, n_sites, _, _ = self.evalues.best(
            sites.letters, self._site_counts(len(sites.start)), range(width, width + 1)
        )
        return ScoredMotif(-log_e, model, point, sites.take(slice(n_sites)))

    def merit(self, candidate: ScoredMotif, data: Chunks) -> float:
        return candidate.score

    def moves(self, candidate: ScoredMotif, data: Chunks, n_moves: int) -> Iterator[MotifStart]:
        if candidate.score == -inf:
            return
        space, width = self.space, candidate.model.shape.width
        margin = max(MARGIN, width // 2)
        letters = self._ranked(candidate.model, candidate.point, data, margin).letters
        widths = range(space.widths[0], min(space.widths.stop, letters.shape[1] + 1))
        if space.palindrome:
            n_sites = len(candidate.detail.start)
            first, width = self._best_mirrored(letters[:n_sites], widths)
        else:
            _, n_sites, first, width = self.evalues.best(letters, self._site_counts(len(letters)), widths)

        def start(first: int, stop: int, n_sites: int = n_sites, n_expect: int | None = None) -> Iterator[MotifStart]:
            if first >= 0 and stop <= letters.shape[1] and stop - first in widths:
                matrix = space.prior.matrix(letter_counts(letters[:n_sites, first:stop], space.size))
                yield space.start([matrix], n_sites, data)._replace(n_expect=n_expect)

        stop = first + width
        if n_moves > 1:
            yield from start(first, stop, n_expect=1)  # the same sites, only scored anew
        yield from start(first, stop)
        if n_moves > 2:
            fewest, most = self.site_limits
            others = {min(n_sites + n_sites // 3 + 1, most), max(n_sites * 3 // 4, fewest)} - {n_sites}
            for other in sorted(others, reverse=True):
                yield from start(first, stop, other)
            for left, right in MIRRORED_SHIFTS if space.palindrome else SHIFTS:
                yield from start(first + left, stop + right)

    def _best_mirrored(self, letters: Array, widths: range) -> tuple[int, int]:
        """The first column and width of the best run that keeps the middle where it is."""
        runs = [((letters.shape[1] - width) // 2, width) for width in widths if (letters.shape[1] - width) % 2 == 0]
        n_sites = np.array([len(letters)])

        def log_e(run: tuple[int, int]) -> float:
            return self.evalues.best(letters[:, run[0] : sum(run)].copy(), n_sites, range(run[1], run[1] + 1))[0]

        return min(runs, key=log_e)
