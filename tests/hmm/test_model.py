"""Baum-Welch on the engine, with each family, and the `HMM` estimator."""

import signal
import threading
import tracemalloc
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from kit import ModelKit, shared_file
from scipy import optimize, stats

import emstep
from emstep import HMM, InputError, families
from emstep.data.dataset import Encoded
from emstep.data.sequences import DNA, from_texts
from emstep.data.variables import Variables
from emstep.engine import Settings
from emstep.engine.values import flatten
from emstep.families.catalogue import family_from
from emstep.families.gaussian_mixtures import GaussianMixtures
from emstep.hmm import blocks, inference
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import fit_series, restore_params
from emstep.hmm.formats.model_file import KIND, StoredHmm, hmm_from, hmm_text
from emstep.hmm.letters import Letters
from emstep.hmm.model import HmmModel, HmmPriors
from emstep.hmm.series import Series, offsets_of
from emstep.shell.model_file import read_model

CHAIN = {"start": [0.3, 0.7], "transitions": [[0.9, 0.1], [0.2, 0.8]]}
NORMALS = {"means": [[0, 0], [2, 1]], "covariances": [[[1, 0.5], [0.5, 1]], [[1, 0], [0, 0.5]]]}


class HmmKit(ModelKit):
    n_columns, missing, priors = 2, 0.05, None

    def draw(self, rng, n_sequences):
        family = family_from(self.fields, self.n_columns)
        truth = FittedHmm(family, restore_params(family, 2, CHAIN | self.values))
        lengths = rng.integers(5, 40, n_sequences)
        values = np.vstack([truth.sample(n, rng)[0] for n in lengths]).astype(float)
        values[rng.random(len(values)) < self.missing] = np.nan
        family, series = family.bind(values), Series(values, offsets_of(lengths, len(values)))
        return HmmModel(family, 2, len(values), priors=self.priors), series, truth.params

    def observed(self, model, series):
        series = series.coded() if model.family.discrete else series
        halves = np.array_split(series.offsets[:-1], 2)
        spans = np.append(halves[0], halves[1][0]), np.append(halves[1], len(series))
        symbols = blocks.cut(model.family, series, 2)[0].symbols
        return Encoded(series, [blocks.SeriesChunk(model.family, series, span, 3000, symbols) for span in spans])

    def simulate(self, rng):
        model, series, truth = self.draw(rng, 400)
        model.n_starts, model.most_starts = lambda _: 6, lambda _: 0
        return model, self.observed(model, series), truth

    def whole(self, model, data):
        plain = Series(data.data.rows(0, len(data.data)), data.data.offsets)
        return blocks.SeriesChunk(model.family, plain, plain.offsets, 10**6)

    def weighted_and_copied(self, rng):
        """A chunk that is listed twice has weight 2."""
        model, series, _ = self.draw(rng, 30)
        twice = Series(np.vstack([series.values] * 2), np.append(series.offsets, len(series) + series.offsets[1:]))
        weighted = Encoded(series, 2 * self.observed(model, series).chunks)
        return (model, weighted), (model, model.encode(twice))

    def saved_and_loaded(self, model, data, fit, path):
        stored = StoredHmm(FittedHmm(model.family, fit.params), Variables(list("abc"[: self.n_columns])), True)
        path.write_text(hmm_text(stored))
        return read_model(path, {KIND: hmm_from}).hmm.params


class TestGaussian(HmmKit):
    fields, values = {"name": "gaussian"}, NORMALS


class TestStudent(HmmKit):
    fields: ClassVar = {"name": "t"}
    values = NORMALS | dict.fromkeys(families.StudentT().parameter_names[2:], 4)
    recovery_tolerance = 0.25


class TestCategorical(HmmKit):
    fields, n_columns = {"name": "categorical", "categories": [["a", "b", "c"]]}, 1
    values: ClassVar = {"probabilities": [[[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]]]}


class TestBernoulliWithPseudocounts(HmmKit):
    fields, values, priors = {"name": "bernoulli"}, {"probabilities": [[0.1, 0.8], [0.9, 0.2]]}, HmmPriors.flat(2.0)


class TestPoisson(HmmKit):
    fields, values = {"name": "poisson"}, {"rates": [[1, 6], [4, 2]]}


class TestMultinomial(HmmKit):
    fields, n_columns = {"name": "multinomial", "trials": 6}, 3
    values: ClassVar = {"probabilities": [[0.1, 0.3, 0.6], [0.5, 0.4, 0.1]]}


class TestGaussianMixtures(HmmKit):
    fields, n_columns = {"name": GaussianMixtures.name, "n_mix": 2, "covariance": "diag"}, 1
    values: ClassVar = {
        "means": [[-4, 4], [0, 9]],
        "covariances": [[1, 1], [0.5, 1]],
        "weights": [[0.6, 0.4], [0.7, 0.3]],
    }


def regimes(rng, n=600, means=(0, 3), dwell=20):
    states = rng.integers(len(means), size=n // dwell).repeat(dwell)
    return (np.array(means)[states] + rng.normal(size=len(states)))[:, None]


def test_maximum_and_errors_are_those_of_direct_optimisation():
    X = regimes(np.random.default_rng(0), 200, dwell=5)
    model = HMM("gaussian", 2, fixed=["start"], random_state=0).fit(X)

    def loss(theta):
        moves = np.array([[1 - theta[0], theta[0]], [theta[1], 1 - theta[1]]])
        belief, total = np.full(2, 0.5), 0.0
        for density in stats.norm.pdf(X, theta[2:4], np.sqrt(theta[4:])):
            total += np.log(belief @ density)
            belief = belief * density / (belief @ density) @ moves
        return -total

    bounds = [(0.01, 0.9)] * 2 + [(-5, 5)] * 2 + [(0.1, 5)] * 2
    best = optimize.minimize(loss, [0.1, 0.1, 0, 3, 1, 1], bounds=bounds, tol=1e-13)
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-6)
    steps = 1e-4 * np.eye(6)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [[sum(s * t * loss(best.x + s * a + t * b) for s, t in signs) / 4e-8 for a in steps] for b in steps]
    errors = model.standard_errors(X).errors
    found = flatten((errors["transitions"][[0, 1], [1, 0]], errors["means"], errors["covariances"]))
    np.testing.assert_allclose(found, np.sqrt(np.linalg.inv(hessian).diagonal()), rtol=5e-3)


def test_multinomial_density_is_scipys():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 900, (30, 3))
    model = HMM("multinomial").fit(X)
    assert model.log_likelihood_ == pytest.approx(stats.multinomial.logpmf(X, X.sum(1), X.sum(0) / X.sum()).sum())


def test_pseudocounts_are_added_to_every_count():
    X = np.array([[0], [0], [0], [2], [2]])
    start = CHAIN | {"probabilities": [[1, 0], [0, 1]]}
    model = HMM("categorical", 2, start=start, pseudocount=1).fit(X)
    np.testing.assert_allclose(model.start_, [2 / 3, 1 / 3])
    np.testing.assert_allclose(model.transitions_, [[3 / 5, 2 / 5], [1 / 3, 2 / 3]])
    np.testing.assert_allclose(HMM("categorical", pseudocount=1).fit(X).probabilities_[0], [[4 / 7, 3 / 7]])


def test_state_that_is_never_visited_keeps_its_parameters():
    start = {"start": [1, 0], "transitions": [[1, 0], [0.3, 0.7]], "means": [0, 7], "covariances": [1, 2]}
    with pytest.warns(UserWarning, match="state 2 is empty"):
        model = HMM("gaussian", 2, start=start).fit(regimes(np.random.default_rng(0)))
    assert (model.means_[1, 0], *model.transitions_[1]) == pytest.approx((7, 0.3, 0.7))
    assert model.result_.n_parameters == 5


@pytest.mark.parametrize("counts", [None, range(2, 6)])
def test_bic_finds_the_number_of_states(counts):
    X = regimes(np.random.default_rng(1), 900, (0, 3, 6))
    model = HMM("gaussian", counts, n_init=4, random_state=0).fit(X)
    assert model.n_components_ == 3
    assert model.converged_
    assert model.bic(X) == pytest.approx(min(candidate.bic for candidate in model.candidates_))


def test_columns_of_several_kinds_in_a_data_frame(tmp_path):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=40).repeat(15)
    table = pd.DataFrame({"speed": 3 * states + rng.normal(size=600), "calls": rng.poisson(1 + 5 * states)})
    table["mood"] = np.where(rng.random(600) < 0.1 + 0.8 * states, "busy", "calm")
    parts = (families.Gaussian(), ["speed"]), (families.NegativeBinomial(), ["calls"])
    model = HMM(families.Product([*parts, (families.Categorical(), ["mood"])]), 2, n_init=3, random_state=0).fit(table)
    assert (model.predict(table) == states).mean() > 0.98
    assert set(model.sample(100)[0][:, 2]) == {"busy", "calm"}
    model.save(tmp_path / "model.json")
    assert emstep.load(tmp_path / "model.json").score(table) == model.score(table)


def islands(rng, n_regions):
    """In both kinds of region the letters are equally common; they differ only in what follows C."""
    states = (np.arange(n_regions) % 2).repeat(500)
    after = np.full((2, 4, 4), 0.25)
    after[0, 1], after[0, 0] = [0.48, 0.25, 0.02, 0.25], [0.02, 0.25, 0.48, 0.25]
    letters = [0]
    for state, draw in zip(states[1:], rng.random(len(states) - 1), strict=True):
        letters.append(min(3, int((after[state, letters[-1]].cumsum() < draw).sum())))
    return DNA.decode(np.array(letters)), states


def test_order_one_finds_islands_that_order_zero_cannot():
    text, states = islands(np.random.default_rng(0), 20)
    model = HMM("categorical", 2, order=1, n_init=8, random_state=0).fit([text])
    assert abs(np.corrcoef(model.predict([text.lower()]), states)[0, 1]) > 0.9
    assert sorted(model.probabilities_[1][:, 2]) == pytest.approx([0.02, 0.25], abs=0.04)
    sample, path = model.sample(50_000, random_state=0)
    rarely = model.probabilities_[1][:, 2].argmin()
    after_c = [sample[t] for t in range(1, len(sample)) if sample[t - 1] == "C" and path[t] == rarely]
    assert after_c.count("G") / len(after_c) < 0.05


def test_order_one_is_conditional_on_letters_that_follow_no_known_one():
    texts = ["ACGTNNACCA", "", "G", "TTAGN"]
    pairs = [pair for text in texts for pair in pairwise(text) if "N" not in pair]
    wanted = sum(np.log(pairs.count(pair) / sum(other[0] == pair[0] for other in pairs)) for pair in pairs)
    assert HMM("categorical", order=1).fit(texts).log_likelihood_ == pytest.approx(wanted)


def test_context_that_never_occurs_is_no_obstacle():
    assert HMM("categorical", order=1).fit(["ACCAACAT"]).converged_


def test_rare_value_outside_the_raced_sample_stays_possible():
    rng = np.random.default_rng(0)
    X = (rng.random(600_000) < np.tile([0.2, 0.7], 300).repeat(1000)).astype(int)[:, None]
    X[123_456] = 2
    model = emstep.CategoricalHMM(2, n_init=3, random_state=0).fit(X)
    np.testing.assert_allclose(model.emissionprob_[:, 1], [0.2, 0.7], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_phage_lambda_has_two_long_regimes(seed):
    model = HMM("categorical", 2, random_state=seed).fit(shared_file("hmm/lambda.fasta"))
    assert model.log_likelihood_ == pytest.approx(-66678.0713, abs=0.01)


def long_sequence(n_letters):
    letters = Letters(DNA)
    family = letters.family().bind(np.arange(4.0)[:, None])
    values = CHAIN | {"probabilities": [[[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]]]}
    sequences = from_texts(["ACGGTTAACG" * (n_letters // 20)] * 2)
    return FittedHmm(family, restore_params(family, 2, values)), letters.series(sequences), values


def test_memory_is_a_few_bytes_a_letter():
    hmm, series, start = long_sequence(8_000_000)

    def work(series):
        fit_series(hmm.family, 2, series, start=start, settings=Settings(max_iter=1, n_jobs=1))
        hmm.viterbi(series, 1), hmm.likeliest_states(series, 1)

    work(long_sequence(100)[1])
    tracemalloc.start()
    work(series)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (32 << 20) + 5 * len(series)


def test_interrupt_reaches_a_long_sequence_on_another_thread():
    hmm, series, _ = long_sequence(8_000_000)
    helper_began, seen = threading.Event(), []

    def visit(block, _):
        if threading.current_thread() is threading.main_thread():
            helper_began.wait(2)
            signal.raise_signal(signal.SIGINT)
        seen.append(block.first)
        helper_began.set()

    with pytest.raises(KeyboardInterrupt):
        hmm._total(series, lambda *job: inference.run_forward(*job, visit), n_jobs=2)
    assert len(seen) < len(blocks.cut(hmm.family, series, 2)[0])


AWKWARD = {
    "one row": lambda X: X[:1],
    "two rows": lambda X: X[:2],
    "no rows": lambda X: X[:0],
    "constant": lambda X: np.ones_like(X),
    "zeros": lambda X: 0 * X,
    "constant column": lambda X: X * [1, 0],
    "equal columns": lambda X: X[:, [0, 0]],
    "two values": lambda X: X[np.arange(len(X)) % 2],
    "infinite": lambda X: np.where(X.max() == X, np.inf, X),
    "huge": lambda X: X * 1e200,
    "large": lambda X: X * 1e12,
    "tiny": lambda X: X * 1e-200,
    "outlier": lambda X: np.vstack([X, [1e9, 0]]),
    "all missing": lambda X: X * np.nan,
    "mostly missing": lambda X: np.where(np.arange(len(X))[:, None] % 13, np.nan, X),
    "float32 in Fortran order": lambda X: np.asfortranarray(X, np.float32),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", AWKWARD)
@pytest.mark.parametrize("family", ["gaussian", "poisson", "categorical", "multinomial", GaussianMixtures(2)], ids=str)
def test_awkward_data_give_a_valid_fit_or_a_clear_error(family, case):
    rng = np.random.default_rng(len(case))
    X, k = AWKWARD[case](rng.poisson(3, (40, 2)).astype(float)), 1 + len(case) % 3
    lengths = np.ones(len(X), int) if len(case) % 2 and case != "no rows" else None
    try:
        model = HMM(family, k, n_init=8, max_iter=20, random_state=0).fit(X, lengths)
    except ValueError as error:
        assert isinstance(error, InputError) or case == "no rows"  # noqa: PT017
        return
    assert np.isfinite(flatten(model.result_.params)).all()
    assert model.score(X, lengths) == pytest.approx(model.log_likelihood_, rel=1e-6, abs=1e-9)
    np.testing.assert_allclose(model.predict_proba(X, lengths).sum(1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "from 1 to 2000"),
        ({"n_components": 10**6}, "from 1 to 2000"),
        ({"n_components": 700}, "fewer rows"),
        ({"n_components": []}, "at least one"),
        ({"start": {"rates": 1}}, "no parameter 'rates'"),
        ({"start": {"transitions": [[1, 1], [0, 1]]}}, "sum to 1"),
        ({"fixed": ["means"]}, "without a starting value"),
        ({"pseudocount": -1}, "zero or more"),
        ({"order": 1}, "not for a table"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        HMM(**{"n_components": 2} | options).fit(regimes(np.random.default_rng(0)))
