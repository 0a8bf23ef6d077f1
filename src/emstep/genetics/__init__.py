"""Allele and haplotype frequencies."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={"allele_frequencies": "api.allele_frequencies", "haplotype_frequencies": "api.haplotype_frequencies"},
    commands={"alleles": "commands.alleles.command", "haplotypes": "commands.haplotypes.command"},
    loaders={
        "alleles": "api.load_alleles",
        "alleles_by_population": "api.load_alleles_by_population",
        "haplotypes": "api.load_haplotypes",
    },
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.genetics.api import allele_frequencies as allele_frequencies
    from emstep.genetics.api import haplotype_frequencies as haplotype_frequencies
