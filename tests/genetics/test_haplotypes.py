import json
import shutil
import subprocess
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from genetics import oracles
from kit import shared_file

from emstep import InputError, haplotype_frequencies, load
from emstep.data.genotypes import ABSENT
from emstep.engine import Settings
from emstep.genetics import candidates, model, search
from emstep.genetics.haplotypes import estimate_haplotypes


def estimate(calls, phase_sets=None, start=None, **settings):
    return estimate_haplotypes(oracles.genotypes(calls, phase_sets), Settings(**{"tol": 1e-7, **settings}), start)


def awkward_case(seed):
    """Whole and half gaps, and by turns interleaved phase sets and haploid calls."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, rng.integers(1, 5))
    calls, _, _ = oracles.simulate(rng, rng.integers(1, 30), sizes, 6, *rng.choice([0, 0.1, 0.3], 2))
    sets = rng.integers(0, 3, calls.shape[:2]) if seed % 3 == 1 else None
    if seed % 4 == 2:
        calls[::3, :, 1] = ABSENT
        calls[1::5, -1, 1] = ABSENT
    return calls, sets


@pytest.mark.parametrize("seed", range(48))
def test_small_cases_match_full_enumeration(seed):
    calls, sets = awkward_case(seed)
    result = estimate(calls, sets)
    assert result.log_likelihood == pytest.approx(oracles.log_likelihood(calls, result.frequencies, sets), abs=1e-8)
    fits = oracles.all_fitting_pairs(calls, oracles.every_haplotype(calls), sets).astype(float)
    starts = np.random.default_rng(0).dirichlet(np.ones(fits.shape[1]), 2)
    assert result.log_likelihood > max(oracles.plain_em(fits, start, 100)[1] for start in starts) - 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_each_step_is_plain_em(seed):
    calls, sets = awkward_case(seed)
    haplotypes = oracles.every_haplotype(calls)
    names, p = (
        ["~".join(map(str, row)) for row in haplotypes],
        np.random.default_rng(1).dirichlet(np.ones(len(haplotypes))),
    )
    result = estimate(calls, sets, dict(zip(names, p, strict=True)), accelerate=False, max_iter=3, tol=0)
    expected, _ = oracles.plain_em(oracles.all_fitting_pairs(calls, haplotypes, sets).astype(float), p, 3)
    np.testing.assert_allclose([result.frequencies.get(name, 0) for name in names], expected, atol=1e-12)


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 5, 7, 8, 9, 11, 12])
def test_the_likeliest_pair_and_its_probability_under_fixed_frequencies(seed):
    calls, sets = awkward_case(seed)
    data = oracles.genotypes(calls, sets)
    result = estimate_haplotypes(data, Settings(), estimate(calls, sets).frequencies, ["frequencies"])
    (haplotypes, p), names = oracles.as_arrays(result.frequencies), list(result.frequencies)
    for fits, _, first, second, probability in zip(
        oracles.all_fitting_pairs(calls, haplotypes, sets), *result.pairs, strict=True
    ):
        joint = fits * np.outer(p, p)
        unordered = (2 * joint - np.diag(joint.diagonal())) / joint.sum()
        assert probability == pytest.approx(unordered.max())
        assert probability == pytest.approx(unordered[names.index(first), names.index(second)])


@pytest.mark.parametrize(("sizes", "missing"), [([2] * 30, 0), ([2] * 25, 0.15), ([20, 15, 30, 20, 12], 0.1)])
def test_pruning_keeps_the_likelihood_whole_and_finds_the_truth(sizes, missing):
    calls, haplotypes, truth = oracles.simulate(np.random.default_rng(5), 300, sizes, 25, missing, missing / 5)
    truth = dict(zip(("~".join(map(str, row)) for row in haplotypes), truth, strict=True))
    result = estimate(calls, tol=1e-5)
    assert result.converged
    assert result.log_likelihood == pytest.approx(oracles.log_likelihood(calls, result.frequencies))
    assert result.log_likelihood > estimate(calls, start=truth).log_likelihood - 1e-3
    assert max(abs(result.frequencies.get(name, 0) - p) for name, p in truth.items()) < 0.04


def test_double_heterozygotes_leave_the_saddle():
    result = haplotype_frequencies([["A", "a", "B", "b"]] * 10)
    assert list(result.frequencies.values()) == pytest.approx([0.5, 0.5])


def test_two_snps_reach_the_higher_of_two_peaks():
    rng, calls = np.random.default_rng(9), np.array([[0, 0], [0, 1], [1, 1]])
    tables = rng.poisson(rng.choice([1, 5, 30], (300, 1, 1)), (300, 3, 3))
    tables[:, 1, 1] += rng.choice([1, 20, 200], 300)  # many double heterozygotes make the second peak
    tables[:2] = [[2, 3, 0], [2, 6, 0], [0, 0, 0]], [[3, 2, 0], [0, 20, 2], [7, 2, 3]]  # the higher peak splits them
    for table in tables:
        people = np.repeat([[calls[i], calls[j]] for i in range(3) for j in range(3)], table.ravel(), axis=0)
        n, (p, q) = len(people), people.mean((0, 2))
        both = np.linspace(max(0, p + q - 1), min(p, q), 2001)[1:-1]  # the margins are known, which leaves one number
        h = np.array([1 - p - q + both, q - both, p - both, both])
        chances = np.zeros((3, 3, len(both)))
        for a, b in np.ndindex(4, 4):
            chances[a // 2 + b // 2, a % 2 + b % 2] += h[a] * h[b]
        best = np.tensordot(table, np.log(chances), 2).max()
        assert best - 1e-4 < estimate(people).log_likelihood < best + 1e-2 * n


def test_phased_haplotypes_are_counted():
    calls, _, _ = oracles.simulate(np.random.default_rng(2), 200, [2] * 120, 300)
    counts = Counter("~".join(map(str, row)) for row in calls.transpose(0, 2, 1).reshape(400, -1))
    result = estimate(calls, np.ones(calls.shape[:2], int))
    assert result.frequencies == pytest.approx({name: count / 400 for name, count in counts.items()})


def test_many_phase_sets_share_the_slots():
    calls, _, _ = oracles.simulate(np.random.default_rng(2), 60, [4] * 48, 5)
    sets = np.tile(np.where(np.arange(48) % 3, 2 + np.arange(48) // 3, 1), (60, 1))  # one long set around 16 short ones
    calls[::2, sets[0] % 2 == 0] = calls[::2, sets[0] % 2 == 0, ::-1]
    result = estimate(calls, sets)
    assert len(result.frequencies) == 5
    assert result.log_likelihood == pytest.approx(oracles.log_likelihood(calls, result.frequencies, sets))


def test_a_missing_allele_that_nothing_settles_follows_its_neighbour():
    rows = [["a", "a", "x", "x", "p", "p"]] * 20 + [["a", "a", "y", "y", "q", "q"]] * 3
    result = haplotype_frequencies([*rows, ["b", "b", "y", "y", None, None]])
    assert (result.pairs.first[-1], result.pairs.second[-1]) == ("b~y~q", "b~y~q")


def test_two_thousand_people_at_five_hla_loci():
    calls, _, _ = oracles.simulate(np.random.default_rng(1), 2000, [40, 30, 70, 45, 20], 1500, 0.02)
    result = estimate(calls, tol=1e-4)
    assert (result.converged, len(result.pairs.first)) == (True, 2000)
    assert result.log_likelihood == pytest.approx(oracles.log_likelihood(calls, result.frequencies))


def test_threads_and_the_order_of_people_change_nothing(monkeypatch):
    monkeypatch.setattr(model, "CHUNK_PAIRS", 100)
    calls, _, _ = oracles.simulate(np.random.default_rng(3), 400, [4] * 5, 60, 0.05)
    assert estimate(calls, n_jobs=1).frequencies == estimate(calls[::-1, :, ::-1], n_jobs=2).frequencies


def test_too_many_pairs_are_refused_before_any_is_listed(monkeypatch):
    monkeypatch.setattr(candidates, "MOST_PAIRS", 1000)
    monkeypatch.setattr(search, "Candidates", None)
    with pytest.raises(InputError, match=r"30 loci need .* over the limit of 1,000; use fewer loci"):
        estimate(oracles.simulate(np.random.default_rng(3), 100, [2] * 30, 60)[0])
    with pytest.raises(InputError, match="limited to 500 loci"):
        haplotype_frequencies(np.ones((3, 1002), int))


def test_linkage_follows_its_definitions():
    calls, _, _ = oracles.simulate(np.random.default_rng(4), 200, [2, 3, 1, 4, 2], 20)
    result = estimate(calls)
    haplotypes, frequencies = oracles.as_arrays(result.frequencies)
    assert np.isnan([result.linkage.r2[2], result.linkage.d_prime[:, 2]]).all()
    for i, j in [(0, 4), (1, 3), (3, 0)]:
        joint = pd.crosstab(haplotypes[:, i], haplotypes[:, j], frequencies, aggfunc="sum").fillna(0).to_numpy()
        d_prime = chi_square = 0
        for (a, b), together in np.ndenumerate(joint):
            p, q = joint[a].sum(), joint[:, b].sum()
            d = together - p * q
            d_prime += p * q * abs(d) / (min(p * (1 - q), q * (1 - p)) if d > 0 else min(p * q, (1 - p) * (1 - q)))
            chi_square += d * d / (p * q)
        assert result.linkage.d_prime[i, j] == pytest.approx(d_prime)
        assert result.linkage.r2[i, j] == pytest.approx(chi_square / (min(joint.shape) - 1))


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
def test_two_snps_agree_with_plink(tmp_path):
    calls, _, _ = oracles.simulate(np.random.default_rng(8), 503, [2] * 12, 7)
    people = [" ".join([f"f p{i} 0 0 0 -9", *np.array(["A", "G"])[row.ravel()]]) for i, row in enumerate(calls)]
    (tmp_path / "x.ped").write_text("\n".join(people) + "\n")
    (tmp_path / "x.map").write_text("".join(f"1 s{i} 0 {i + 1}\n" for i in range(12)))
    flags = "--file x --r2 dprime --ld-window 99 --ld-window-r2 0 --memory 100 --threads 1"
    subprocess.run(["plink1.9", *flags.split()], cwd=tmp_path, check=True, capture_output=True)
    theirs = pd.read_csv(tmp_path / "plink.ld", sep=r"\s+")
    assert len(theirs) > 40
    for row in theirs.itertuples():
        d_prime, r2 = haplotype_frequencies(calls[:, [row.BP_A - 1, row.BP_B - 1]]).linkage
        assert (d_prime[0, 1], r2[0, 1]) == pytest.approx((row.DP, row.R2), abs=2e-4)


def test_arrays_frames_and_lists_give_the_same():
    calls, _, _ = oracles.simulate(np.random.default_rng(6), 50, [3, 3], 5, 0.1)
    flat = np.where(calls < 0, np.nan, calls + 1).reshape(50, 4)
    frame = pd.DataFrame(flat, columns=["A_1", "A_2", "B_1", "B_2"])
    twice = frame.set_axis(list("AABB"), axis=1)
    forms = [
        np.asfortranarray(flat, "f4"),
        flat.reshape(50, 2, 2).tolist(),
        frame,
        frame.astype("Int64"),
        twice,
        dict(frame),
    ]
    for data in forms:
        assert haplotype_frequencies(data, ["A", "B"]).frequencies == haplotype_frequencies(flat).frequencies
    with pytest.raises(InputError, match="row 2 has 3 cells"):
        haplotype_frequencies([[1, 2, 1, 2], [1, 2, 1]])


def test_a_saved_fit_phases_new_people(tmp_path):
    rows = [["A", "A", "B", "B"]] * 6 + [["a", "a", "b", "b"]] * 3 + [["A", "A", "b", "b"], ["a", "a", "B", "c"]]
    fitted = haplotype_frequencies(rows, ["one", "two"])
    fitted.save(path := tmp_path / "model.json")
    loaded = load(path)
    assert (loaded.loci, loaded.frequencies, loaded.pairs) == (["one", "two"], fitted.frequencies, None)
    np.testing.assert_array_equal(loaded.linkage, fitted.linkage)
    new = haplotype_frequencies([["a", "A", "B", "b"]], start=path, fixed="frequencies")
    assert new.frequencies == pytest.approx(fitted.frequencies)
    assert next(zip(*new.pairs, strict=True)) == ("1", "A~B", "a~b", pytest.approx(12 * 6 / (12 * 6 + 2 * 1)))
    with pytest.raises(InputError, match="no pair of haplotypes fits person 2"):
        haplotype_frequencies([rows[0], ["A", "A", "c", "c"]], start=path, fixed="frequencies")
    refitted = haplotype_frequencies([rows[0], ["A", "A", "c", "c"]], start=path)
    assert refitted.frequencies == pytest.approx({"A~B": 0.5, "A~c": 0.5})
    partly = haplotype_frequencies(rows[:9], start={"A~B": 0.5}, fixed=["A~B"])
    assert partly.frequencies == pytest.approx({"A~B": 0.5, "a~b": 0.5})


@pytest.mark.parametrize("number", range(9))
def test_reference_data_reach_the_best_of_twenty_haplo_em_runs(number):
    cases = json.loads(shared_file("genetics/reference.json").read_text())
    case = [case for case in cases if case["task"] == "haplotypes"][number]
    result = haplotype_frequencies(shared_file(f"genetics/{case['file']}"), case["loci"], ignore_phase=True)
    assert result.log_likelihood > case["best_loglik"] - 1e-4
    assert (result.n_people, result.n_incomplete) == (case["n"], case["people_with_missing"])
