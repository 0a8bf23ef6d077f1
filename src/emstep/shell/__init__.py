"""What all jobs share: results, the runner, model files, reports and the terminal."""
