"""The public functions and their results: models joined to file reading, saving and plots."""
