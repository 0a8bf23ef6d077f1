"""Finding several motifs in turn, testing them, and what is handed back."""
