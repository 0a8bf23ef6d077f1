"""Draws the README's picture from simulated data: python examples/readme_picture.py docs/images/fits.png"""

import sys

import numpy as np
from matplotlib import pyplot

import emstep

rng = np.random.default_rng(3)
figure = pyplot.figure(figsize=(9.6, 3.9), layout="constrained")
axes = figure.subplot_mosaic([["clusters", "states"], ["clusters", "motif"]], width_ratios=[2, 3], height_ratios=[5, 3])

shapes = [
    ([0, 0], [[1, 0.7], [0.7, 1]], 250),
    ([4, 0.5], [[0.9, -0.5], [-0.5, 0.8]], 200),
    ([1, 4], [[1.2, 0], [0, 0.25]], 150),
]
points = np.vstack([rng.multivariate_normal(*shape) for shape in shapes])
emstep.select_mixture(points).plot(points, ax=axes["clusters"]).set(xlabel="x", ylabel="y")

rates = np.repeat([4, 14, 4, 28, 14, 4, 28, 4], [40, 30, 25, 20, 35, 30, 15, 25])
counts = rng.poisson(rates)[:, None]
track = emstep.PoissonHMM(3, random_state=0).fit(counts).plot(counts, ax=axes["states"])
track.set_xlabel("")
track.child_axes[0].set_ylabel("Count")

letters = rng.choice(list("ACGT"), (300, 80))
for row in letters:
    kept = np.flatnonzero(rng.random(14) < [0.5, 0.7, 0.95, 0.9, 0.98, 0.6, 0.3, 0.3, 0.65, 0.95, 0.9, 0.97, 0.75, 0.5])
    row[rng.integers(66) + kept] = np.array(list("AGGTCACTGTGACC"))[kept]
emstep.discover_motifs(["".join(row) for row in letters], 1, width=14).plot(ax=axes["motif"])

for name, title in {"clusters": "Clusters", "states": "Hidden states", "motif": "Motifs"}.items():
    axes[name].set_title(title, loc="left", weight="bold", size=11)
    axes[name].spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[1], dpi=110)
