"""The new families and regressions against direct optimisation of likelihoods written with scipy.stats."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import optimize, special, stats

import emstep
from emstep import HMM, InputError, Mixture, families
from emstep.data.frames import ArraySource
from emstep.engine.values import flatten
from emstep.program import main

expit = special.expit


def with_zeros(log_density, y, mass):
    return np.where(y == 0, np.log(mass), np.log1p(-mass) + log_density(np.where(y == 0, 1, y)))


def inflated(log_mass, y, mass):
    return np.log((y == 0) * mass + (1 - mass) * np.exp(log_mass))


def negative_binomial(y, means, sizes):
    return stats.nbinom.logpmf(y, sizes, sizes / (sizes + means))


# A log density in emstep's parameters, and true values for two components.
PLAIN = {
    "gamma": (
        lambda y, m, a, z: with_zeros(lambda y: stats.gamma.logpdf(y, a, scale=m / a), y, z),
        [[1, 9], [3, 6], [0.3, 0.2]],
    ),
    "log-normal": (
        lambda y, m, s, z: with_zeros(lambda y: stats.lognorm.logpdf(y, s, scale=np.exp(m)), y, z),
        [[-1, 2], [0.6, 0.4], [0.3, 0.2]],
    ),
    "beta": (lambda y, m, p: stats.beta.logpdf(y, m * p, (1 - m) * p), [[0.15, 0.7], [12, 20]]),
    "von-mises": (lambda y, m, c: stats.vonmises.logpdf(y, c, m), [[-2.9, 0.5], [4, 9]]),
    "zero-inflated-poisson": (lambda y, r, z: inflated(stats.poisson.logpmf(y, r), y, z), [[2, 14], [0.3, 0.2]]),
    "zero-inflated-negative-binomial": (
        lambda y, m, r, z: inflated(negative_binomial(y, m, r), y, z),
        [[6, 60], [3, 5], [0.3, 0.2]],
    ),
}


def assert_is_the_maximum(log_likelihood, estimates, errors, reported):
    """No nearby point is higher, and the errors are those of its Hessian."""
    assert log_likelihood(estimates) == pytest.approx(reported, abs=1e-7)
    loss = lambda z: -log_likelihood(estimates + errors * z)  # noqa: E731
    with np.errstate(all="ignore"):
        assert -optimize.minimize(loss, np.zeros(len(estimates)), method="BFGS").fun < reported + 1e-4
    steps, centre = 0.01 * np.eye(len(estimates)), loss(0)
    bends = np.array(
        [
            [loss(a + b) + loss(-a - b) - 2 * centre if j <= i else 0 for j, b in enumerate(steps)]
            for i, a in enumerate(steps)
        ]
    )
    bends = np.tril(bends) + np.tril(bends, -1).T
    hessian = (bends - (bends.diagonal()[:, None] + bends.diagonal()) / 4) / 2e-4
    np.testing.assert_allclose(np.linalg.inv(hessian).diagonal(), 1, rtol=0.02)


def mixture_of(log_densities, share):
    return special.logsumexp(log_densities, b=[share, 1 - share], axis=1).sum()


@pytest.mark.parametrize("name", PLAIN)
def test_a_new_family_reaches_the_maximum_with_missing_cells_and_weights(name):
    (log_density, truth), rng = PLAIN[name], np.random.default_rng(0)
    family = families.registered()[name]().with_columns(2)
    params = family.Params(*(np.column_stack([own, own]).astype(float) for own in truth))
    rows = family.sample(params, rng.integers(2, size=300), rng).astype(float)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    weights = rng.integers(1, 3, len(rows))
    fitted = Mixture(name, 2, random_state=0).fit(rows, sample_weight=weights)
    copies = rows.repeat(weights, 0)[:, None]

    def log_likelihood(p):
        cells = log_density(np.where(np.isnan(copies), np.nanmax(rows), copies), *p[1:].reshape(-1, 2, 2))
        return mixture_of(np.where(np.isnan(copies), 0, cells).sum(2), p[0])

    estimates, errors = flatten(fitted.result_.params), flatten(fitted.standard_errors(rows, weights).errors)
    assert fitted.result_.n_parameters == len(estimates) - 1
    assert_is_the_maximum(log_likelihood, np.delete(estimates, 1), np.delete(errors, 1), fitted.log_likelihood_)
    assert fitted.log_likelihood_ > log_likelihood(flatten((0.5, params)))


# A log density from the linear predictor and the other parameters, and a way to draw.
LINKED = {
    "gaussian": (lambda y, e, v: stats.norm.logpdf(y, e, v**0.5), lambda e, rng: rng.normal(e, 0.5)),
    "t": (lambda y, e, v, df: stats.t.logpdf(y, df, e, v**0.5), lambda e, rng: e + 0.3 * rng.standard_t(3, len(e))),
    "log-normal": (lambda y, e, s: stats.lognorm.logpdf(y, s, scale=np.exp(e)), lambda e, rng: rng.lognormal(e, 0.4)),
    "gamma": (
        lambda y, e, a: stats.gamma.logpdf(y, a, scale=np.exp(e) / a),
        lambda e, rng: rng.gamma(8, np.exp(e) / 8),
    ),
    "poisson": (lambda y, e: stats.poisson.logpmf(y, np.exp(e)), lambda e, rng: rng.poisson(np.exp(e))),
    "negative-binomial": (
        lambda y, e, r: negative_binomial(y, np.exp(e), r),
        lambda e, rng: rng.poisson(rng.gamma(4, np.exp(e + 2) / 4)),
    ),
    "binomial": (lambda y, e: stats.binom.logpmf(y, 20, expit(e)), lambda e, rng: rng.binomial(20, expit(e))),
}
LINES = np.array([[-0.5, 0.8, 0.5], [2.0, -0.6, 0.3]])


def regression_table(name, rng, n=400):
    """A year, whose intercept is far from the data, and a column of words."""
    x, site = rng.normal(size=n), rng.random(n) < 0.4
    predictor = (np.column_stack([np.ones(n), x, site]) * LINES[rng.integers(2, size=n)]).sum(1)
    return pd.DataFrame({"year": 2000 + x, "y": LINKED[name][1](predictor, rng), "site": np.where(site, "b", "a")})


@pytest.mark.parametrize("name", LINKED)
def test_a_mixture_of_regressions_reaches_the_maximum(name, tmp_path):
    table = regression_table(name, np.random.default_rng(1))
    table.loc[:9, "y"] = np.nan
    family = families.Binomial(20) if name == "binomial" else name
    fitted = Mixture(family, 2, predictors=["year", "site"], random_state=0).fit(table)
    np.testing.assert_allclose(fitted.coefficients_[:, 0, 1:], LINES[:, 1:], atol=0.35)

    # The oracle works about the year 2000, where intercept and slope are not nearly collinear.
    seen, result = table[10:], fitted.standard_errors(table)
    design = np.column_stack([np.ones(len(seen)), seen.year - 2000, seen.site == "b"])
    names = [own for own in result.errors if own not in ("weights", "coefficients", "zero_masses")]
    shift = np.array([[1, 0, 0], [2000, 1, 0], [0, 0, 1]])
    estimates = flatten(
        (fitted.weights_[0], fitted.coefficients_ @ shift, [getattr(fitted, own + "_") for own in names])
    )
    by_coefficient = np.linalg.norm(shift.T @ result.root[2:8].reshape(2, 3, -1), axis=2)
    errors = flatten((result.errors["weights"][0], by_coefficient, [result.errors[own] for own in names]))

    def log_likelihood(p):
        y = seen.y.to_numpy()[:, None]
        return mixture_of(LINKED[name][0](y, design @ p[1:7].reshape(2, 3).T, *p[7:].reshape(-1, 2)), p[0])

    assert fitted.result_.n_parameters == len(estimates)
    if name == "poisson":
        listed = [(row.estimate, row.standard_error) for row in fitted.coefficient_table(table)]
        np.testing.assert_allclose(
            np.transpose(listed), [fitted.coefficients_.ravel(), result.errors["coefficients"].ravel()]
        )
    assert_is_the_maximum(log_likelihood, estimates, errors, fitted.log_likelihood_)
    family, params = fitted.result_.family, fitted.result_.params.components
    below, upto = family.cumulative(params, values := fitted.variables_.read(ArraySource(seen)))
    if family.family.discrete:
        np.testing.assert_allclose((upto - below)[:, :, 0], np.exp(family.log_density(params, values)), atol=1e-9)
    shares = fitted.weights_ @ (below + upto)[:, :, 0].T / 2
    assert abs(shares.mean() - 0.5) < 0.04
    fitted.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        emstep.load(tmp_path / "model.json").predict_proba(table), fitted.predict_proba(table), atol=1e-8
    )


@pytest.mark.parametrize("form", ["full", "tied", "diag"])
def test_several_responses_with_missing_cells(form):
    rng = np.random.default_rng(2)
    x, group = rng.normal(size=200), rng.integers(2, size=200)
    y = np.column_stack([x * (1 - 3 * group), 4 * group + x]) + rng.normal(size=(200, 2)) @ [[0.6, 0.3], [0, 0.5]]
    y[rng.random(y.shape) < 0.15] = np.nan
    fitted = Mixture(families.Gaussian(form), 2, predictors=[0], random_state=0).fit(np.column_stack([x, y]))
    covariances = np.broadcast_to(
        fitted.covariances_[:, None] * np.eye(2) if form == "diag" else fitted.covariances_, (2, 2, 2)
    )
    seen, roots = ~np.isnan(y), np.linalg.cholesky(covariances)

    def log_likelihood(p):
        turns = np.tril(p[9:].reshape(2, 2, 2)[[0, 0] if form == "tied" else [0, 1]]) * (
            np.eye(2) if form == "diag" else 1
        )
        densities = np.zeros((len(y), 2))
        for c, root in enumerate(roots + turns):
            residuals = y - np.column_stack([np.ones(len(x)), x]) @ p[1:9].reshape(2, 2, 2)[c].T
            for at in ([True, True], [True, False], [False, True]):
                rows = (seen == at).all(1)
                densities[rows, c] = stats.multivariate_normal(cov=root[at] @ root[at].T).logpdf(residuals[rows][:, at])
        return mixture_of(densities, p[0])

    estimates = flatten((fitted.weights_[0], fitted.coefficients_, np.zeros(8)))
    assert log_likelihood(estimates) == pytest.approx(fitted.log_likelihood_)
    assert -optimize.minimize(lambda p: -log_likelihood(p), estimates, tol=1e-3).fun < fitted.log_likelihood_ + 1e-4


def test_a_switching_autoregression_conditions_on_each_sequences_first_rows(tmp_path):
    rng, lengths = np.random.default_rng(3), [90, 1, 70]
    states, y = np.arange(161) // 16 % 2, np.zeros(161)
    for t in range(2, 161):
        y[t] = [0.7 * y[t - 1], 3 - 0.4 * y[t - 1] + 0.3 * y[t - 2]][states[t]] + rng.normal(0, 0.4)
    y[40] = np.nan
    fitted = HMM("gaussian", 2, lags=2, random_state=0).fit(y[:, None], lengths)

    def log_likelihood(p):
        total, stay = 0.0, expit(p[8:])
        for own in (y[:90], y[91:]):
            means = np.column_stack([np.ones(len(own) - 2), own[1:-1], own[:-2]]) @ p[:6].reshape(2, 3).T
            ahead = fitted.start_
            for densities in np.nan_to_num(stats.norm.pdf(own[2:, None], means, np.exp(p[6:8])), nan=1.0):
                total += np.log(ahead @ densities)
                ahead = ahead * densities / (ahead @ densities) @ [[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]]
        return total

    stays = special.logit(fitted.transitions_.diagonal())
    estimates = flatten((fitted.coefficients_, 0.5 * np.log(fitted.covariances_), stays))
    assert log_likelihood(estimates) == pytest.approx(fitted.log_likelihood_)
    assert -optimize.minimize(lambda p: -log_likelihood(p), estimates, tol=1e-3).fun < fitted.log_likelihood_ + 1e-4
    fitted.save(tmp_path / "model.json")
    assert emstep.load(tmp_path / "model.json").score(y[:, None], lengths) == pytest.approx(fitted.log_likelihood_)


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_intervals_cover_the_true_slopes(name):
    rng, covered = np.random.default_rng(4), []
    start = {"coefficients": LINES - 2000 * LINES[:, [1]] * [1, 0, 0]}
    for _ in range(200):
        table = regression_table(name, rng, 500).assign(site=lambda own: own.site == "b").to_numpy(float)
        fitted = Mixture(name, 2, predictors=[0, 2], start=start, n_jobs=1).fit(table)
        errors = fitted.standard_errors(table).errors["coefficients"]
        covered.append(np.abs(fitted.coefficients_ - start["coefficients"][:, None]) < 1.96 * errors)
    assert 0.93 < np.mean(np.array(covered)[..., 1:]) < 0.97


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(year=t.year.mask(t.index == 7)), "row 7, column 'year': is missing"),
        (lambda t: t.assign(year=3.0), "column 'year' has only one value"),
        (lambda t: t.assign(site="a"), "column 'site' has only one value"),
        (lambda t: t.assign(year=2.0 * (t.site == "b") + 1), "columns 'year', 'site' are collinear"),
        (lambda t: t.assign(y=t.y.mask(t.index == 5, -1)), "row 5, column 'y': -1 is not a count"),
        (lambda t: t.assign(y=0), "column 'y' is zero in every row"),
        (lambda t: t[["year", "site"]], "needs a column to model"),
    ],
)
def test_a_design_that_cannot_be_fitted_is_named(change, message):
    table = change(regression_table("poisson", np.random.default_rng(5), 40))
    with pytest.raises(InputError, match=message):
        Mixture("poisson", 2, predictors=["year", "site"]).fit(table)


def test_an_unseen_level_and_a_family_without_a_link_are_named():
    table = regression_table("poisson", np.random.default_rng(5), 40)
    fitted = Mixture("poisson", predictors=["year", "site"]).fit(table)
    with pytest.raises(InputError, match="row 3, column 'site': 'c' is not among"):
        fitted.predict(table.assign(site=table.site.mask(table.index == 3, "c")))
    with pytest.raises(InputError, match="categorical family takes no predictors"):
        Mixture("categorical", predictors=["year", "site"]).fit(table)


def test_separation_ends_at_the_supremum():
    x = np.linspace(-1, 1, 60)
    fitted = Mixture("bernoulli", predictors=[1]).fit(np.column_stack([x > 0, x]))
    assert fitted.log_likelihood_ > -1e-3


def test_the_hmm_commands_lag_within_interleaved_sequences(tmp_path):
    rng = np.random.default_rng(6)
    table = regression_table("gaussian", rng, 160).assign(who=["a", "b"] * 80)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    words = (
        f"hmm fit {path} -k 2 --columns y --predictors site --lags 1 --sequence who --errors --json -o {tmp_path}/out"
    )
    found = json.loads(CliRunner().invoke(main, words.split(), catch_exceptions=False).stdout)
    ordered = table.sort_values("who", kind="stable")[["y", "site"]]
    fitted = HMM("gaussian", 2, predictors="site", lags=1, random_state=0).fit(ordered, [80, 80])
    assert found["log_likelihood"] == pytest.approx(fitted.log_likelihood_, abs=1e-3)
    assert found["terms"] == ["intercept", "site = b", "y[t-1]"]
    rows = pd.DataFrame(found["coefficient_table"])
    np.testing.assert_allclose(rows.estimate, np.ravel(found["coefficients"]))
    np.testing.assert_allclose(rows.high, rows.estimate + stats.norm.ppf(0.975) * rows.standard_error)
    np.testing.assert_allclose(rows.p_value, 2 * stats.norm.sf(abs(rows.estimate / rows.standard_error)), atol=1e-12)
    assert "95% interval" in (tmp_path / "out/report.html").read_text()
    decoded = emstep.decode_hmm(tmp_path / "out/model.json", path)
    assert decoded.to_dict()["log_likelihood"] == pytest.approx(found["log_likelihood"])
    assert len(fitted.plot(ordered, [80, 80], "regression", ax=Figure().subplots()).lines) == 4


def test_the_cluster_command_leads_with_the_coefficients(tmp_path):
    table = regression_table("poisson", np.random.default_rng(1), 200)
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    words = f"cluster {path} -k 2 --family poisson --predictors year,site -o {tmp_path}/out"
    assert "y ~ site = b" in CliRunner().invoke(main, words.split(), catch_exceptions=False).stdout
    assert "fitted mean of y along year" in (tmp_path / "out/report.html").read_text()
    expected = Mixture("poisson", 2, predictors=["year", "site"], random_state=0).fit(table).predict_proba(table)
    np.testing.assert_allclose(emstep.predict(tmp_path / "out/model.json", path).probabilities, expected, atol=1e-3)


def test_a_mixture_lags_within_subjects_when_it_is_loaded_too(tmp_path):
    table = regression_table("gaussian", np.random.default_rng(6), 120).assign(who=list("abcdef") * 20)
    found = emstep.cluster(table, 1, columns=["y"], lags=1, sequence="who")
    slope = stats.linregress(table.y[:-6], table.y[6:]).slope
    assert found.model.coefficients_[0, 0, 1] == pytest.approx(slope)
    found.save(tmp_path / "model.json")
    scores = emstep.load(tmp_path / "model.json").score_samples(table[["y", "who"]])
    assert scores.sum() == pytest.approx(found.model.log_likelihood_)


def test_an_autoregression_draws_rows_that_follow_it():
    rng, y = np.random.default_rng(7), np.zeros(600)
    for t in range(2, len(y)):
        y[t] = 1 + 0.9 * y[t - 1] - 0.5 * y[t - 2] + rng.normal()
    fitted = HMM("gaussian", lags=2, random_state=0).fit(y[:, None])
    drawn = fitted.sample(2000)[0][:, 0]
    found = np.linalg.lstsq(np.column_stack([np.ones(1998), drawn[1:-1], drawn[:-2]]), drawn[2:])[0]
    np.testing.assert_allclose(found, fitted.coefficients_.ravel(), atol=0.15)


def test_weights_streaming_and_dask_give_the_same_fit(tmp_path):
    dask_frames = pytest.importorskip("dask.dataframe")
    table = regression_table("gamma", rng := np.random.default_rng(8), 300)
    weights = rng.integers(1, 4, len(table))
    copies = table.loc[table.index.repeat(weights)].reset_index(drop=True)
    np.save(tmp_path / "rows.npy", copies.assign(site=copies.site == "b").to_numpy(float))
    model = Mixture("gamma", 2, predictors=[0, 2], n_init=4, random_state=0)
    expected = model.fit(table, sample_weight=weights).coefficients_
    for rows in (copies, np.load(tmp_path / "rows.npy", mmap_mode="r"), dask_frames.from_pandas(copies, 3)):
        np.testing.assert_allclose(model.fit(rows).coefficients_[..., 1:], expected[..., 1:], atol=1e-3)


def test_a_product_regresses_the_parts_that_have_a_link_and_holds_what_is_fixed():
    table = regression_table("poisson", rng := np.random.default_rng(9), 120).assign(z=rng.normal(size=120))
    kinds = [(families.Poisson(), ["y"]), (families.Gaussian(), ["z"]), (families.Categorical(), ["site"])]
    held = {"start": {"gaussian.coefficients": [[[-200, 0.1]]]}, "fixed": ["gaussian.coefficients"]}
    fitted = Mixture(families.Product(kinds), predictors=["year"], **held).fit(table)
    means = fitted.predict_means(table.assign(y=np.nan, z=np.nan))[:, 0]
    np.testing.assert_allclose(means[:, 1], 0.1 * table.year - 200, atol=1e-9)
    assert fitted.gaussian_covariances_.item() == pytest.approx(np.mean((table.z - means[:, 1]) ** 2))
    np.testing.assert_allclose((table.y - means[:, 0]) @ np.vander(table.year - 2000, 2), 0, atol=1e-3)
    assert fitted.result_.n_parameters == 2 + 1 + 1


@pytest.mark.parametrize(("name", "noise"), [("gaussian", 1.0), ("gaussian", 0.0), ("log-normal", 1.0)])
def test_a_few_rows_that_lie_near_a_plane_are_not_a_cluster(name, noise):
    x = (rng := np.random.default_rng(0)).normal(size=(6, 60))
    y, predictors = x.sum(0) + noise * rng.normal(size=60), dict(zip("abcdef", x, strict=True))
    table = {"y": y if name == "gaussian" else np.exp(y), **predictors}
    assert emstep.cluster(table, range(1, 5), family=name, predictors=list(predictors)).k == 1


def test_a_small_group_far_from_the_line_is_a_cluster():
    x, group = (rng := np.random.default_rng(0)).normal(size=200), np.arange(200) < 8
    found = emstep.cluster({"y": x + 9 * group + rng.normal(size=200), "x": x}, predictors=["x"])
    np.testing.assert_array_equal(found.labels, group)


def test_a_saved_model_draws_angles_in_the_range_of_its_data(tmp_path):
    angles = np.random.default_rng(0).vonmises(4, 5, (100, 2))
    angles[:, 1] %= 2 * np.pi
    Mixture("von-mises", 1).fit(angles).save(tmp_path / "model.json")
    drawn = emstep.load(tmp_path / "model.json").sample(200)[0]
    assert np.median(drawn, axis=0) == pytest.approx([4 - 2 * np.pi, 4], abs=0.4)
