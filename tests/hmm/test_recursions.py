"""The recursions against every path enumerated, and against a plain loop in logs on long sequences."""

from functools import reduce
from itertools import pairwise, product

import numpy as np
import pytest
from scipy import special, stats

from emstep.engine.values import add, flatten, join, pick
from emstep.families import Categorical, Gaussian
from emstep.families.catalogue import family_from
from emstep.hmm import blocks, inference
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import restore_params
from emstep.hmm.lattices import ImpossibleObservation
from emstep.hmm.model import HmmModel
from emstep.hmm.series import Series, offsets_of


def log(x):
    return special.xlogy(1, x)


def sparse_simplex(rng, shape, zeros):
    p = rng.dirichlet(np.ones(shape[-1]), shape[:-1])
    p[(rng.random(shape) < zeros) & (p < p.max(-1, keepdims=True))] = 0
    return p / p.sum(-1, keepdims=True)


def categorical(start, transitions, probabilities):
    family = family_from(Categorical([range(np.shape(probabilities)[1])]).options() | {"name": "categorical"}, 1)
    values = {"start": start, "transitions": transitions, "probabilities": [probabilities]}
    return FittedHmm(family, restore_params(family, len(start), values))


def gaussian(start, transitions, means):
    family = family_from({"name": Gaussian.name}, 1)
    values = {"start": start, "transitions": transitions, "means": means, "covariances": 1.0}
    return FittedHmm(family, restore_params(family, len(start), values))


def series_of(x, lengths=None):
    return Series(np.array(x, float).reshape(-1, 1), offsets_of(lengths, len(x)))


def log_emissions(hmm, x):
    if hmm.family.name == "gaussian":
        table = stats.norm.logpdf(x[:, None], hmm.params.emissions.means[:, 0])
    else:
        table = log(hmm.params.emissions.probabilities).T[np.nan_to_num(x).astype(int)]
    return np.where(np.isnan(x)[:, None], 0, table)


def path_log_probability(hmm, emitted, path):
    start, moves = log(hmm.params.start), log(hmm.params.transitions)
    path = np.asarray(path)
    return (
        start[path[..., 0]] + moves[path[..., :-1], path[..., 1:]].sum(-1) + emitted[range(len(emitted)), path].sum(-1)
    )


def by_enumeration(hmm, emitted):
    """Log-likelihood, best path's log-probability, posteriors, filtered probabilities, expected moves."""

    def weigh(n):
        paths = np.array(list(product(range(hmm.k), repeat=n)))
        scores = path_log_probability(hmm, emitted[:n], paths)
        return np.eye(hmm.k)[paths], scores, special.softmax(scores)

    filtered = [weights @ visits[:, -1] for visits, _, weights in map(weigh, range(1, len(emitted) + 1))]
    visits, scores, weights = weigh(len(emitted))
    moves = np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:])
    return special.logsumexp(scores), scores.max(), np.tensordot(weights, visits, 1), np.array(filtered), moves


def by_loop(hmm, emitted):
    moves, plus = log(hmm.params.transitions), np.logaddexp.reduce
    forward, backward = np.zeros_like(emitted), np.zeros_like(emitted)
    forward[0] = best = log(hmm.params.start) + emitted[0]
    for t in range(1, len(emitted)):
        forward[t] = plus(forward[t - 1, :, None] + moves) + emitted[t]
        best = (best[:, None] + moves).max(0) + emitted[t]
        backward[-1 - t] = plus(moves + backward[-t] + emitted[-t], axis=1)
    total = plus(forward[-1])
    expected = np.exp(forward[:-1, :, None] + moves + (backward + emitted)[1:, None] - total).sum(0)
    return total, best.max(), np.exp(forward + backward - total), special.softmax(forward, 1), expected


def assert_agrees(hmm, series, oracle, atol=1e-10):
    x = series.rows(0, len(series))[:, 0]
    spans = [slice(*pair) for pair in pairwise(series.offsets) if pair[1] > pair[0]]
    emitted = log_emissions(hmm, x)
    totals, bests, posteriors, filtered, moves = zip(*(oracle(hmm, emitted[span]) for span in spans), strict=True)
    total, posterior = pytest.approx(sum(totals), rel=1e-12, abs=1e-11), np.vstack(posteriors)
    assert hmm.score(series) == total
    for wanted, is_filtered in ((posterior, False), (np.vstack(filtered), True)):
        log_likelihood, found = hmm.probabilities(series, filtered=is_filtered)
        assert log_likelihood == total
        np.testing.assert_allclose(found, wanted, rtol=0, atol=atol)
    best, path = hmm.viterbi(series)
    assert best == pytest.approx(sum(bests), rel=1e-12, abs=1e-11)
    assert sum(path_log_probability(hmm, emitted[span], path[span]) for span in spans) == pytest.approx(best, rel=1e-12)
    certainty, states = hmm.likeliest_states(series)
    np.testing.assert_allclose(posterior[range(len(x)), states], posterior.max(1), rtol=0, atol=atol)
    assert certainty == pytest.approx(log(posterior.max(1)).sum(), abs=atol * len(x))
    model, chunks = HmmModel(hmm.family, hmm.k, len(x)), blocks.cut(hmm.family, series, hmm.k)
    alone = [inference.smooth(hmm._prepared, chunk) for chunk in chunks]
    other = hmm.params._replace(start=np.full(hmm.k, 1 / hmm.k), transitions=np.full((hmm.k, hmm.k), 1 / hmm.k))
    batch = model.prepare(join([other] * 9 + [hmm.params, other]))
    for parts in (alone, [pick(model.expect(batch, chunk), 11, 9) for chunk in chunks]):
        counted, log_likelihood = reduce(add, parts)
        assert log_likelihood == total
        np.testing.assert_allclose(counted.moves, sum(moves), rtol=atol, atol=10 * atol)
        np.testing.assert_allclose(counted.starts, sum(p[0] for p in posteriors), atol=10 * atol)
    np.testing.assert_allclose(flatten(counted.emissions), flatten(reduce(add, alone)[0].emissions), 1e-8, 1e-8)


def simulate(hmm, lengths, rng, missing=0.1):
    x = np.concatenate([hmm.sample(n, rng)[0][:, 0] for n in lengths if n]).astype(float)
    x[rng.random(len(x)) < missing] = np.nan
    return x


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "FEWEST_ROWS", 200)
    monkeypatch.setattr(blocks, "BLOCK_NUMBERS", 25)


@pytest.mark.parametrize("seed", range(60))
def test_equal_to_enumeration(seed):
    rng = np.random.default_rng(seed)
    k, zeros = int(rng.integers(1, 6)), rng.choice([0, 0.3, 0.7])
    chain = sparse_simplex(rng, (k,), zeros), sparse_simplex(rng, (k, k), zeros)
    lengths = [rng.integers(1, 6), *rng.integers(0, 6, rng.integers(5))]
    if seed % 2:
        hmm = categorical(*chain, sparse_simplex(rng, (k, 3), zeros))
        x = simulate(hmm, lengths, rng)
    else:  # rows that ignore the chain, and states far apart, so that zeros in it bite
        hmm = gaussian(*chain, rng.normal(size=k) * rng.choice([1, 30]))
        x = rng.choice(hmm.params.emissions.means[:, 0], sum(lengths)) + rng.normal(size=sum(lengths))
    assert_agrees(hmm, series_of(x, lengths), by_enumeration)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("lengths", [[1203], [1, 700, 0, 3, 2, 450, 90], [3] * 150 + [1] * 61])
@pytest.mark.parametrize(("k", "stay", "zeros"), [(2, 0, 0), (2, 0.999, 0), (3, 1, 0), (7, 0.9, 0.6), (19, 0.5, 0.3)])
def test_across_lanes_and_blocks(lengths, k, stay, zeros):
    rng = np.random.default_rng(k)
    chain = sparse_simplex(rng, (k,), zeros), stay * np.eye(k) + (1 - stay) * sparse_simplex(rng, (k, k), zeros)
    faint = categorical(*chain, rng.dirichlet(np.full(4, 100), k))
    x = simulate(faint, lengths, rng)
    assert_agrees(faint, series_of(x, lengths), by_loop, 1e-8)
    symbols = np.array([[0], [1], [2], [3], [np.nan]])
    assert_agrees(faint, Series(symbols, offsets_of(lengths, len(x)), np.fmin(x, 4).astype(np.uint8)), by_loop, 1e-8)
    far = gaussian(*chain, 25.0 * np.arange(k))
    assert_agrees(far, series_of(25.0 * rng.integers(k, size=len(x)), lengths), by_loop, 1e-6)


@pytest.mark.usefixtures("small_blocks")
def test_left_to_right():
    k = 9
    transitions = 0.99 * np.eye(k) + 0.01 * np.eye(k, k=1)
    transitions[-1, -1] = 1
    hmm = gaussian(np.eye(k)[0], transitions, np.arange(k))
    assert_agrees(hmm, series_of(simulate(hmm, [900, 400], np.random.default_rng(0)), [900, 400]), by_loop, 1e-8)


def test_every_density_underflows():
    hmm = gaussian([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [0, 1])
    assert hmm.score(series_of([0, 40, 0])) == pytest.approx(-764.8243, abs=1e-4)
    assert_agrees(hmm, series_of([0, 1e4, 0, -1e4]), by_enumeration, 1e-7)


def test_state_that_underflows_and_cannot_be_refilled():
    hmm = gaussian([1, 0], [[0.9, 0.1], [0, 1]], [0, 10])
    series = series_of([0] + [10] * 20 + [0] * 40)
    assert hmm.score(series) == pytest.approx(-1062.377, abs=1e-3)
    assert_agrees(hmm, series, by_loop)


def test_best_path_lost_from_both_ends():
    """The forward and the backward weights of state 0 underflow at different rows, so the two always overlap."""
    hmm = gaussian([0.5, 0.5], np.eye(2), [0, 10])
    assert_agrees(hmm, series_of([10] * 20 + [0] * 100 + [10] * 20), by_loop)


def test_first_row_that_the_start_rules_against():
    hmm = gaussian([1, 0], [[0.9, 0.1], [0.1, 0.9]], [0, 50])
    assert_agrees(hmm, series_of([50, 50, 0]), by_enumeration)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("row", [0, 7, 333, 999])
@pytest.mark.parametrize("emitted_by_a_state", [False, True])
def test_impossible_observation_is_placed(row, emitted_by_a_state):
    last = [0, 0, 1] if emitted_by_a_state else [0.1, 0.9, 0]
    hmm = categorical([0.5, 0.5, 0], [[0.9, 0.1, 0], [0.2, 0.8, 0], [0, 0, 1]], [[0.5, 0.5, 0], [0.8, 0.2, 0], last])
    x = np.zeros(1000)
    x[[row, -1]] = 2
    for method in (hmm.score, hmm.viterbi, hmm.probabilities, hmm.likeliest_states):
        with pytest.raises(ImpossibleObservation) as caught:
            method(series_of(x, [300, 700]))
        assert caught.value.row == row


def test_samples_follow_the_model():
    rng = np.random.default_rng(0)
    hmm = categorical([0, 1, 0], sparse_simplex(rng, (3, 3), 0.2), sparse_simplex(rng, (3, 4), 0.2))
    x, states = hmm.sample(200_000, rng)
    assert states[0] == 1
    for pairs, truth in (((states[:-1], states[1:]), hmm.params.transitions), ((states, x[:, 0]), hmm.params[2][0])):
        counts = np.zeros_like(truth)
        np.add.at(counts, pairs, 1)
        expected = truth * counts.sum(1, keepdims=True)
        assert (np.abs(counts - expected) <= 4 * np.sqrt(expected)).all()


@pytest.mark.usefixtures("small_blocks")
def test_last_rows_decide_the_whole_path():
    hmm = gaussian([0.6, 0.4], np.eye(2), [0, 1])
    series = series_of([0.5] * 1500 + [3])
    assert hmm.viterbi(series)[1].all()
    assert_agrees(hmm, series, by_loop, 1e-8)


def test_many_states():
    rng = np.random.default_rng(0)
    hmm = gaussian(sparse_simplex(rng, (50,), 0), sparse_simplex(rng, (50, 50), 0), rng.normal(size=50))
    assert_agrees(hmm, series_of(simulate(hmm, [90, 11], rng), [90, 11]), by_loop)


@pytest.mark.usefixtures("small_blocks")
def test_long_gap_in_a_sticky_chain():
    rng = np.random.default_rng(0)
    hmm = gaussian([0.5, 0.5], [[0.999, 0.001], [0.002, 0.998]], [0, 3])
    x = np.concatenate([rng.normal(0, 1, 450), np.full(900, np.nan), rng.normal(3, 1, 700), np.full(450, np.nan)])
    assert_agrees(hmm, series_of(x), by_loop, 1e-8)


@pytest.mark.usefixtures("small_blocks")
def test_block_that_only_seems_to_forget():
    """Rows that favour neither state leave every guess as it was, so the lanes meet at once."""
    hmm = gaussian([0.5, 0.5], [[0.9999, 0.0001], [0.0001, 0.9999]], [0, 3])
    assert_agrees(hmm, series_of([np.nan] * 1000 + [3]), by_loop, 1e-8)
