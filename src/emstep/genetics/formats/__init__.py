"""The files that this job reads and writes."""
