"""The part of a large table on which starts are raced."""

import numpy as np

from emstep.data.dataset import Dataset
from emstep.engine.values import Array
from emstep.families import Family

MEMBERSHIPS = 20_000_000  # rows x components, which starts hold in memory: 160 MB
FEWEST_SEQUENCES = 200  # however long they are, since each is one draw of a component
POOL = 32  # times the sample's size: the rows among which unusual ones are sought


def race_size(n_rows: int, k: int, n_parameters: int) -> int:
    """Enough rows to tell optima apart, or all of them if that is not many more."""
    size = max(2000, min(4000, 400_000 // n_parameters), 100 * k, min(5 * n_parameters, max(n_rows // 8, 200 * k)))
    most = max(MEMBERSHIPS // k, 10 * k)
    return min(size, most) if n_rows > min(3 * size, most) else n_rows


def representative_rows(family: Family, data: Dataset, size: int, rng: np.random.Generator) -> Dataset:
    """About `size` rows with weights that add up to the table's.

    Outlying rows are drawn more often and weighted less, as in a lightweight coreset (Bachem, Lucic & Krause 2018),
    so that a rare, distant cluster is not missed.
    """
    if data.offsets is not None:
        return _some_sequences(data, data.offsets, size, rng)
    if (labels := data.get("labels")) is not None and 0 < (known := labels >= 0).sum() < len(labels):
        parts = [data.take(own) for own in (known, ~known)]  # apart, so that a few labels are all kept
        parts = [representative_rows(family, own, size, rng) if len(own) > size else own for own in parts]
        parts = [own.replace(weights=np.ones(len(own))) if own.weights is None else own for own in parts]
        return parts[0].replace(**{name: np.concatenate([own.get(name) for own in parts]) for name in parts[0].arrays})
    values, weights = data.response, data.weights
    pool = (
        np.arange(len(values)) if len(values) <= POOL * size else np.sort(rng.choice(len(values), POOL * size, False))
    )
    masses = np.ones(len(pool)) if weights is None else weights[pool]
    points = family.embed(np.asarray(values[pool], float))
    remoteness = masses * (np.einsum("ij,ij->i", points, points) + 1e-9)
    chances = np.minimum(1, size * (0.75 * masses / masses.sum() + 0.25 * remoteness / remoteness.sum()))
    kept = rng.random(len(pool)) < chances
    sample_weights = masses[kept] / chances[kept]
    return data.take(pool[kept]).replace(weights=sample_weights * (data.total_weight / sample_weights.sum()))


def _some_sequences(data: Dataset, offsets: Array, size: int, rng: np.random.Generator) -> Dataset:
    lengths = np.diff(offsets)
    kept = rng.permutation(len(lengths)) < max(FEWEST_SEQUENCES, size / lengths.mean())
    sample = data.take(kept.repeat(lengths))
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    return sample.replace(weights=weights * (data.total_weight / weights.sum()))
