"""Finding and scanning for sequence motifs."""
