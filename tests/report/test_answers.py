"""What a newcomer must be able to read off a summary or a report."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ONE_OF_EACH = [
    "cluster points.csv -k 2",
    "impute holes.csv --draws 2",
    "hmm fit points.csv -k 2",
    "motifs peaks.fa -n 1",
    "alleles A=16 B=2 AB=1 O=11",
    "haplotypes genotypes.csv",
]


@pytest.fixture
def survey(run):
    """Two overlapping classes of unequal size, in answers to four questions of which one tells nothing."""
    rng = np.random.default_rng(1)
    chances = np.array([[0.8, 0.1, 0.1], [0.15, 0.45, 0.4]])[(rng.random(400) < 0.3).astype(int)]
    answers = {name: [rng.choice(["low", "mid", "top"], p=p) for p in chances] for name in ("q1", "q2", "q3")}
    pd.DataFrame(answers | {"idle": rng.choice(["no", "yes"], 400)}).to_csv("survey.csv", index=False)


@pytest.fixture
def wide(run):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(rng.normal(size=(120, 14)) + 3 * (np.arange(120) // 30 % 2)[:, None]).add_prefix("size")
    pd.DataFrame(rng.normal(size=(40, 20))).mask(np.eye(40, 20, dtype=bool)).add_prefix("x").to_csv(
        "gappy.csv", index=False
    )
    table.assign(**{f"same{j}": 1 for j in range(8)}).to_csv("wide.csv", index=False)


@pytest.fixture
def typed(run):
    """Three loci of 25 alleles in 20 towns. Two people lack half a call."""
    rng = np.random.default_rng(3)
    names = [f"{locus}_{copy}" for locus in ("R", "P", "Q") for copy in (1, 2)]
    haplotypes = np.array([[f"{a:02}:01" for a in rng.permutation(25) + 1] for _ in range(3)]).T
    table = pd.DataFrame(haplotypes[rng.integers(25, size=(200, 2))].transpose(0, 2, 1).reshape(200, 6), columns=names)
    table.iloc[:2, 0] = None
    table.assign(town=[f"town{i % 20}" for i in range(200)]).to_csv("typed.csv", index=False)


@pytest.mark.parametrize("line", ONE_OF_EACH)
def test_a_report_names_its_files_and_says_what_each_figure_shows(report, line):
    page = report(line)
    named = dict(re.findall(r'<a href="\./([^"]+)">[^<]+</a></dt> <dd>(.*?)</dd>', page.html))
    assert set(named) == {path.name for path in Path("out").glob("[!.]*")} - {"report.html"}
    assert all(named.values())
    descriptions = re.findall(r'<img alt="([^"]*)"', page.html)
    assert len(set(descriptions)) == len(page.kinds)
    assert all(len(text.split()) >= 5 for text in descriptions)


@pytest.mark.parametrize(
    ("line", "left_for_details"),
    [
        ("cluster wide.csv -k 1-3", "size13 "),
        ("hmm fit wide.csv -k 2 --covariance diag", "move to 2"),
        ("impute gappy.csv", "x19"),
        ("alleles A=16 B=2 AB=1 O=11", "A/O"),
        ("alleles typed.csv --loci R", "phenotype"),
        ("alleles typed.csv --loci R --by town", "town19"),
        ("haplotypes typed.csv", "P Q "),
    ],
)
def test_a_summary_fits_a_window_and_details_has_the_rest(run, wide, typed, line, left_for_details):
    summary, details = run(line).stdout, run(f"{line} --details").stdout
    assert len(summary.splitlines()) <= 22
    assert details.startswith(summary)
    assert left_for_details in details.removeprefix(summary)
    assert "custom" not in summary


def test_many_alleles_are_cut_to_the_commonest(run, typed):
    counts = pd.read_csv("typed.csv")[["P_1", "P_2"]].stack().value_counts(normalize=True)
    text = run("alleles typed.csv --loci P").stdout
    assert re.findall(r"^\d\d:01 +([\d.]+)", text, re.M) == [f"{p:.6f}" for p in counts[:10]]
    assert f"and 15 more, which add up to {counts[10:].sum():.6f}" in text


def test_row_counts_stand_beside_the_weights_and_doubtful_rows_show_every_column(report, survey):
    page, written = report("cluster survey.csv -k 2"), pd.read_csv("out/clusters.csv")
    for number, n_rows in written.cluster.value_counts().items():
        assert page.row(str(number))[:2] == [str(n_rows), f"{written[f'probability_{number}'].mean():.0%}"]
    doubtful = [row for row in page.rows if row[0].startswith("line")]
    assert len(doubtful) == 10
    assert all(row[5:] == written.iloc[int(row[0][5:]) - 2, :4].tolist() for row in doubtful)


@pytest.mark.parametrize("command", ["cluster -k 2", "hmm fit -k 2 --covariance diag"])
def test_every_input_is_named_with_its_role(report, wide, command):
    used, left_out = re.search(r"Columns used(.*)Left out(.*)", report(f"{command} wide.csv").text).groups()
    assert re.findall(r"size\d+", used) == [f"size{j}" for j in range(14)]
    assert re.findall(r"(same\d) \(\w", left_out) == [f"same{j}" for j in range(8)]


def test_hidden_columns_and_covariates_are_mentioned(report):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 11)) + (np.arange(200) % 2)[:, None]).add_prefix("x")
    table.to_csv("close.csv", index=False)
    page = report("cluster close.csv -k 2 --covariance spherical --covariates x10")
    assert "2 of the 10 columns are hidden" in page.text
    assert "Covariates: 'x10'" in page.text


def test_the_runner_up_and_each_term_are_given(report):
    page = report("cluster points.csv -k 1-3 --covariance auto")
    assert re.search(r"Next best: \d clusters? \(\w+\), [\d.]+ behind in BIC", page.answer)
    assert page.html.index("<dt>BIC") < page.html.index("<main>")
    forms = set(re.findall(r"\b[EV][EVI]{2}\b", page.text + " ".join(page.labels())))
    assert len(forms) > 1
    assert forms | {"BIC", "Collapsed", "Log-likelihood"} <= page.terms.keys()
    assert page.terms["EII"] == "A covariance form: round; alike in size."
    assert "Phase" not in page.terms


def test_the_default_model_is_explained(run, report):
    rng = np.random.default_rng(0)
    values = rng.standard_t(4, (300, 3)) + 9 * (np.arange(300) % 3)[:, None]
    pets = np.where(np.arange(300) % 3, "cat", "dog")
    pd.DataFrame(values, columns=list("xyz")).assign(pet=pets).to_csv("tails.csv", index=False)
    page, summary = (
        report("cluster tails.csv --columns x,y,z,pet"),
        run("cluster tails.csv --columns x,y,z,pet --details").stdout,
    )
    assert {"Heavy-tailed", "Score", "Scale"} <= page.terms.keys()
    for text in (page.text, summary):
        assert "consensus of several models" in text
        assert not re.search(r"\(1 start|One start", text)
    (shares,) = re.findall(r"^pet: dog +(.*)", summary, re.M)
    assert np.array(shares.split(), float) == pytest.approx([1, 0, 0], abs=0.02)


@pytest.mark.parametrize(
    ("command", "words"), [("cluster", "the most that were tried"), ("hmm fit", "More were not tried")]
)
def test_a_winner_at_the_end_of_the_range_is_said(report, command, words):
    assert words in report(f"{command} points.csv -k 1-2").text.partition("Columns used")[0]


def test_a_series_is_shown_in_its_years_with_its_segments(report):
    flow = np.random.default_rng(0).normal(size=60) + 9 * (np.arange(60) >= 25)
    pd.DataFrame({"year": range(1901, 1961), "flow": flow}).to_csv("river.csv", index=False)
    page = report("hmm fit river.csv -k 2")
    assert {"year", "1920", "1940"} <= set(page.labels())
    assert [row for row in page.rows if row[0] in "12"] == [["1", "1901", "1925"], ["2", "1926", "1960"]]


def test_groups_with_and_without_heavy_tails_share_their_columns(run):
    rng = np.random.default_rng(0)
    values = np.vstack([rng.normal(5, size=(400, 2)), rng.standard_t(4, (400, 2))])
    pd.DataFrame(values, columns=["x", "y"]).assign(site=np.repeat(["a", "b"], 400)).to_csv("sites.csv", index=False)
    run("cluster sites.csv -k 1 --by site -o out")
    assert pd.read_csv("out/groups.csv")["centre_x_1"].tolist() == pytest.approx([5, 0], abs=0.2)
    assert "gaussian" in Path("out/model.json").read_text()


def test_filled_cells_can_be_found(report):
    page, holes = report("impute holes.csv"), pd.read_csv("holes.csv").isna()
    assert (pd.read_csv("out/was_filled.csv") == holes).all(axis=None)
    first = holes.any(axis=1).idxmax()
    assert re.findall(r"(\w) =", page.row(str(first + 1))[0]) == holes.columns[holes.loc[first]].tolist()


def test_motifs_have_one_measure_of_significance(report):
    page = report("motifs peaks.fa -n 1")
    assert "A p-value is" in page.text
    assert "Significant means that it is 0.01 or less" in page.text
    assert "E-value" not in page.text


def test_haplotypes_open_with_the_order_of_loci_and_the_missing_calls(report, typed):
    answer = report("haplotypes typed.csv").answer
    assert "R, P and Q, in that order" in answer
    assert "200 people (2 with missing calls" in answer
