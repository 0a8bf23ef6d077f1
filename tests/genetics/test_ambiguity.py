"""Ambiguous typings and genotype likelihoods, against enumeration."""

from itertools import product

import numpy as np
import pytest
from genetics import oracles
from genetics.writers import lines, saved, vcf

from emstep import InputError, allele_frequencies, haplotype_frequencies
from emstep.data.genotypes import gl_strings, open_genotypes
from emstep.data.genotypes.cells import LowResolution
from emstep.genetics import candidates
from emstep.genetics.ambiguity import IndistinctAlleles


def random_typings(seed):
    """GL strings, and for each person and locus which ordered pairs of alleles fit."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, rng.integers(1, 4))
    calls, _, _ = oracles.simulate(rng, rng.integers(3, 16), sizes, 6)
    strings, fits = [], []
    for person in calls:
        blocks, tables = [], []
        for gene, size, call in zip("ABC", sizes, person, strict=False):
            genotypes = [call, *rng.integers(size, size=(rng.choice([0, 0, 1, 2]), 2))]
            lists = [
                [sorted({a, *rng.integers(size, size=rng.choice([0, 0, 1, 2]))}) for a in own] for own in genotypes
            ]
            tables.append(table := np.zeros((size, size)))
            for a, b in lists:
                table[np.ix_(a, b)] = table[np.ix_(b, a)] = 1
            blocks.append(
                "|".join("+".join("/".join(f"{gene}*0{a + 1}:01" for a in one) for one in own) for own in lists)
            )
        strings.append("^".join(blocks))
        fits.append(tables)
    return strings, fits, sizes


def pair_weights(tables, haplotypes):
    """People x haplotypes x haplotypes."""
    by_locus = [[table[np.ix_(own, own)] for table, own in zip(person, haplotypes.T, strict=True)] for person in tables]
    return np.prod(by_locus, 1)


def assert_is_the_maximum(result, tables, sizes, number, tolerance=1e-8):
    haplotypes = np.array([list(map(number, name.split("~"))) for name in result.frequencies])
    p = result.fit.params
    assert result.log_likelihood == pytest.approx(np.log(pair_weights(tables, haplotypes) @ p @ p).sum(), abs=tolerance)
    weights = pair_weights(tables, np.array(list(product(*map(range, sizes)))))
    starts = np.random.default_rng(0).dirichlet(np.ones(weights.shape[1]), 2)
    assert result.log_likelihood > max(oracles.plain_em(weights, start, 60)[1] for start in starts) - 1e-3


@pytest.mark.parametrize("seed", range(30))
def test_gl_strings_match_enumeration(seed):
    strings, fits, sizes = random_typings(seed)
    assert_is_the_maximum(haplotype_frequencies({"gl": strings}), fits, sizes, lambda name: int(name[3]) - 1)


@pytest.mark.parametrize("seed", range(8))
def test_each_step_with_ambiguity_is_plain_em(seed):
    strings, fits, _ = random_typings(seed)
    seen = open_genotypes({"gl": strings}).whole().loci.alleles
    names = list(product(*seen))
    haplotypes = np.array([[int(allele[3]) - 1 for allele in name] for name in names])
    p = np.random.default_rng(1).dirichlet(np.ones(len(names)))
    start = dict(zip(map("~".join, names), p, strict=True))
    result = haplotype_frequencies({"gl": strings}, start=start, accelerate=False, max_iter=3, tol=0)
    expected, _ = oracles.plain_em(pair_weights(fits, haplotypes), p, 3)
    np.testing.assert_allclose([result.frequencies.get(name, 0) for name in start], expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_one_locus_gives_the_same_by_either_command(seed):
    strings = [string.split("^")[0] for string in random_typings(seed)[0]]
    alleles, haplotypes = allele_frequencies({"A": strings}), haplotype_frequencies({"A": strings})
    assert alleles.log_likelihood == pytest.approx(haplotypes.log_likelihood, abs=1e-4)
    twice = allele_frequencies({"A": strings, "B": [string.replace("A", "B") for string in strings]})
    assert twice.log_likelihood == pytest.approx(2 * alleles.log_likelihood, abs=1e-6)
    np.testing.assert_allclose(twice["frequency"], 2 * list(alleles.frequencies.values()), atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_likelihoods_match_enumeration(run, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, rng.integers(1, 4))
    calls, _, _ = oracles.simulate(rng, 12, sizes, 4)
    sites, tables = [], [[] for _ in calls]
    for locus, size in enumerate(sizes):
        higher, lower = np.tril_indices(size)
        wrong = (lower != calls[:, locus].min(1)[:, None]) | (higher != calls[:, locus].max(1)[:, None])
        phred = wrong * rng.choice([0, 3, 10, 30], wrong.shape)
        for own, row in zip(tables, phred, strict=True):
            own.append(table := np.zeros((size, size)))
            table[lower, higher] = table[higher, lower] = 10 ** (-row / 10)
        cells = " ".join(",".join(map(str, row)) for row in phred)
        sites.append(f"1 {locus + 1} . A {'C,G'[: 2 * size - 3]} | {cells}")
    result = haplotype_frequencies(saved(vcf(*sites, keys="PL"), "x.vcf"))
    assert_is_the_maximum(result, tables, sizes, "ACG".index, 1e-5)


def test_likelihoods_outweigh_doubtful_calls_unless_ignored(run):
    path = saved(vcf("1 1 . A G | 1/1:3,2,0" + " 0/0:0,90,200" * 9, keys="GT:PL"), "x.vcf")
    assert run.json("haplotypes", path)["frequencies"] == pytest.approx({"A": 1})
    assert run.json("haplotypes", path, "--ignore-likelihoods")["frequencies"] == pytest.approx({"A": 0.9, "G": 0.1})


def test_phased_gl_strings_keep_their_phase():
    strings = ["A*01:01~B*07:02+A*02:01~B*08:01", "B*08:01~A*01:01/A*02:01+B*07:02~A*02:01"]
    strings += ["A*01:01+A*01:01^B*08:01+B*08:01"] * 2
    expected = {"A*01:01~B*08:01": 5 / 8, "A*01:01~B*07:02": 1 / 8, "A*02:01~B*08:01": 1 / 8, "A*02:01~B*07:02": 1 / 8}
    result = haplotype_frequencies({"gl": strings}, tol=1e-10)
    # The list's copy is shared as 4 : 1, like the sure copies of its two haplotypes.
    expected |= {"A*01:01~B*08:01": 4.8 / 8, "A*02:01~B*08:01": 1.2 / 8}
    assert result.frequencies == pytest.approx(expected, abs=1e-5)


def test_lists_and_coarse_names_are_no_new_alleles():
    first = [
        "02:01:01",
        "02:01",
        "02:01/02:09",
        "02:01/09/66",
        "02:XX",
        "02:01:01G",
        "02",
        "A*0201",
        "2:01",
        "02:01:00",
    ]
    result = haplotype_frequencies({"A_1": first, "A_2": ["01:01"] * 10})
    assert result.frequencies == pytest.approx({"01:01": 0.5, "02:01:01": 0.5})
    assert [type(note) for note in result.notes] == [LowResolution, IndistinctAlleles]


def test_a_coarse_name_is_shared_among_the_finer_ones():
    data = {"A_1": ["02:01"] * 3 + ["02:05:01"] + ["02"] * 4, "A_2": ["01:01:01:02N"] * 8}
    assert haplotype_frequencies(data).frequencies == pytest.approx(
        {"01:01:01:02N": 0.5, "02:01": 0.375, "02:05:01": 0.125}, abs=1e-4
    )
    assert set(haplotype_frequencies(data, fields=2).frequencies) == {"01:01", "02:01", "02:05"}
    assert haplotype_frequencies(data, fields=1).frequencies == pytest.approx({"01": 0.5, "02": 0.5})


def test_alleles_that_nothing_tells_apart_are_one_and_a_saved_fit_knows_them(run):
    fitted = haplotype_frequencies({"A_1": ["01:01/01:04N"] * 2, "A_2": ["02:01", "01:04N/01:01"]})
    assert fitted.frequencies == pytest.approx({"01:01/01:04N": 0.75, "02:01": 0.25})
    new = haplotype_frequencies({"A_1": ["A*01:04N"], "A_2": ["A*02:01:01"]}, start=fitted, fixed="frequencies")
    assert (new.pairs.first, new.pairs.second) == (["01:01/01:04N"], ["02:01"])
    alleles = allele_frequencies({"A_1": ["01:01/01:04N", "02:01"], "A_2": ["02:01", None]})
    alleles.save("model.json")
    assert run.json("alleles", saved("A_1,A_2\n01:01/01:04N,02:01\n", "x.csv"), "--start", "model.json")["people"] == 1


def test_a_slash_is_a_list_in_a_column_of_gl_strings():
    data = {"A": ["A*02:01+A*01:01", "A*02:01/A*02:09+A*01:01", "A*02:01/A*02:09"], "B": ["07:02/08:01"] * 3}
    result = haplotype_frequencies(data)
    assert result.loci == ["A", "B"]
    assert sum(p for name, p in result.frequencies.items() if name.startswith("A*02:01~")) == pytest.approx(2 / 3)


def hardy_weinberg_table(header, haplotypes, spell):
    """A hundred people, in just the proportions of haplotypes with frequencies 0.5, 0.3 and 0.2."""
    pool = [own for own, n in zip(haplotypes, (5, 3, 2), strict=True) for _ in range(n)]
    rows = ("\t".join(spell(a, b) for a, b in zip(one, other, strict=True)) for one, other in product(pool, pool))
    return saved(lines(header.replace(" ", "\t"), *rows), "x.tsv")


@pytest.mark.parametrize("mark", ["00:00", "NNNN", "DRBX*NNNN", "absent"])
def test_an_absent_gene_is_an_allele(run, mark):
    haplotypes = [("15:01", mark), ("03:01", "01:01"), ("11:01", "02:02")]
    path = hardy_weinberg_table("DRB1_1 DRB1_2 DRB3_1 DRB3_2", haplotypes, "{}\t{}".format)
    expected = {f"15:01~{mark}": 0.5, "03:01~01:01": 0.3, "11:01~02:02": 0.2}
    assert haplotype_frequencies(path).frequencies == pytest.approx(expected, abs=1e-5)


def test_zeros_at_a_gene_that_everybody_has_are_missing():
    assert haplotype_frequencies({"A_1": ["01:01", "00:00"], "A_2": ["02:01", "00:00"]}).n_incomplete == 1


def test_the_marks_of_hla_hd(run):
    def spell(a, b):
        found = sorted({a, b} - {None})
        return "\t".join([*found, "-"][:2] if found else ["Not typed"] * 2)

    haplotypes = [("HLA-A*01:01", None), ("HLA-A*02:01", "HLA-DRB3*01:01"), ("HLA-A*03:01", "HLA-DRB3*02:02")]
    path = hardy_weinberg_table("A_1 A_2 DRB3_1 DRB3_2", haplotypes, spell)
    with open(path, "a") as file:
        file.write("Not typed\tNot typed\t\t\n")
    expected = {f"{a}~{b or 'absent'}": p for (a, b), p in zip(haplotypes, (0.5, 0.3, 0.2), strict=True)}
    assert haplotype_frequencies(path).frequencies == pytest.approx(expected, abs=1e-4)


def test_drb3_4_and_5_in_gl_strings_are_one_locus():
    strings = [
        "DRB1*01:01+DRB1*01:01",
        "DRB1*01:01+DRB1*15:01^DRB5*01:01",
        "DRB3*01:01^DRB1*03:01+DRB1*15:01^DRB5*01:01",
    ]
    expected = {"DRB1*01:01~absent": 3 / 6, "DRB1*15:01~DRB5*01:01": 2 / 6, "DRB1*03:01~DRB3*01:01": 1 / 6}
    assert haplotype_frequencies({"gl": strings}).frequencies == pytest.approx(expected, abs=1e-4)


def test_too_much_ambiguity_is_refused_before_it_is_listed(monkeypatch):
    many = "|".join(f"A*01:{i}+A*02:{i}" for i in range(1, gl_strings.MOST_GENOTYPES + 2))
    with pytest.raises(InputError, match="1,001 possible genotypes are over the limit of 1,000"):
        haplotype_frequencies({"gl": [many]})
    monkeypatch.setattr(candidates, "MOST_PAIRS", 20)
    with pytest.raises(InputError, match="over the limit of 20"):
        haplotype_frequencies({"gl": random_typings(0)[0]})
