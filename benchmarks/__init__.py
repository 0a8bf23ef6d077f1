"""Side-by-side timings of emstep and its peers."""
