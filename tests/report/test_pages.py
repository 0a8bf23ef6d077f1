"""report.html, as each fitting command writes it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emstep
from emstep.data.tables import read_table

AWKWARD = ["<script>alert(1)</script>", "$x$", "[red]", "=1+1"]
FIGURES = {
    "cluster points.csv": "scatter profile histogram sizes bic trace",
    "cluster points.csv --columns x -k 2": "histogram sizes trace",
    "cluster points.csv -k 1": "scatter histogram trace",
    "cluster holes.csv -k 2": "scatter profile histogram sizes trace",
    "cluster mixed.csv -k 2 --family poisson:n --family categorical:pet": "profile histogram sizes trace",
    "impute holes.csv --family gaussian": "pattern filled scatter scatter correlation trace",
    "impute points.csv --family gaussian": "correlation trace",
    "impute points.csv": "errors",
    "impute sparse.csv": "errors pattern filled categories",
    "hmm fit points.csv -k 2-3": "track transitions emissions histogram lengths bic trace",
    "hmm fit peaks.fa -k 2 --max-iter 5": "track transitions emissions lengths trace",
    "alleles A=16 B=2 AB=1 O=11": "frequencies counts trace",
    "haplotypes genotypes.csv": "frequencies phase linkage d_prime trace",
    "motifs peaks.fa -n 1": "logo reverse positions trace",
    "motifs peaks.fa --consensus TTGAC-TAAG --gap 2:4": "logo reverse positions spacer trace",
    "meme peaks.fa -dna -w 12": "logo reverse positions trace",
}


@pytest.mark.parametrize("line", FIGURES)
def test_each_command_draws_its_figures_and_says_how_to_repeat_them(report, line):
    page = report(line)
    assert page.kinds == FIGURES[line].split()
    assert re.search(rf"emstep {re.escape(line)} -oc? out\s+emstep {emstep.__version__}, seed 0\.\s*$", page.text)
    assert "start" in page.text.partition("How the fi")[2]
    assert not re.search(r"\b(nan|None|inf)\b", page.text + " ".join(page.labels()))
    assert not re.search(r"https?:|<script", page.html)


def test_cluster_report_agrees_with_the_results(run, report):
    result = json.loads(run("cluster points.csv -k 2 --family gaussian --errors --json").stdout)
    page, written = report("cluster points.csv -k 2 --family gaussian"), pd.read_csv("out/clusters.csv")
    assert page.answer.startswith("The 240 rows of 3 columns are fitted as 2 clusters")
    shown = np.array([cell.replace("\N{MINUS SIGN}", "-").split(" ± ") for cell in page.row("mean x")], float)
    np.testing.assert_allclose(shown[:, 0], np.array(result["means"])[:, 0], atol=0.006)
    np.testing.assert_allclose(shown[:, 1], np.array(result["standard_errors"]["means"])[:, 0], rtol=0.06)
    worst = written.filter(like="probability").max(axis=1).idxmin()
    first = next(row for row in page.rows if row[0].startswith("line"))
    assert first[:2] == [f"line {worst + 2}", str(written.cluster[worst])]
    assert f"{result['starts']['agreed']} reached this optimum" in page.text


def test_a_run_repeats_byte_for_byte(report):
    assert report("cluster points.csv -k 2").html == report("cluster points.csv -k 2").html


def test_a_large_table_is_sampled_and_errors_wait_to_be_asked_for(report):
    rng = np.random.default_rng(0)
    np.savetxt("large.csv", rng.normal(size=(60_000, 2)) + 3 * rng.integers(2, size=(60_000, 1)), "%.4f", ",")
    page = report("cluster large.csv -k 2")
    assert "5,000 of the 60,000 rows" in page.text
    assert "Add --errors" in page.text
    assert page.path.stat().st_size < 1e6
    assert "±" in report("cluster large.csv -k 2 --errors").row("weight")[0]


def test_rows_of_weight_zero_are_not_drawn(report):
    Path("w.csv").write_text("pet,count\ncat,5\ndog,3\nemu,0\n")
    assert "8 rows" in report("cluster w.csv -k 1 --family categorical:pet --weights count").answer


def test_a_stopped_fit_says_so(report):
    assert "stopped before it converged" in report("cluster points.csv -k 3 --max-iter 1").text


@pytest.mark.parametrize("command", ["cluster -k 2", "impute", "impute --family gaussian", "hmm fit -k 2"])
def test_column_names_stay_text(run, report, command):
    table = pd.read_csv("holes.csv").assign(w=np.arange(240) % 7.3).mask(np.eye(240, 4, dtype=bool))
    table.set_axis(AWKWARD, axis=1).to_csv("<b>.csv", index=False)
    page, terminal = report(f"{command} '<b>.csv'"), run(f"{command} '<b>.csv'").stdout
    assert not re.search("<script|<b>", page.html)
    for name in AWKWARD:
        assert name in page.text
        assert name in terminal
        assert name in page.labels()
    (table,) = Path("out").glob("[!w]*.csv")
    assert ",'=1+1" in table.read_text().partition("\n")[0]
    assert read_table(table).names[:4] == AWKWARD


def test_allele_names_stay_text(run, report):
    names = ["<script>", "$x$", "[red]", "=1+1"]
    pairs = np.random.default_rng(0).choice(names, (60, 2))
    pd.DataFrame({"genotype": ["/".join(pair) for pair in pairs]}).to_csv("a.csv", index=False)
    page, terminal = report("alleles a.csv"), run("alleles a.csv").stdout
    assert "<script" not in page.html
    assert set(names) <= set(page.labels()) & {row[0] for row in page.rows}
    assert all(name in terminal for name in names)
    assert "\n'=1+1," in Path("out/frequencies.csv").read_text()


def test_sequence_names_stay_text(report):
    records = [f">{name}\n{'ACGTTGCA' * 20}{'GGCC' * 30}\n" for name in ["<script>", *AWKWARD[1:]]]
    Path("named.fa").write_text("".join(records))
    assert {"<script>", *AWKWARD[1:]} <= set(report("hmm fit named.fa -k 2 --max-iter 5").labels())


def test_control_characters_and_other_scripts_break_nothing(report):
    pd.read_csv("points.csv").set_axis(["a\x01b--c]]>", "体重", "_\\frac{$"], axis=1).to_csv("odd.csv", index=False)
    assert {"a\\x01b--c]]>", "体重", "_\\frac{$"} <= set(report("cluster odd.csv -k 2").labels())


def test_a_report_that_fails_loses_no_result(run, monkeypatch):
    def fail(panel):
        raise RuntimeError("no ink")

    monkeypatch.setattr("emstep.shell.report.page._image", fail)
    result = run("cluster points.csv -k 2 -o out")
    assert "no report (RuntimeError: no ink)" in result.stderr
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["clusters.csv", "model.json"]
    assert len(pd.read_csv("out/clusters.csv")) == 240


def test_a_report_never_replaces_an_input(run):
    Path("report.html").write_text(text := Path("points.csv").read_text())
    assert "is an input" in run("cluster report.html -k 2 -o .").stderr
    assert Path("report.html").read_text() == text
    assert Path("model.json").exists()


def test_matplotlib_is_imported_only_for_a_report(run):
    script = """
import sys
from emstep.program import main
for line in sys.argv[1:]:
    main(line.split(), standalone_mode=False)
    print("matplotlib" in sys.modules, file=sys.stderr)
"""
    lines = ["--help", *{line.split()[0]: line for line in FIGURES}.values()]
    lines = [f"{line} -text" if line.startswith("meme") else line for line in lines] + ["alleles A=3 O=4 -o out"]
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True, check=True)
    assert re.findall("^(True|False)$", done.stderr, re.M) == ["False"] * (len(lines) - 1) + ["True"]


@pytest.mark.parametrize("line", ["cluster mixed.csv -k 9", "hmm fit points.csv -k 2", "haplotypes genotypes.csv"])
def test_a_browser_shows_every_figure_within_a_phone_screen(report, tab, line):
    page = report(line)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(page.path.as_uri())
    assert tab.evaluate("[...document.images].filter(image => image.naturalWidth).length") == len(page.kinds)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_fresh_command_skips_matplotlibs_help_and_its_settings_and_draws_the_same_page(report):
    expected = report("alleles A=16 B=2 AB=1 O=11").html
    Path("matplotlibrc").write_text("lines.linewidth: 9\naxes.facecolor: red\n")
    script = "from emstep.program import main; main(standalone_mode=False); import matplotlib.lines as m\n"
    script += "assert 'set' not in vars(m.Line2D)"
    subprocess.run([sys.executable, "-c", script, *["alleles", "A=16", "B=2", "AB=1", "O=11", "-o", "out"]], check=True)
    assert Path("out/report.html").read_text(encoding="utf-8") == expected
