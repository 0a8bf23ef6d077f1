from dataclasses import replace

import numpy as np
import pytest
from kit import ModelKit

from emstep import load
from emstep.genetics import model
from emstep.genetics.allele_estimate import describe
from emstep.genetics.model import GeneCounting, Groups, Pairs
from emstep.genetics.systems import choose_system

TRUTH = np.array([0.3, 0.1, 0.6])
ABO = choose_system([], "abo")


def one_class_each(counts):
    """ABO types, one class per entry, with "A or B" as a group so that groups are tested too."""
    sets = [[(0, 0), (0, 2)], [(0, 1)], [(1, 1), (1, 2)], [(2, 2)], [(3, 3), (3, 2)]]
    chosen = [sets[kind] for kind, _ in counts]
    first, second = np.array([pair for pairs in chosen for pair in pairs], np.uint32).T.copy()
    offsets = np.cumsum([0, *map(len, chosen)])
    data = Pairs(np.array([n for _, n in counts], float), offsets, first, second, np.float32(1) + (first != second))
    return GeneCounting(3, Groups(np.array([0, 2]), np.array([0, 1], np.uint32))), data


class TestGeneCounting(ModelKit):
    recovery_tolerance = 0.02

    @pytest.fixture(autouse=True)
    def small_chunks(self, monkeypatch):
        monkeypatch.setattr(model, "CHUNK_PAIRS", 500)

    def simulate(self, rng):
        kinds = rng.choice(4, 4000, p=[0.45, 0.06, 0.13, 0.36])
        kinds[::5] = np.where(kinds[::5] == 3, 3, 4)  # typed only as O or not O
        return *one_class_each([(kind, 1) for kind in kinds]), TRUTH

    def weighted_and_copied(self, rng):
        counts = list(enumerate(rng.integers(1, 20, 5)))
        return one_class_each(counts), one_class_each([(kind, 1) for kind, n in counts for _ in range(n)])

    def saved_and_loaded(self, model, data, fit, path):
        describe(ABO, {"A": 1}, replace(fit, converged=False), model.fixed, 0).save(path)
        return load(path).fit.params
