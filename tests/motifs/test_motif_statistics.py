"""E-values, shuffles, backgrounds and tests of significance, against enumeration."""

import re
from collections import Counter
from itertools import product
from math import comb, factorial, log

import numpy as np
import pytest
from kit import shared_file
from planting import AMINO_ACIDS, planted, random_texts, reverse_complement
from scipy import stats

from emstep.data.fasta import read_fasta
from emstep.data.sequences import DNA, PROTEIN, from_texts
from emstep.motifs.discovery.repeats import in_tandem_repeats, later_copies
from emstep.motifs.discovery.shuffle import shuffled
from emstep.motifs.discovery.significance import log_permutation_bound
from emstep.motifs.model.background import estimate_background, plain_background
from emstep.motifs.model.chunks import lay_out
from emstep.motifs.model.priors import ColumnPrior
from emstep.motifs.search.enrichment import best_separation
from emstep.motifs.search.evalue import EValues, log_product_p
from emstep.motifs.search.substrings import MOST_POSITIONS, Substrings
from emstep.motifs.tails import centrality, log_binomial_tail, log_fisher_tail

LETTERS = np.array([0.35, 0.15, 0.2, 0.3])


def exact_column_p(counts):
    n = sum(counts)
    grid = np.indices((n + 1,) * 3).reshape(3, -1).T
    grid = np.column_stack([grid, n - grid.sum(1)])[grid.sum(1) <= n]
    ratios, observed = (np.sum(c * np.log(np.maximum(c, 1) / (n * LETTERS)), axis=-1) for c in (grid, np.array(counts)))
    return stats.multinomial.pmf(grid[ratios >= observed - 1e-9], n, LETTERS).sum()


@pytest.mark.parametrize(("n_sites", "tolerance"), [(4, 0.05), (25, 0.3), (64, 0.3), (110, 1.5)])
def test_evalue_equals_enumeration(n_sites, tolerance):
    rng = np.random.default_rng(n_sites)
    letters = np.column_stack([rng.choice(4, n_sites, p=p) for p in rng.dirichlet(np.ones(4), 5)]).astype(np.uint8)
    x = -sum(log(exact_column_p(np.bincount(column, minlength=4))) for column in letters.T)
    log_p = -x + log(sum(x**i / factorial(i) for i in range(5)))
    lengths = np.full(120, 30)
    for one_per_sequence, n_ways in (
        (True, comb(120, n_sites) * 52**n_sites),
        (False, comb(120 * 26, n_sites) * 2**n_sites),
    ):
        log_e = EValues(LETTERS, lengths, 2, one_per_sequence).best(letters, np.array([n_sites]), range(5, 6))[0]
        assert log_e == pytest.approx(log_p + log(n_ways), abs=tolerance)


@pytest.mark.parametrize(("x", "n"), [(0.5, 1), (3.0, 8), (40.0, 8), (300.0, 400), (600.0, 400)])
def test_product_of_p_values_is_a_gamma_tail(x, n):
    assert log_product_p(-x, n) == pytest.approx(stats.gamma.logsf(x, n), abs=1e-9)


@pytest.mark.parametrize(("name", "n_strands"), [("crp0", 2), ("lipocalin", 1)])
def test_evalues_of_memes_own_sites_are_close_to_its(name, n_strands):
    sequences, text = (
        read_fasta(shared_file(f"motifs/{name}.fa")),
        shared_file(f"motifs/formats/{name}.meme.txt").read_text(),
    )
    letters = estimate_background(sequences, 0, n_strands == 2, "", local=False).letters
    evalues = EValues(letters, sequences.lengths, n_strands, True)
    blocks, theirs = re.findall(r"BL   MOTIF.*\n((?:.*\(.*\n)+)", text), re.findall(r"E-value = (\S+)", text)
    assert len(blocks) == 3
    for block, evalue in zip(blocks, theirs, strict=True):
        sites = from_texts([line.split()[-2] for line in block.splitlines()], sequences.alphabet)
        width = int(sites.lengths[0])
        ours = evalues.best(sites.codes.reshape(-1, width), np.array([len(sites)]), range(width, width + 1))[0]
        assert ours == pytest.approx(log(float(evalue)), abs=0.5)


def words(text, k):
    return Counter(text[p : p + k] for p in range(len(text) - k + 1))


def test_shuffles_keep_word_counts():
    rng = np.random.default_rng(0)
    texts = [random_texts(rng, 1, length, "ACGTN")[0] for length in (0, 1, 2, 3, 50, 300)] + ["AAAAAA"]
    copies = shuffled(from_texts(texts, "dna"), 3, rng)
    assert all(words(copies.text(i), k) == words(texts[i // 3], k) for i in range(len(copies)) for k in (1, 3))
    assert len({copies.text(i) for i in (15, 16, 17)} | {texts[5]}) == 4


@pytest.mark.parametrize(("text", "alphabet", "k"), [("AACAAGAACAAAGAC", "dna", 3), ("MKKW", "protein", 1)])
def test_shuffles_are_uniform(text, alphabet, k):
    def extensions(start, left):
        if len(start) == len(text):
            yield start
        for word in +left:
            if start.endswith(word[:-1]):
                yield from extensions(start + word[-1], left - Counter([word]))

    possible = set(extensions(text[: k - 1], words(text, k)))
    copies = shuffled(from_texts([text], alphabet), 6000, np.random.default_rng(1))
    seen = Counter(map(copies.text, range(len(copies))))
    assert set(seen) == possible
    assert len(possible) > 10
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_background_is_the_word_frequencies_of_both_strands():
    texts = random_texts(np.random.default_rng(2), 50, 2000, "ACGTN", [0.4, 0.1, 0.2, 0.28, 0.02])
    background = estimate_background(from_texts(texts), 2, True, "", local=True)
    counts = sum((words(text, 3) + words(reverse_complement(text), 3) for text in texts), Counter())
    table = np.array([counts["".join(word)] for word in product("ACGT", repeat=3)]).reshape(4, 4, 4)
    np.testing.assert_allclose(background.conditionals[2], table / table.sum(2, keepdims=True), atol=1e-3)


def test_local_weight_recovers_how_much_sequences_differ():
    rng = np.random.default_rng(3)
    texts = [random_texts(rng, 1, 200, p=p)[0] for p in rng.dirichlet(np.full(4, 15), 600)]
    assert estimate_background(from_texts(texts), 0, False, "", local=True).local_weight == pytest.approx(60, rel=0.15)


def test_permutation_bound_is_above_the_exact_tail_but_not_far():
    values = np.random.default_rng(4).exponential(size=(7, 4)) + np.array([1.2, 0, 0, 0])
    exact = np.mean([sum(choice) >= values[:, 0].sum() - 1e-12 for choice in product(*values)])
    assert exact <= np.exp(log_permutation_bound(values)) <= 12 * exact < 0.5


def test_column_evidence_is_a_distribution_over_columns():
    for alphabet in (DNA, PROTEIN):
        prior = ColumnPrior(alphabet, np.random.default_rng(5).dirichlet(np.full(alphabet.size, 9)))
        columns = np.eye(alphabet.size)[list(product(range(alphabet.size), repeat=3))].sum(1)
        assert np.exp(prior.log_marginal(columns)).sum() == pytest.approx(1)


def test_protein_pseudocounts_favour_similar_amino_acids():
    isoleucine = np.eye(20)[[AMINO_ACIDS.index("I")]]
    row = ColumnPrior(PROTEIN, np.full(20, 0.05)).pseudocounts(isoleucine)[0]
    assert set(PROTEIN.decode(np.argsort(-row)[:3])) == set("IVL")
    assert row.sum() == pytest.approx(5)


@pytest.mark.parametrize("both_strands", [False, True])
def test_every_substring_finds_its_best_match_in_every_sequence(both_strands):
    texts, width = random_texts(np.random.default_rng(6), 5, 30), 7
    chunk = lay_out(from_texts(texts), plain_background(np.ones(4), ""))[0]
    text = Substrings(chunk, 4, both_strands, None)
    usable = text.n_unknown[width:] == text.n_unknown[:-width]
    matches = text._match(
        width, usable, np.zeros(len(usable)), chunk.starts[-1] - width, ColumnPrior(DNA, np.full(4, 0.25))
    )
    seeds = [t[p : p + width] for t in texts for p in range(30 - width + 1)]

    def n_same(a, b):
        return sum(x == y for x, y in zip(a, b, strict=True))

    for seed, row in zip(seeds, matches % MOST_POSITIONS, strict=True):
        strands = [[t, reverse_complement(t)][: 1 + both_strands] for t in texts]
        best = [max(n_same(seed, s[p : p + width]) for s in pair for p in range(30 - width + 1)) for pair in strands]
        assert [n_same(seed, DNA.decode(text.codes[p : p + width])) for p in row] == sorted(best)


def test_tandem_repeats_are_found():
    text = "GCTAG" + "A" * 9 + "GCTTGCATG" + "CA" * 5 + "GGTCAAAAAAAAGT"
    hidden = in_tandem_repeats(from_texts([text]).codes)
    assert "".join(text[p] for p in np.flatnonzero(hidden)) == "A" * 9 + "CA" * 5


def test_later_copies_are_marked_on_either_strand_but_not_a_motifs_sites():
    rng = np.random.default_rng(7)
    element = random_texts(rng, 1, 120)[0]
    texts, sites = planted(rng, random_texts(rng, 40, 200), element, mutation=0.1)
    others = planted(rng, random_texts(rng, 200, 100), "GATCTCTGGTTGCCATACGG")[0] + ["TG" * 50, "A" * 100] * 5
    codes = from_texts(["N".join(texts + others)]).codes
    copied = later_copies(codes, 34)
    shares = [copied[201 * i + start - 1 :][:120].mean() for i, start, _ in sorted(sites)]
    assert shares[0] == 0
    assert np.mean(shares[5:]) > 0.85
    assert copied[201 * 40 :].mean() < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_tails_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    n_a, n_b, p = *rng.integers(20, 2000, 2).tolist(), rng.uniform(0.02, 0.4)
    a, b = int(rng.uniform(p + 0.1, p + 0.3) * n_a), int(p * n_b)
    assert log_binomial_tail(a, n_a, p) == pytest.approx(stats.binom.logsf(a - 1, n_a, p), rel=1e-8)
    assert log_fisher_tail(a, n_a, b, n_b) == pytest.approx(
        stats.hypergeom.logsf(a - 1, n_a + n_b, a + b, n_a), rel=1e-8
    )


def test_centrality_is_calibrated_over_mixed_lengths():
    rng = np.random.default_rng(8)
    n_windows = rng.choice([3, 20, 91, 400], 300)
    by_chance = [centrality(rng.integers(n_windows), n_windows)[0] for _ in range(300)]
    assert np.mean(np.exp(by_chance) < 0.05) < 0.07
    assert centrality(np.where(np.arange(300) < 60, n_windows // 2, rng.integers(n_windows)), n_windows)[0] < -8


def test_separation_is_the_best_g_test_over_thresholds():
    own, others = np.random.default_rng(9).normal([[0.7], [0.0]], 1, (2, 60)).round(1)
    tables = [[[(each >= t).sum(), (each < t).sum()] for each in (own, others)] for t in own[own > 0]]
    halves = [stats.chi2_contingency(t, False, "log-likelihood")[0] / 2 for t in tables if t[0][0] > t[1][0]]
    assert best_separation(own, others) == pytest.approx(max(halves))
