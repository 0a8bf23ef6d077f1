"""The commands of this job."""
