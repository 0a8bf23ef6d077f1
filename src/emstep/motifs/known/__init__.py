"""Databases of known motifs: matching motifs against them, and ranking them in sequences."""
