"""The fitted populations: what a model file holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from emstep.ancestry.model import site_sums
from emstep.data.output import PathLike, write_files
from emstep.kernels import Array
from emstep.shell.model_file import model_text

KIND = "admixture"


@dataclass
class Populations:
    """Allele frequencies in each of K populations. `emstep.load` returns this for a saved admixture model.

    >>> pair = Populations(["north", "south"], ["rs1"], [["A", "G"]], np.array([[0.1, 0.9]]))
    >>> pair.fst.round(2).tolist()
    [[0.0, 0.78], [0.78, 0.0]]
    """

    names: list[str]
    sites: list[str]
    alleles: Sequence[Sequence[str]]
    """Of each site. The first is a VCF's REF, or the second allele of a .bim file."""
    frequencies: Array
    """(rows, K), with a row for every allele but each site's first. For SNPs that is a row for each site."""

    @cached_property
    def n_alleles(self) -> Array:
        return np.fromiter(map(len, self.alleles), int, len(self.alleles))

    @cached_property
    def fst(self) -> Array:
        """(K, K): 1 less the ratio of heterozygosity within two populations to that between (Hudson et al. 1992)."""
        first = 1 - site_sums(self.frequencies, self.n_alleles)
        between = len(first) - self.frequencies.T @ self.frequencies - first.T @ first
        within = (between.diagonal() + between.diagonal()[:, None]) / 2
        return (1 - np.divide(within, between, out=np.ones_like(between), where=between > 1e-6)).clip(0, 1)

    def text(self) -> str:
        fields = {"populations": self.names, "sites": self.sites, "alleles": self.alleles}
        return model_text(KIND, fields | {"frequencies": self.frequencies})

    def save(self, path: PathLike) -> None:
        """Write the model file, which `emstep.load` and `emstep.predict` read."""
        write_files({Path(path): self.text()})


def load(document: dict[str, Any]) -> Populations:
    names, sites = (list(map(str, document[name])) for name in ("populations", "sites"))
    alleles = [list(map(str, own)) for own in document["alleles"]]
    loaded = Populations(names, sites, alleles, frequencies := np.array(document["frequencies"], float))
    if not names or not sites or len(alleles) != len(sites) or loaded.n_alleles.min() < 2:
        raise ValueError("it needs populations, and sites that each have two alleles or more")
    if frequencies.shape != (shape := (int(loaded.n_alleles.sum()) - len(sites), len(names))):
        raise ValueError(f"the frequencies have shape {frequencies.shape}, not {shape}")
    if not ((frequencies >= 0).all() and (site_sums(frequencies, loaded.n_alleles) <= 1 + 1e-9).all()):
        raise ValueError("the frequencies at a site are not numbers between 0 and 1 that add up to 1 or less")
    return loaded
