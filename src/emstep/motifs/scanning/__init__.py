"""Every match of known motifs in sequences."""
