"""Gene counting: allele and haplotype frequencies from observations that each stand for a set of genotypes."""
