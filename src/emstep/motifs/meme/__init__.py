"""A stand-in for the `meme` program: its flags, its criterion and its reports."""
