from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from emstep import InputError, allele_frequencies, load
from emstep.diagnostics import NotIdentified
from emstep.genetics.allele_estimate import OnBoundary

WORKED = {"A": 16, "B": 2, "AB": 1, "O": 11}
MNS = {
    "MS": "MS/MS,MS/Ms",
    "Ms": "Ms/Ms",
    "MNS": "MS/NS,MS/Ns,Ms/NS",
    "MNs": "Ms/Ns",
    "NS": "NS/NS,NS/Ns",
    "Ns": "Ns/Ns",
}


def values(by_name):
    return np.array(list(by_name.values()))


def abo_chances(a, b, o):
    return {"A": a * a + 2 * a * o, "B": b * b + 2 * b * o, "AB": 2 * a * b, "O": o * o}


def test_the_worked_example_step_by_step():
    steps = []
    result = allele_frequencies(WORKED, start={"A": 0.4, "B": 0.2, "O": 0.4}, accelerate=False, callback=steps.append)
    assert steps[1].params.round(6).tolist() == [0.372222, 0.056667, 0.571111]
    a, b, o = 0.4, 0.2, 0.4
    for step in steps:
        np.testing.assert_allclose(step.params, [a, b, o], rtol=1e-13)
        a, b = (16 * (1 + a / (a + 2 * o)) + 1) / 60, (2 * (1 + b / (b + 2 * o)) + 1) / 60
        o = 1 - a - b
    for fit in (result, allele_frequencies(WORKED)):
        assert values(fit.frequencies).round(6).tolist() == [0.341964, 0.051353, 0.606682]
        assert values(fit.standard_errors).round(5).tolist() == [0.06866, 0.02888, 0.07048]
        assert (round(fit.log_likelihood, 6), fit.converged) == (-29.913567, True)


def test_clarkes_ulcer_patients():
    result = allele_frequencies({"A": 186, "B": 38, "AB": 13, "O": 284})
    assert values(result.frequencies).round(4).tolist() == [0.2136, 0.0501, 0.7363]
    chances = abo_chances(*result.frequencies.values())
    test = stats.chisquare([result.observed[name] for name in chances], 521 * values(chances), ddof=2)
    assert result.hardy_weinberg[:3] == pytest.approx((test.statistic, 1, test.pvalue))
    a, _, o = result.frequencies.values()
    assert result.genotype_counts["A/O"] == pytest.approx(186 * 2 * o / (a + 2 * o))
    assert sum(result.genotype_counts.values()) == pytest.approx(521)


def test_a_dominance_series_has_a_closed_form_and_no_test():
    result = allele_frequencies({"C": 85, "I": 196, "T": 341}, dominance="C>I>T")
    recessive = np.sqrt([341 / 622, 537 / 622])
    np.testing.assert_allclose(values(result.frequencies), [1 - recessive[1], *np.diff(recessive), recessive[0]], 1e-6)
    assert result.standard_errors["T"] == pytest.approx(np.sqrt((1 - 341 / 622) / (4 * 622)), 1e-5)
    assert result.hardy_weinberg[:3] == (None, 0, None)
    assert "no degrees of freedom" in result.hardy_weinberg.note


@pytest.mark.parametrize(
    ("counts", "options"),
    [
        ({"MS": 295, "Ms": 107, "MNS": 379, "MNs": 322, "NS": 102, "Ns": 214}, {"phenotypes": MNS}),
        ({"A1": 340, "A2": 95, "B": 88, "A1B": 25, "A2B": 7, "O": 445}, {}),
        ({"x": 30, "y": 12, "either": 40}, {"phenotypes": {"x": "a/a,a/b", "y": "b/b", "either": "a/b,b/b"}}),
    ],
)
def test_estimates_and_errors_match_direct_maximisation(counts, options):
    result = allele_frequencies(counts, **options)

    def loss(free):
        p = np.append(free, 1 - free.sum())
        chances = {
            name: sum(p[a] * p[b] * (1 + (a != b)) for a, b in sets) for name, sets in result.system.phenotypes.items()
        }
        return -sum(n * np.log(chances[name]) for name, n in counts.items()) if p.min() > 0 else np.inf

    k = len(result.frequencies)
    best = optimize.minimize(loss, np.full(k - 1, 1 / k), method="Nelder-Mead", tol=1e-11).x
    np.testing.assert_allclose(values(result.frequencies)[:-1], best, atol=1e-6)
    steps = 1e-4 * np.eye(k - 1)
    corners = [
        [loss(best + u + v) - loss(best + u - v) - loss(best - u + v) + loss(best - u - v) for u in steps]
        for v in steps
    ]
    covariance = np.linalg.inv(np.array(corners) / 4e-8)
    np.testing.assert_allclose(
        values(result.standard_errors), np.sqrt([*covariance.diagonal(), covariance.sum()]), 1e-3
    )
    assert (result.hardy_weinberg.chi_square is None) == ("either" in counts)


def test_intervals_cover_the_truth():
    rng, chances = np.random.default_rng(0), abo_chances(0.28, 0.07, 0.65)
    results = [
        allele_frequencies(dict(zip(chances, rng.multinomial(200, values(chances)), strict=True))) for _ in range(300)
    ]
    low, high = np.array([values(result.intervals) for result in results]).T
    truth = np.array([[0.28], [0.07], [0.65]])
    np.testing.assert_allclose(((low < truth) & (truth < high)).mean(1), 0.95, atol=0.035)


@pytest.mark.parametrize("n", [1, 10, 1000, 10**9])
@pytest.mark.parametrize("accelerate", [True, False])
def test_a_boundary_is_reached_and_gets_profile_bounds(n, accelerate):
    result = allele_frequencies({"A": n}, accelerate=accelerate, max_iter=2000)
    assert result.frequencies == {"A": 1, "B": 0, "O": 0}
    assert result.boundary == ["A", "B", "O"]
    assert isinstance(result.notes[0], OnBoundary)
    assert np.isnan(values(result.standard_errors)).all()
    drop = stats.chi2.ppf(0.95, 1) / 2  # P(A) is 1 - o^2 at best given o, and (1 - b)^2 given b
    assert result.intervals["O"] == pytest.approx((0, np.sqrt(-np.expm1(-drop / n))), 1e-3)
    assert result.intervals["B"] == pytest.approx((0, -np.expm1(-drop / (2 * n))), 5e-3)


def test_a_rare_allele_is_not_a_boundary():
    result = allele_frequencies({"A": 10**6, "O": 10**6, "B": 1})
    assert result.boundary == []
    assert result.standard_errors["B"] == pytest.approx(result.frequencies["B"], 1e-3)


@pytest.mark.parametrize(
    "phenotypes",
    [
        {"x": "a/a,a/b,b/b,a/c,b/c", "y": "c/c"},  # a ridge
        {"x": "a/a,b/b", "y": "a/b"},  # two peaks
        {"x": "a/a,a/b,b/b", "y": "a/a,a/b,b/b"},  # flat
    ],
)
def test_an_unidentifiable_system_is_named(phenotypes):
    result = allele_frequencies({"x": 70, "y": 30}, phenotypes=phenotypes)
    assert not result.identified
    assert isinstance(result.notes[0], NotIdentified)
    assert np.isnan(values(result.standard_errors)).all()


def test_genotypes_are_counted_and_tested_exactly():
    result = allele_frequencies({"A/A": 2, "B/B": 1, "C/A": 1})
    assert result.frequencies == pytest.approx({"A": 5 / 8, "B": 2 / 8, "C": 1 / 8})
    assert result.standard_errors["B"] == pytest.approx(np.sqrt(0.25 * 0.75 / 8))
    expected = 4 * np.array([25, 4, 10, 20, 4, 1]) / 64
    assert result.hardy_weinberg[:2] == pytest.approx((stats.chisquare([2, 1, 1, 0, 0, 0], expected).statistic, 3))
    tables = [
        tuple(sorted("".join(sorted(order[i : i + 2])) for i in range(0, 8, 2)))
        for order in set(permutations("AAAAABBC"))
    ]
    seen = tables.count(("AA", "AA", "AC", "BB"))
    exact = np.mean([tables.count(table) <= seen for table in tables])
    assert result.hardy_weinberg.permutation_p_value == pytest.approx(exact, abs=0.015)
    assert allele_frequencies({"AA": 30, "Aa": 50, "aa": 20}).frequencies == pytest.approx({"A": 0.55, "a": 0.45})


def test_a_fixed_frequency_is_held_and_frees_a_degree_of_freedom():
    result = allele_frequencies(WORKED, start={"B": 0.1}, fixed="B")

    def loss(a):
        return -sum(WORKED[name] * np.log(chance) for name, chance in abo_chances(a, 0.1, 0.9 - a).items())

    best = optimize.minimize_scalar(loss, bounds=(0.01, 0.89), options={"xatol": 1e-9}).x
    assert result.frequencies == pytest.approx({"A": best, "B": 0.1, "O": 0.9 - best})
    assert (result.standard_errors["B"], result.hardy_weinberg.df) == (0, 2)
    known = allele_frequencies(WORKED, start={"A": 0.3, "B": 0.1, "O": 0.6}, fixed="frequencies")
    assert (known.log_likelihood, known.hardy_weinberg.df) == (pytest.approx(-loss(0.3)), 3)


def test_a_start_of_zero_does_not_stick():
    result = allele_frequencies({"A": 30, "B": 20, "AB": 5}, start={"A": 0.5, "B": 0.5, "O": 0})
    assert result.frequencies == pytest.approx(allele_frequencies({"A": 30, "B": 20, "AB": 5}).frequencies, abs=1e-6)
    assert result.frequencies["O"] > 0.1


def test_every_form_of_data_gives_the_same():
    people = [name for name, n in WORKED.items() for _ in range(n)]
    forms = [
        people,
        np.array(people),
        pd.Series([*people, None], dtype="category"),
        pd.Series(people).value_counts(),
        pd.DataFrame({"age": np.arange(30) % 7 + 20, "type": people}),
        pd.DataFrame({"type": list(WORKED), "donors": list(WORKED.values())}),
        pd.DataFrame([WORKED]),
        list(WORKED.items()),
        {"a+": 10, "A neg": 6, " b": 2, "AB Rh+": 1, "0": 11},
    ]
    for data in forms:
        assert allele_frequencies(data).observed == WORKED


def test_populations_are_fitted_apart_and_saved(tmp_path):
    frame = pd.DataFrame([{"town": "north", **WORKED}, {"town": "south", "A": 5, "B": 0, "AB": 0, "O": 4}])
    results = allele_frequencies(frame, by="town")
    assert results["north"].frequencies == allele_frequencies(WORKED).frequencies
    assert results["south"].frequencies == pytest.approx({"A": 1 / 3, "B": 0, "O": 2 / 3})
    results.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert [result.intervals for result in loaded.values()] == [result.intervals for result in results.values()]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"A": 3, "B": -2}, {}, "count of B is negative"),
        ({"A": 3, "O": 1, "Q": 2}, {}, "unknown phenotype 'Q'"),
        ({"A": 0.45, "O": 0.55}, {}, "whole numbers"),
        ({"A": np.inf}, {}, "over the limit"),
        ({"A": np.nan}, {}, "is missing"),
        ({"A": "3"}, {}, "not a number"),
        ({"A": 0}, {}, "every count is zero"),
        ({}, {}, "no counts"),
        ([], {}, "is empty"),
        (None, {}, "not rows and columns"),
        ({"red": 3, "white": 2}, {}, "cannot tell which genotypes"),
        ({"C": 3}, {"dominance": "C>C"}, "each of two or more alleles once"),
        ({"x": 3}, {"phenotypes": {"x": ["ab"]}}, "'ab' is not a genotype"),
        ({f"a{i}/a{i}": 1 for i in range(501)}, {}, "limited to 500 alleles"),
        (WORKED, {"system": "abo", "dominance": "A>B"}, "only one of"),
        (WORKED, {"start": {"A": 0.8, "B": 0.8}}, "more than 1"),
        (WORKED, {"start": {"A": 0.1, "B": 0.1, "O": 0.1}}, "not 1"),
        (WORKED, {"start": {"Z": 0.1}}, "names 'Z'"),
        (WORKED, {"fixed": ["A"]}, "no starting value"),
        (WORKED, {"start": {"B": 0}, "fixed": ["B"]}, "impossible"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(InputError, match=message):
        allele_frequencies(data, **options)


def test_any_system_and_counts_give_a_maximum():
    rng = np.random.default_rng(3)
    for _ in range(60):
        k = rng.integers(1, 5)
        genotypes = [f"{a}/{b}" for a in range(k) for b in range(a, k)]
        phenotypes = {f"p{i}": list(rng.choice(genotypes, rng.integers(1, 4))) for i in range(rng.integers(1, 6))}
        counts = {name: int(rng.choice([0, 1, 7, 10**4, 10**11])) for name in phenotypes} | {"p0": 2}
        result = allele_frequencies(counts, phenotypes=phenotypes, max_iter=1000)
        p, data = values(result.frequencies), result.system.pairs({name: n for name, n in counts.items() if n})
        assert (p.sum(), p.min() >= 0) == (pytest.approx(1), True)
        for other in rng.dirichlet(np.ones(len(p)), 20):
            nearby = data.counts @ np.log(data.totals(data.weights(0.999 * p + 0.001 * other)))
            assert nearby <= result.log_likelihood + 1e-9 * result.n_people or not result.converged
        for name, (low, high) in result.intervals.items():
            assert 0 <= low <= result.frequencies[name] + 1e-15 <= high + 2e-15 <= 1 + 1e-14 or result.notes
