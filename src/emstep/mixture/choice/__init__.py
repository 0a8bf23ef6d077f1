"""The default choice of model: the one that gives the right groups, which need not be the likeliest."""
