"""Allele and haplotype frequencies."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={
        "allele_frequencies": "alleles.allele_frequencies",
        "haplotype_frequencies": "haplotypes.haplotype_frequencies",
    },
    commands={"alleles": "commands.alleles", "haplotypes": "commands.haplotypes"},
    loaders={
        "alleles": "alleles.load_alleles",
        "alleles_by_population": "alleles.load_populations",
        "haplotypes": "haplotype_result.load_haplotypes",
    },
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.genetics.alleles import allele_frequencies as allele_frequencies
    from emstep.genetics.haplotypes import haplotype_frequencies as haplotype_frequencies
