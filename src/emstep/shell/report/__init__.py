"""Reports, figures and notebook tables. Each kind of result has a `View`, which makes all three."""
