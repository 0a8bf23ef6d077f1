"""The models against naive versions that enumerate every placement of sites."""

import json
from itertools import pairwise

import numpy as np
import pytest
from kit import ModelKit
from planting import AMINO_ACIDS, planted, random_texts
from scipy import optimize

import emstep
from emstep.data.output import to_json
from emstep.data.sequences import DNA, from_texts
from emstep.engine.values import flatten
from emstep.motifs.model.background import estimate_background, plain_background
from emstep.motifs.model.chunks import as_sequences, lay_out
from emstep.motifs.model.posteriors import ZONES
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import ZONE_PSEUDOCOUNT, AnyNumber, ExactlyOne, MotifParams, Windows, ZeroOrOne

UNIFORM = plain_background(np.ones(4), "")


def letter_probabilities(codes, background, size):
    probabilities = np.ones(len(codes))
    tilt = 1 + np.bincount(codes, minlength=size + 1)[:size] / background.local_weight / background.letters
    for p, code in enumerate(codes):
        context = []
        while len(context) < min(background.order, p) and codes[p - 1 - len(context)] < size:
            context.insert(0, codes[p - 1 - len(context)])
        row = background.conditionals[len(context)][tuple(context)] * tilt
        probabilities[p] = row[code] / row.sum() if code < size else 1.0
    return probabilities


def possible_sites(codes, shape, params, null):
    """(start, stop, variant, prior times odds, letters) of each window without an unknown letter."""
    size = params.matrix.shape[1]
    for strand in range(shape.n_strands):
        for k, gap in enumerate(shape.gaps):
            span = shape.width + gap
            kept = np.r_[: shape.blocks[0], shape.blocks[0] + gap : span]
            for start in range(len(codes) - span + 1):
                window, under = codes[start : start + span], null[start : start + span]
                if window.max() < size:
                    letters, under = (
                        ((3 - window[::-1])[kept], under[::-1][kept]) if strand else (window[kept], under[kept])
                    )
                    odds = (params.matrix[np.arange(shape.width), letters] / under).prod()
                    yield start, start + span, (strand, k), params.gaps[k] / shape.n_strands * odds, letters


def placements(sites, after=0):
    yield []
    for site in sites:
        if site[0] >= after:
            for rest in placements(sites, site[1]):
                yield [site, *rest]


def naive_step(kind, shape, params, sequences, background, pseudocounts):
    size = params.matrix.shape[1]
    counts, gaps, n_trials, log_likelihood = np.zeros_like(params.matrix), np.zeros(len(shape.gaps)), 0.0, 0.0
    for codes in (sequences[i].astype(int) for i in range(len(sequences))):
        null = letter_probabilities(codes, background, size)
        sites = list(possible_sites(codes, shape, params, null))
        log_likelihood += np.log(null).sum()
        if kind is AnyNumber:
            choices = list(placements(sites))
            free = [(codes < size).sum() - sum(site[1] - site[0] for site in choice) for choice in choices]
            weights = [
                np.prod([params.rate * s[3] for s in c]) * (1 - params.rate) ** n
                for c, n in zip(choices, free, strict=True)
            ]
            trials = [n + len(choice) for n, choice in zip(free, choices, strict=True)]
        elif sites:
            choices, trials = [[], *([site] for site in sites)], np.ones(len(sites) + 1)
            weights = [1 - params.rate, *(params.rate * s[3] / sum(o[2] == s[2] for o in sites) for s in sites)]
        else:
            continue
        log_likelihood += np.log(sum(weights))
        posterior = np.array(weights) / sum(weights)
        n_trials += posterior @ trials
        for weight, choice in zip(posterior, choices, strict=True):
            for site in choice:
                counts[np.arange(shape.width), site[4]] += weight
                gaps[site[2][1]] += weight
    matrix = (counts + pseudocounts) / (counts + pseudocounts).sum(1, keepdims=True)
    return MotifParams(matrix, gaps.sum() / n_trials, (gaps + 0.05) / (gaps + 0.05).sum()), log_likelihood


@pytest.mark.parametrize("kind", [ZeroOrOne, ExactlyOne, AnyNumber])
@pytest.mark.parametrize(
    ("letters", "shape"),
    [
        ("ACGT", MotifShape((5,))),
        ("ACGT", MotifShape((4,), n_strands=2)),
        ("ACGT", MotifShape((2, 3), range(1, 4), 2)),
        (AMINO_ACIDS, MotifShape((4,))),
        (AMINO_ACIDS, MotifShape((3, 2), range(3))),
    ],
)
def test_each_step_equals_enumeration(kind, letters, shape):
    rng, size = np.random.default_rng(1), len(letters)
    texts = [random_texts(rng, 1, length, letters)[0] for length in (13, 8, 3, 0, 16, 12)]
    texts[4] = texts[4][:7] + "X" + texts[4][8:]
    sequences = from_texts(texts, "dna" if size == 4 else "protein")
    background = estimate_background(sequences, 2 if size == 4 else 1, shape.n_strands == 2, "", local=False)
    background = type(background)(background.conditionals, "", local_weight=30.0)
    pseudocounts = rng.uniform(0.1, 0.5, (shape.width, size))
    rate = {ZeroOrOne: 0.6, ExactlyOne: 1.0, AnyNumber: 0.1}[kind]
    params = MotifParams(rng.dirichlet(np.ones(size), shape.width), rate, rng.dirichlet(np.ones(len(shape.gaps))))
    steps, data = [], lay_out(sequences, background, n_letters=40)
    emstep.fit(kind(shape, pseudocounts), data, params, accelerate=False, max_iter=3, tol=0, callback=steps.append)
    for before, after in pairwise(steps):
        expected, log_likelihood = naive_step(kind, shape, before.params, sequences, background, pseudocounts)
        assert before.log_likelihood == pytest.approx(log_likelihood, rel=1e-11)
        np.testing.assert_allclose(flatten(after.params), flatten(expected), rtol=1e-9)


@pytest.mark.parametrize("kind", [ZeroOrOne, ExactlyOne])
def test_zones_give_the_enumerated_likelihood_and_em_reaches_its_maximum(kind):
    rng, shape = np.random.default_rng(4), MotifShape((4,), n_strands=2)
    texts = [random_texts(rng, 1, n, "ACGT" * 8 + "N")[0] for n in [40] * 8 + [3, 4, 27, 90, 40, 33]]
    texts[:6] = [text[: 15 + i] + "GATT" + text[19 + i :] for i, text in enumerate(texts[:6])]
    sequences, matrix, rate = from_texts(texts), 0.8 * np.eye(4)[[2, 0, 3, 3]] + 0.05, 0.6 if kind is ZeroOrOne else 1.0
    start = MotifParams(matrix, rate, np.ones(1), None, np.ones(4))

    def objective(weights):
        total = np.log(0.25) * (sequences.codes < 4).sum() + ZONE_PSEUDOCOUNT * (np.log(weights) - weights + 1).sum()
        for codes in (sequences[i].astype(int) for i in range(len(sequences))):
            if sites := list(possible_sites(codes, shape, start, np.full(len(codes), 0.25))):
                n = len(codes) - 3
                zones = [sum(min(s[0], n - 1 - s[0]) < int(n * (1 - share) / 2) for share in ZONES) for s in sites]
                total += np.log(1 - rate + rate * 2 * weights[zones] @ [s[3] for s in sites] / weights[zones].sum())
        return total

    model = kind(shape, np.zeros((4, 4)), fixed=frozenset({"matrix", "rate"}))
    fit = emstep.fit(model, lay_out(sequences, UNIFORM, n_letters=200), start)
    assert fit.objective == pytest.approx(objective(fit.params.positions), rel=1e-11)
    best = optimize.minimize(
        lambda steps: -objective(steps[::-1].cumsum()[::-1]), np.full(4, 0.3), bounds=[(1e-9, 9)] * 4
    )
    assert fit.objective == pytest.approx(-best.fun, abs=1e-4)
    assert fit.params.positions[0] > 1.5 * fit.params.positions[-1]


@pytest.mark.parametrize("n_strands", [1, 2])
def test_windows_model_follows_bailey_and_elkan_step_by_step(n_strands):
    rng, width = np.random.default_rng(2), 6
    texts = [*planted(rng, random_texts(rng, 12, 37), "TTGACA")[0], "ACGNNACGTACGTTN", "AC"]
    windows = [text[p : p + width] for text in texts for p in range(len(text) - width + 1)]
    x = np.eye(4)[[["ACGT".index(c) for c in window] for window in windows if "N" not in window]]
    strands = [x, x[:, ::-1, ::-1]][:n_strands]
    matrix, rate, letters = rng.dirichlet(np.full(4, 3), width), 0.05, np.array([0.3, 0.2, 0.1, 0.4])
    model, steps = Windows(MotifShape((width,), n_strands=n_strands), np.zeros((width, 4))), []
    data, start = lay_out(from_texts(texts), UNIFORM, n_letters=200), MotifParams(matrix, rate, np.ones(1), letters)
    emstep.fit(model, data, start, accelerate=False, max_iter=10, tol=0, callback=steps.append)
    assert len(steps) == 11
    for step in steps:
        np.testing.assert_allclose(flatten(step.params), flatten((matrix, rate, 1.0, letters)), rtol=1e-8)
        motif = [rate / n_strands * (strand * matrix).sum(2).prod(1) for strand in strands]
        total = sum(motif) + (1 - rate) * (x @ letters).prod(1)
        assert step.log_likelihood == pytest.approx(np.log(total).sum(), rel=1e-11)
        z = np.array(motif) / total
        matrix = np.einsum("sn,snwa->wa", z, np.array(strands)) / z.sum()
        rate, letters = z.sum() / len(x), np.einsum("n,nwa->a", 1 - z.sum(0), x) / (width * (len(x) - z.sum()))


@pytest.mark.parametrize("kind", [ZeroOrOne, ExactlyOne, AnyNumber])
def test_a_very_wide_motif_does_not_overflow(kind):
    rng, width = np.random.default_rng(3), 900
    block = rng.integers(4, size=width)
    sequences = from_texts(["AC" + DNA.decode(block) + "GTT"])
    rate = {ZeroOrOne: 0.5, ExactlyOne: 1.0, AnyNumber: 0.01}[kind]
    start = MotifParams(0.96 * np.eye(4)[block] + 0.01, rate, np.ones(1))
    fit = emstep.fit(kind(MotifShape((width,)), np.ones((width, 4))), lay_out(sequences, UNIFORM), start, max_iter=0)
    placing = np.log(rate) + 5 * np.log1p(-rate) if kind is AnyNumber else np.log(rate / 6)
    assert fit.log_likelihood == pytest.approx(width * np.log(0.97) + 5 * np.log(0.25) + placing, rel=1e-10)


def test_many_sites_in_one_sequence_do_not_overflow():
    word, n = "GATTACAGGCTTAC", 400
    start = MotifParams(np.eye(4)[["ACGT".index(c) for c in word]] * (1 - 4e-9) + 1e-9, 0.05, np.ones(1))
    model = AnyNumber(MotifShape((len(word),)), np.zeros((len(word), 4)))
    stats, log_likelihood = model.expect(model.prepare(start), lay_out(from_texts([(word + "CC") * n]), UNIFORM)[0])
    assert stats.sites.sum() == pytest.approx(n, rel=1e-5)
    assert log_likelihood == pytest.approx(n * np.log(0.05 * (0.95 / 4) ** 2), rel=1e-5)


class SiteModelKit(ModelKit):
    kind, shape, share, words = ZeroOrOne, MotifShape((10,), n_strands=2), 0.7, "GATTACAGGC"

    def simulate(self, rng):
        texts, _ = planted(rng, random_texts(rng, 300, 40), self.words, self.share, mutation=0.08)
        data = lay_out(from_texts(texts), UNIFORM, n_letters=5000)
        matrix = 0.92 * np.eye(4)[["ACGT".index(c) for c in "GATTACAGGC"]] + 0.02
        rate = self.share if self.kind.one_per_sequence else self.share / 32
        gaps = np.ones(len(self.shape.gaps)) / len(self.shape.gaps)
        truth = MotifParams(matrix, rate, gaps, UNIFORM.letters if self.kind is Windows else None)

        class Started(self.kind):
            """Finding the frame and strand is the search's job, so these starts are only blurred."""

            def start(self, data, rng):
                return truth._replace(matrix=0.4 * matrix + 0.6 * rng.dirichlet(np.full(4, 5), len(matrix)))

        return Started(self.shape, np.full((10, 4), 0.25)), data, truth

    def whole(self, model, data):
        return lay_out(as_sequences(data, DNA), UNIFORM, n_letters=10**9)[0]

    def saved_and_loaded(self, model, data, fit, path):
        path.write_text(to_json(fit.params))
        return MotifParams(**{name: value and np.array(value) for name, value in json.loads(path.read_text()).items()})

    def test_weight_equals_copies(self, case):
        """Sequences have no weights, but giving each one twice must be the same as doubling its statistics."""
        model, data, truth = case
        doubled = as_sequences(data, DNA).take(np.repeat(np.arange(300), 2))
        once = model.expect(model.prepare(truth), self.whole(model, data))
        twice = model.expect(model.prepare(truth), lay_out(doubled, UNIFORM, n_letters=10**9)[0])
        np.testing.assert_allclose(flatten(twice), 2 * flatten(once), rtol=1e-9)


class TestZeroOrOne(SiteModelKit):
    pass


class TestExactlyOne(SiteModelKit):
    kind, share = ExactlyOne, 1.0


class TestAnyNumber(SiteModelKit):
    kind = AnyNumber


class TestWindows(SiteModelKit):
    kind = Windows


class TestTwoBlocks(SiteModelKit):
    shape, words = MotifShape((4, 6), range(2, 5), 2), ("GATT..ACAGGC", "GATT...ACAGGC", "GATT....ACAGGC")
