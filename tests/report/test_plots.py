"""`.plot()` and notebook tables. What is drawn is checked against SciPy and against the fits themselves."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.path import Path
from scipy import stats
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import emstep
from emstep import families
from emstep.data.sequences import DNA
from emstep.data.variables import Variables
from emstep.mixture import scatter
from emstep.motifs import logos
from emstep.shell.family_result import marginals_of
from emstep.shell.report.sample import Sample
from emstep.shell.report.text import estimate, number, percent

IRIS = datasets.load_iris(as_frame=True)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def iris_model():
    return emstep.select_mixture(IRIS.data, [3], ["full", "tied"])


@pytest.mark.parametrize(
    ("family", "fields", "law"),
    [
        (families.Gaussian(), {"means": 2, "covariances": 9}, stats.norm(2, 3)),
        (families.StudentT(), {"means": 2, "covariances": 9, "degrees_of_freedom": 4}, stats.t(4, 2, 3)),
        (families.Poisson(), {"rates": 2.5}, stats.poisson(2.5)),
        (families.Binomial(6), {"probabilities": 0.3}, stats.binom(6, 0.3)),
        (families.NegativeBinomial(), {"means": 6, "sizes": 2}, stats.nbinom(2, 0.25)),
    ],
)
def test_curves_are_the_fitted_distributions(family, fields, law):
    family.n_columns, x = 1, np.arange(9.0)
    (marginal,) = marginals_of(family, family.restore(fields, 1), Variables(["x"]))
    np.testing.assert_allclose(marginal.density(x)[0], law.pmf(x) if marginal.whole else law.pdf(x))
    np.testing.assert_allclose(marginal.means, law.mean())


@pytest.mark.parametrize(("family", "degrees"), [("gaussian", np.inf), ("t", 3)])
def test_an_ellipse_holds_nine_tenths_of_its_rows(family, degrees):
    rows = stats.multivariate_t([5, -1], [[4, 1.5], [1.5, 1]], degrees, seed=0).rvs(4000)
    points, outline = emstep.Mixture(family).fit(rows).plot(rows).lines
    assert Path(outline.get_xydata()).contains_points(points.get_xydata()).mean() == pytest.approx(0.9, abs=0.015)


def test_the_plane_is_fishers(monkeypatch):
    monkeypatch.setattr(scatter, "RIDGE", 0)
    groups = [IRIS.data[IRIS.target == c].to_numpy() for c in range(3)]
    means, covariances = np.array([g.mean(0) for g in groups]), np.array([np.cov(g.T) for g in groups])
    plane = scatter.best_plane(np.full(3, 1 / 3), means, covariances)[0]
    ratios = plane / LinearDiscriminantAnalysis().fit(IRIS.data, IRIS.target).scalings_
    np.testing.assert_allclose(np.abs(ratios), np.abs(ratios[0, 0]), rtol=1e-5)


def test_a_cluster_keeps_its_colour_and_its_label_from_predict(iris_model):
    labels, names = iris_model.predict(IRIS.data), list(IRIS.data.columns[2:])
    points = iris_model.plot(IRIS.data, columns=names).lines[:3]
    for c, line in enumerate(points):
        np.testing.assert_array_equal(line.get_xydata(), IRIS.data[names][labels == c])
    curves, bars = iris_model.plot(IRIS.data, "histogram").lines[:3], iris_model.plot(kind="sizes")
    colours = [to_hex(line.get_color()) for line in points]
    assert len(set(colours)) == 3
    assert colours == [to_hex(line.get_color()) for line in curves]
    assert colours == [to_hex(bar.get_facecolor()) for bar in bars.patches[:3]]
    assert [tick.get_text() for tick in bars.get_xticklabels()] == ["0", "1", "2"]


def test_plot_takes_and_returns_axes_and_leaves_the_style_alone(iris_model):
    before, (figure, axes) = dict(pyplot.rcParams), pyplot.subplots(1, 2)
    assert iris_model.plot(kind="trace", ax=axes[0]) is axes[0]
    assert iris_model.plot(kind="bic", ax=axes[1]) is axes[1]
    assert axes[0].lines[0].get_ydata()[-1] == iris_model.log_likelihood_
    assert axes[1].lines[-1].get_ydata()[0] == pytest.approx(iris_model.bic(IRIS.data))
    assert pyplot.get_fignums() == [figure.number]
    assert dict(pyplot.rcParams) == before


def test_wrong_kinds_and_columns_are_named(iris_model):
    with pytest.raises(emstep.InputError, match="it has scatter, profile"):
        iris_model.plot(kind="pie")
    with pytest.raises(emstep.InputError, match="petal width"):
        iris_model.plot(columns=["stem"])


def test_dollars_are_not_mathematics_in_a_users_own_figure():
    frame = IRIS.data.set_axis(["$\\nonsense$", "$x$", "<i>", "=1+1"], axis=1)
    model, file = emstep.GaussianMixture(2).fit(frame), io.StringIO()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        model.plot(kind="profile").figure.savefig(file, format="svg")
    assert ">$\\nonsense$<" in file.getvalue()
    assert "mean &lt;i&gt;" in model._repr_html_()


def test_notebooks_show_a_table_once_fitted(iris_model, tmp_path):
    assert number(iris_model.weights_[0]) in iris_model._repr_mimebundle_()["text/html"]
    assert "sk-" in emstep.GaussianMixture()._repr_html_()
    iris_model.save(tmp_path / "model.json")
    loaded = emstep.load(tmp_path / "model.json")
    assert "<table" in loaded._repr_html_()
    assert len(loaded.plot().lines) == 3


def test_filled_points_are_the_imputed_values(run):
    table = pd.read_csv("holes.csv")
    imputer = emstep.NormalImputer().fit(table)
    rows = table.x.isna() & table.y.notna()
    filled = imputer.plot(table, "scatter").lines[1].get_xydata()
    np.testing.assert_allclose(filled, imputer.transform(table)[rows][:, [1, 0]])
    counts = [int(tick.get_text()) for tick in imputer.plot(table).get_yticklabels()]
    assert counts == table.isna().value_counts().tolist()
    assert "<td>x</td>" in imputer._repr_html_()


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize("make", [lambda: emstep.GaussianHMM(2), lambda: emstep.HMM("gaussian", 2)])
def test_the_track_follows_the_viterbi_path(run, make, repeats):
    rows = np.tile(pd.read_csv("points.csv").to_numpy()[:160], (repeats, 1))
    model = make().fit(rows[:160])
    shares = np.bincount(model.predict(rows)) / len(rows)
    for share, lane in zip(shares, model.plot(rows).collections, strict=True):
        x, y = lane.get_paths()[0].vertices.T
        assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 / 0.84 / len(rows) == pytest.approx(share, abs=1e-3)
    np.testing.assert_allclose(model.plot().collections[0].get_array(), model.result_.params.transitions)
    assert "2 hidden states" in model._repr_html_()


def test_logo_letters_are_as_tall_as_their_information():
    ax = pyplot.figure().add_subplot()
    logos.draw_logo(ax, np.array([[1, 0, 0, 0], [0.25] * 4, [0, 0.5, 0.5, 0]]), DNA)
    boxes = [path.get_extents().extents for path in ax.collections[0].get_paths()]
    np.testing.assert_allclose(boxes, [[0.54, 0, 1.46, 2], [2.54, 0, 3.46, 0.5], [2.54, 0.5, 3.46, 1]], atol=0.05)


def test_motifs_plot_alone_and_together(run):
    found = emstep.discover_motifs("peaks.fa", start="TTGACGGCTAAG")
    assert found[0].consensus in found._repr_html_()
    assert found[0].plot("positions").patches[0].get_data().values.sum() == found[0].n_sites == 40

    def colour_at_left(ax):
        letters = ax.collections[0]
        tall = [path.vertices[path.vertices[:, 1] > 1, 0].min(initial=99) for path in letters.get_paths()]
        return to_hex(letters.get_facecolors()[np.argmin(tall)]).upper()

    assert colour_at_left(found.plot()) == logos.letter_colour("T", DNA)
    assert colour_at_left(found.plot("reverse")) == logos.letter_colour("C", DNA)


def test_genetics_plots_show_the_estimates(run):
    alleles = emstep.allele_frequencies({"A": 16, "B": 2, "AB": 1, "O": 11})
    ax = alleles.plot()
    np.testing.assert_allclose(ax.lines[0].get_xdata(), [0.606682, 0.341964, 0.051353], atol=1e-6)
    np.testing.assert_allclose(ax.collections[0].get_segments()[0][:, 0], alleles.intervals["O"])
    assert "0.6067" in alleles._repr_html_()
    haplotypes = emstep.haplotype_frequencies("genotypes.csv")
    shown = haplotypes.plot("linkage").collections[0].get_array()
    np.testing.assert_allclose(shown.compressed(), haplotypes.linkage.r2[np.tril_indices(3, -1)])
    commonest = next(iter(haplotypes.intervals.values()))
    np.testing.assert_allclose(haplotypes.plot().collections[0].get_segments()[0][:, 0], commonest)
    people = pd.DataFrame({"town": ["N", "S"] * 20, "group": ["A", "O", "B", "A", "O"] * 8})
    assert len(emstep.allele_frequencies(people, by="town").plot().lines) == 2


def test_a_sample_is_bounded_however_long_the_table():
    sample = Sample.of(np.broadcast_to(1.0, (10**10, 3)), np.broadcast_to(2.0, 10**10))
    assert sample.values.shape == (20_000, 3)
    assert sample.n_rows == 10**10


def test_numbers_keep_the_digits_that_matter():
    assert [number(x) for x in (0.123456, 12345.6, 1e-9, np.nan)] == [
        "0.1235",
        "12,346",
        "1e\N{MINUS SIGN}09",
        "\N{EN DASH}",
    ]
    assert number(1_000_000.37, 0.01) == "1000000.37"
    assert [estimate(3.8, 0.0841), estimate(9710.2, 160.3)] == ["3.800 ± 0.084", "9,710 ± 160"]
    assert [percent(x) for x in (0, 0.0042, 0.5, 0.997, 1)] == ["0%", "0.42%", "50%", "99.7%", "100%"]
