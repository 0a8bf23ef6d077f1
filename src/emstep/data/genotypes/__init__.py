"""Genotypes as laboratories keep them: VCF, PLINK, GENEPOP, STRUCTURE and tables. See docs/genotypes.md."""

from emstep.data.genotypes.genotypes import ABSENT, MISSING, GenotypeFile, Genotypes, Loci
from emstep.data.genotypes.people import People
from emstep.data.genotypes.reading import FORMATS, open_genotypes

__all__ = ["ABSENT", "FORMATS", "MISSING", "GenotypeFile", "Genotypes", "Loci", "People", "open_genotypes"]
