"""Allele frequencies from genotypes, against direct maximisation and enumeration."""

import json
import shutil
import subprocess
import tracemalloc
from math import comb, factorial

import numpy as np
import pandas as pd
import pytest
from genetics.writers import lines, saved, vcf
from kit import shared_file
from scipy import optimize, stats

from emstep import InputError, allele_frequencies
from emstep.data.genotypes import genotypes
from emstep.genetics import site_result

PL = {"keys": "PL"}


def phred_scores(rng, frequencies, n_people, depth, inbreeding=0.0):
    """People x genotypes, from reads with 1% error."""
    k = len(frequencies)
    higher, lower = np.tril_indices(k)
    alleles = rng.choice(k, (n_people, 2), p=frequencies)
    alleles[:, 1] = np.where(rng.random(n_people) < inbreeding, *alleles.T)
    shows = np.where(np.eye(k), 0.99, 0.01 / (k - 1))
    reads = rng.poisson(depth * shows[alleles].mean(1))
    logs = reads @ np.log10((shows[lower] + shows[higher]) / 2).T
    return np.rint(10 * (logs.max(1, keepdims=True) - logs)).astype(int).clip(0, 255)


def cells(rows):
    return " ".join(",".join(map(str, row)) for row in rows)


def log_likelihood(ratios, p):
    higher, lower = np.tril_indices(len(p))
    with np.errstate(divide="ignore"):
        return np.log(ratios @ (p[lower] * p[higher] * (1 + (lower != higher)))).sum()


def test_likelihoods_give_the_maximum_its_error_and_the_test(run):
    rng = np.random.default_rng(0)
    cases = [(p, depth, f) for p in (0, 0.01, 0.1, 0.5, 0.97, 1) for depth in (0.3, 2, 30) for f in (0, 0.6)]
    scores = [phred_scores(rng, [1 - p, p], 60, depth, f) for p, depth, f in cases]
    result = allele_frequencies(
        saved(vcf(*(f"1 {i + 1} . A G | {cells(own)}" for i, own in enumerate(scores)), **PL), "x.vcf")
    )
    total = 0.0
    for own, row in zip(scores, pd.DataFrame(result.columns).itertuples(), strict=True):
        ratios = 10 ** (-own / 10)

        def loss(p, ratios=ratios):
            return -log_likelihood(ratios, np.array([1 - p, p]))

        best = min(0, 1, optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-10}).x, key=loss)
        total -= loss(best)
        assert (row.frequency, row.people) == (pytest.approx(best, abs=1e-6), own.any(1).sum())
        if not 1e-6 < best < 1 - 1e-6:
            assert np.isnan([row.standard_error, row.hardy_weinberg_p]).all()
            continue
        curvature = (loss(best + 1e-5) + loss(best - 1e-5) - 2 * loss(best)) / 1e-10
        assert row.standard_error == pytest.approx(curvature**-0.5, rel=1e-3)
        shares = np.full(3, 1 / 3)
        for _ in range(3000):
            shares = shares * (ratios / (ratios @ shares)[:, None]).mean(0)
        statistic = 2 * (np.log(ratios @ shares).sum() + loss(best))
        assert stats.chi2.isf(row.hardy_weinberg_p, 1) == pytest.approx(statistic, abs=5e-3)
    assert result.log_likelihood == pytest.approx(total, abs=1e-4)


@pytest.mark.parametrize("frequencies", [(0.5, 0.3, 0.2), (0.9, 0.1, 0), (0, 0.5, 0.4, 0.1), (1, 0, 0)])
def test_several_alternate_alleles_are_fitted_together(run, frequencies):
    own, k = phred_scores(np.random.default_rng(1), frequencies, 80, 2), len(frequencies)
    result = allele_frequencies(saved(vcf(f"1 1 . A {'C,G,T'[: 2 * k - 3]} | {cells(own)}", **PL), "x.vcf"))
    best = optimize.minimize(lambda x: -log_likelihood(10 ** (-own / 10), x**2 / (x @ x)), np.ones(k), tol=1e-10)
    np.testing.assert_allclose(result["frequency"], (best.x**2 / (best.x @ best.x))[1:], atol=1e-5)
    assert (result["alt"].tolist(), result.log_likelihood) == (list("CGT"[: k - 1]), pytest.approx(-best.fun, abs=1e-4))


def test_every_spelling_of_the_same_likelihoods(run):
    own = phred_scores(np.random.default_rng(2), [0.7, 0.3], 20, 2)
    declared = ['##FORMAT=<ID=PL,Number=G,Type=Float,Description="">']
    texts = [
        vcf(f"1 1 . A G | {cells(own)}", **PL),
        vcf(f"1 1 . A G | {cells(-own / 10 - 1.5)}", keys="GL"),
        vcf(f"1 1 . A G | {cells(own + 0.5)}", tags=declared, **PL),
        vcf(f"1 1 . A G,<*> | {cells(np.pad(own, ((0, 0), (0, 3)), constant_values=9))}", **PL),
        vcf("1 1 . A G | " + " ".join(f"0/0:x:{cell}" for cell in cells(own).split()), keys="GT:DP:PL"),
    ]
    found = [allele_frequencies(saved(text, "x.vcf"))["frequency"] for text in texts]
    np.testing.assert_allclose(found, np.full((5, 1), found[0]), atol=1e-6)
    assert found[0] == pytest.approx(0.3, abs=0.2)


def test_calls_stand_in_where_likelihoods_lack_and_haploids_count_once(run):
    sites = [
        "1 1 . A G | 0/1:99,0,99 1/1 ./.:. 0:0,99 1 ./1:.",
        "1 2 . A G | 0/1 1/1 ./. 0 1 ./1",
        "1 3 . A . | " + "0/0 " * 6,
    ]
    result = allele_frequencies(saved(vcf(*sites, keys="GT:PL").replace("GT:PL\t0/1\t", "GT\t0/1\t"), "x.vcf"))
    np.testing.assert_allclose(result["frequency"], [5 / 7, 5 / 7, 0], atol=1e-7)
    np.testing.assert_allclose(result["standard_error"][:2], np.sqrt(5 * 2 / 7**3), rtol=1e-5)
    assert result["people"].tolist() == [5, 5, 6]


@pytest.mark.parametrize(
    ("keys", "cell", "message"),
    [
        ("GL", "0.9,0.1,0", "line 4: the GL values of s1 (0.9,0.1,0) are positive"),
        ("PL", "0,-3,-30", "line 4: the PL values of s1 (0,-3,-30) are negative"),
        ("GL", "-inf,-inf,-inf", "cannot be log-likelihoods"),
        ("PL", "0,3,30,40", "not one for each of the 3 genotypes"),
        ("PL", "0,x,3", "line 4: a sample does not follow the FORMAT"),
    ],
)
def test_values_that_cannot_be_log_likelihoods_are_refused_by_line(run, keys, cell, message):
    text = vcf("1 1 . A G | 0,0,0 0,0,0", f"1 2 . A G | 0,0,0 {cell}", keys=keys)
    assert message in run.refusal("alleles", saved(text, "x.vcf"))


def test_calls_get_the_exact_test():
    rng, n = np.random.default_rng(3), 40
    table = np.stack([rng.choice(3, n, p=rng.dirichlet([1, 1, 0.5])) for _ in range(61)], 1)
    for column, p in zip(table.T, allele_frequencies(table, format="dosages")["hardy_weinberg_p"], strict=True):
        a = int(column.sum())
        ways = {  # Levene's distribution, as whole numbers
            h: 2**h * factorial(n) // (factorial(h) * factorial((a - h) // 2) * factorial(n - (a + h) // 2))
            for h in range(a % 2, min(a, 2 * n - a) + 1, 2)
        }
        exact = sum(own for own in ways.values() if own <= ways[(column == 1).sum()]) / comb(2 * n, a)
        assert p == pytest.approx(exact if 0 < a < 2 * n else np.nan, nan_ok=True)


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="PLINK 1.9 is not installed")
def test_frequencies_and_tests_agree_with_plink(run):
    rng = np.random.default_rng(4)
    calls = np.array(["A A", "A G", "G G", "0 0"])[rng.choice(4, (50, 20), p=[0.5, 0.25, 0.15, 0.1])]
    saved(
        lines(*(f"f p{i} {'p0 p1' if i > 40 else '0 0'} 2 -9 {' '.join(own)}" for i, own in enumerate(calls))), "x.ped"
    )
    saved(lines(*(f"1 s{i} 0 {i + 1}" for i in range(20))), "x.map")
    subprocess.run(
        ["plink1.9", "--file", "x", "--make-bed", "--freq", "--hardy", "--memory", "100"],
        check=True,
        capture_output=True,
    )
    result = allele_frequencies("plink.bed")
    np.testing.assert_allclose(result["frequency"], pd.read_csv("plink.frq", sep=r"\s+").MAF, rtol=1e-3)
    np.testing.assert_allclose(result["hardy_weinberg_p"], pd.read_csv("plink.hwe", sep=r"\s+").P, rtol=1e-3)


def test_populations_and_the_files(run, monkeypatch):
    monkeypatch.setattr(genotypes, "BLOCK_CALLS", 5)
    monkeypatch.setattr(site_result, "WRITTEN_ROWS", 1)
    saved(vcf("1 7 =1+1 A G | 0/1 1/1 0/0 0/1 1/1", "2 9 . C T,G | 0/2 0/0 1/1 ./. 2/2"), "x.vcf")
    saved("sample,population\ns0,north\ns1,north\ns2,south\ns3,south\n", "towns.csv")
    printed = run("alleles", "x.vcf", "--by", "towns.csv", "-o", "out")
    assert "in 4 people in 2 populations" in printed.stdout
    assert "report.html" in printed.stderr
    written = pd.read_csv("out/frequencies.csv")
    assert written[["chrom", "pos", "locus", "alt", "population"]].iloc[1].tolist() == [1, 7, "'=1+1", "G", "south"]
    assert written.frequency.tolist() == [0.75, 0.25, 0, 1, 0.25, 0]
    assert run.json("alleles", "x.vcf", "--region", "2")["frequencies"]["frequency"] == [0.25, 0.375]
    assert "for phenotypes, not genotypes" in run.refusal("alleles", "x.vcf", "--system", "abo")


def test_memory_does_not_grow_with_the_sites(run):
    peaks = []
    for n_sites in (1, 2500, 12_500):  # the first loads the kernels
        path = saved(vcf(*(f"1 {i + 1} . A G | 0/1 0/0" for i in range(n_sites))), "x.vcf")
        tracemalloc.start()
        assert allele_frequencies(path).n_sites == n_sites
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]


def test_one_locus_in_two_columns_gets_the_whole_analysis(run):
    rows = (
        ["n,A*01:01,A*01:01"] * 5 + ["n,A*02:01,A*01:01"] * 3 + ["s,A*01:01,A*02:01"] * 3 + ["s,A*02:01,A*02:01", "s,,"]
    )
    document = run.json("alleles", saved(lines("town,A_1,A_2", *rows), "x.csv"))
    counted = allele_frequencies({"x/x": 5, "x/y": 6, "y/y": 1})
    assert document["frequencies"] == pytest.approx({"A*01:01": 2 / 3, "A*02:01": 1 / 3})
    assert list(document["standard_errors"].values()) == pytest.approx(list(counted.standard_errors.values()))
    assert document["hardy_weinberg"]["p_value"] == pytest.approx(counted.hardy_weinberg.p_value)
    assert run.json("alleles", "x.csv", "--by", "town")["populations"]["s"]["frequencies"]["A*02:01"] == pytest.approx(
        5 / 8
    )
    doubtful = run.json("alleles", saved(lines("town,A_1,A_2", *rows, "s,A*01:01,"), "x.csv"))
    assert (doubtful["people"], doubtful["hardy_weinberg"]["p_value"]) == (
        13,
        pytest.approx(counted.hardy_weinberg.p_value),
    )


@pytest.mark.parametrize(
    "text",
    [
        "1\trs1\t0\t100\t1\t2\n1\trs2\t0\t200\t2\t1\n2\trs3\t0\t50\t1\t2\n",
        "2 2 9 1\nloc1\nloc2\n" + "1 12 11\n2 22 12\n" * 9,
    ],
    ids=["a .bim file, whose zeros are not blood group O", "FSTAT"],
)
def test_other_files_are_refused_with_the_formats_that_are_read(run, text):
    assert "Name one with --format" in run.refusal("alleles", saved(text, "data"))


def test_a_locus_that_nobody_has_is_a_row_without_a_frequency(run):
    path = saved("A_1,A_2,B_1,B_2\n1,2,****,****\n", "x.csv")
    assert run.json("alleles", path)["frequencies"]["frequency"] == [0.5, 0.5, None]
    assert "no genotype calls" in run.refusal("alleles", path, "--loci", "B")


def test_real_low_depth_likelihoods():
    index = shared_file("admixture/reference.json")
    case = next(case for case in json.loads(index.read_text()) if case["task"] == "site_frequencies")
    expected = pd.read_csv(index.with_name(case["frequencies_file"])).frequency
    np.testing.assert_allclose(allele_frequencies(index.with_name(case["file"]))["frequency"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"rs1": [0, 1, 1, 2], "rs7": [0, 0, 1, 2]}, {"fixed": ["1"]}, "--fix"),
        ({"blood": ["A", "B", "O", "O"]}, {"by": {"1": "north"}}, "must name a column"),
    ],
)
def test_an_option_for_the_other_kind_of_data_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        allele_frequencies(data, **options)
