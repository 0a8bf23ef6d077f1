"""What the results for alleles and for haplotypes have in common."""

from dataclasses import dataclass, field

from emstep.engine import Fit


@dataclass(frozen=True, kw_only=True)
class Estimate:
    frequencies: dict[str, float]
    """By name. `fit.params` holds the same numbers in the same order."""
    notes: list[str] = field(default_factory=list)
    fit: Fit = field(repr=False)

    @property
    def log_likelihood(self) -> float:
        return self.fit.log_likelihood

    @property
    def converged(self) -> bool:
        return self.fit.converged
