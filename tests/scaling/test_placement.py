"""Streamed, Dask and array-API fits against the fit in memory."""

import os
import pickle
import signal
import tracemalloc

import array_api_strict
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from mixture_cases import CASES, simulate

import emstep
from emstep import families
from emstep.data import pool
from emstep.data.dask.client import LOOPBACK
from emstep.data.dask.workers import OnWorkers
from emstep.data.dataset import Dataset
from emstep.data.device import on_device
from emstep.data.placement import place
from emstep.engine import Settings
from emstep.engine.values import flatten
from emstep.mixture import device
from emstep.mixture.fitting import fit_mixture
from emstep.motifs.discovery import dask_corpus as corpus


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr(pool, "POOL_ROWS", 500)


def mapped(values, folder):
    np.save(folder / "values.npy", values)
    return np.load(folder / "values.npy", mmap_mode="r")


def from_truth(family, truth, **options):
    return emstep.Mixture(family, 2, start=truth.by_name(family.export), **{"tol": 0, "max_iter": 5} | options)


def assert_same(first, second):
    np.testing.assert_allclose(flatten(first.params), flatten(second.params), rtol=1e-9, atol=1e-9)
    assert first.log_likelihood == pytest.approx(second.log_likelihood, rel=1e-11)


@pytest.mark.parametrize("name", CASES)
def test_every_family_fits_alike_from_disk_and_on_workers(name, client, tmp_path):
    rng = np.random.default_rng(0)
    family, values, truth = simulate(name, 3001, rng, missing=0.05)
    weights = rng.integers(0, 3, len(values))
    here = from_truth(family, truth).fit(values, sample_weight=weights)
    for data in (mapped(values, tmp_path), da.from_array(values, chunks=(700, 2))):
        there = from_truth(family, truth).fit(data, sample_weight=weights)
        assert_same(there.result_, here.result_)
    np.testing.assert_allclose(there.predict_proba(data).compute(), here.predict_proba(values), atol=1e-8)


@pytest.mark.parametrize("offsets", [None, np.array([0, 3, 1200, 1201, 2500, 3000])])
@pytest.mark.parametrize("on_dask", [False, True])
def test_any_named_array_travels_with_its_rows(on_dask, offsets, client, tmp_path):
    numbers = np.arange(3000.0)
    data = Dataset(mapped(numbers[:, None], tmp_path), offsets=offsets, doubled=2 * numbers)
    with place(data, families.Gaussian(), 2, on_dask) as placed:
        chunks = placed.chunks(lambda part: [part])
        parts = [part for group in chunks.map(list) for part in group] if on_dask else chunks
    assert len(placed) == 3000
    assert len(placed.response) == (500 if offsets is None else 3000)
    for part in (placed, *parts):
        np.testing.assert_array_equal(part.get("doubled"), 2 * part.response[:, 0])
    np.testing.assert_array_equal(np.concatenate([part.response[:, 0] for part in parts]), numbers)
    if offsets is not None:
        np.testing.assert_array_equal(np.concatenate([np.diff(part.offsets) for part in parts]), np.diff(offsets))


def test_covariates_labels_and_noise_fit_alike_from_disk_and_on_workers(client, tmp_path):
    rng = np.random.default_rng(11)
    age, group = rng.normal(size=9000), rng.integers(2, size=9000)
    values, labels = rng.normal(4.0 * group)[:, None], np.where(np.arange(9000) % 1500 == 7, 1 - group, np.nan)
    values[::50] = rng.uniform(-12, 15, (180, 1))
    beside = {"covariates": age + group, "labels": labels}
    here = emstep.Mixture(noise=True, tol=1e-12, random_state=0).fit(values, **beside)
    assert here.means_[0] > here.means_[1]  # six labels among 9,000 rows settle the order
    for data in (mapped(values, tmp_path), da.from_array(values, chunks=(2500, 1))):
        there = emstep.Mixture(noise=True, tol=1e-12, random_state=0).fit(data, **beside)
        assert there.log_likelihood_ == pytest.approx(here.log_likelihood_, abs=1e-5)
    lazy = there.predict_proba(data, covariates=age + group)
    np.testing.assert_allclose(lazy.compute(), here.predict_proba(values, covariates=age + group), atol=1e-3)


def test_subjects_and_a_chain_with_covariates_fit_alike_on_workers(client):
    rng = np.random.default_rng(12)
    who, group = np.arange(3000) // 20, np.arange(3000) // 20 % 3 == 0
    known = np.where(np.arange(3000) % 97 == 0, np.where(group, "b", "a"), None)
    table = {"who": who, "x": rng.normal(2.0 * group), "dose": rng.normal(size=150)[who], "known": known}
    options = {"columns": ["x"], "family": "gaussian", "covariates": ["dose"], "labels": "known", "tol": 1e-10}
    for job, sequence in ((emstep.cluster, who), (emstep.fit_hmm, who // 25)):
        here, there = (
            job(table | {"who": sequence}, sequence="who", scheduler=address, **options).to_dict()
            for address in (None, client.scheduler.address)
        )
        assert there["log_likelihood"] == pytest.approx(here["log_likelihood"], abs=1e-4)


def test_default_fits_searches_and_errors_on_workers(client):
    values = simulate("tied", 4000, np.random.default_rng(1))[1]
    data = da.from_array(values, chunks=(900, 3))
    here, there = (emstep.select_mixture(x, [1, 2, 3], ["tied", "diag"]) for x in (values, data))
    assert (there.n_components, there.covariance_type) == (2, "tied")
    assert there.icl(data) == pytest.approx(here.icl(values), abs=0.05)
    np.testing.assert_allclose(
        there.standard_errors(data).errors["means"], here.standard_errors(values).errors["means"], rtol=1e-3
    )


def test_a_dask_frame_with_a_rare_label(client):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(5 * (np.arange(5000) % 2)), "colour": rng.choice(["red", "blue"], 5000)})
    frame.loc[4321, "colour"] = "mauve"
    family = families.Product([(families.Gaussian(), ["x"]), (families.Categorical(), ["colour"])])
    here, there = (emstep.Mixture(family, 2, random_state=0).fit(x) for x in (frame, dd.from_pandas(frame, 4)))
    assert there.categories_ == [["blue", "mauve", "red"]]
    assert there.log_likelihood_ == pytest.approx(here.log_likelihood_, abs=1e-3)


@pytest.mark.parametrize("family", ["gamma", "log-normal"])
def test_a_zero_that_the_sample_would_miss_gets_its_mass(family, tmp_path):
    values = np.random.default_rng(0).gamma(2, size=(50_000, 1))
    values[12_345] = 0
    assert emstep.Mixture(family, 1).fit(mapped(values, tmp_path)).zero_masses_ == pytest.approx(1 / len(values))


def test_imputation_anywhere(client, tmp_path):
    values = simulate("full", 3000, np.random.default_rng(3), missing=0.2)[1]
    imputer = emstep.NormalImputer(mean_init=[0, 0, 0], covariance_init=1, tol=0, max_iter=6)
    filled = imputer.fit_transform(values)
    for data in (mapped(values, tmp_path), da.from_array(values, chunks=(800, 3)), dd.from_array(values, 800)):
        np.testing.assert_allclose(np.asarray(imputer.fit_transform(data)), filled, atol=1e-9)


def test_a_bad_cell_is_placed_in_the_whole_table(client, tmp_path):
    values = np.ones((5000, 2))
    values[4567, 1] = -3
    for data in (mapped(values, tmp_path), da.from_array(values, chunks=(1000, 2))):
        with pytest.raises(ValueError, match="row 4567, column 1"):
            emstep.Mixture("poisson", 2).fit(data)


def test_traffic_does_not_grow_with_rows(client, monkeypatch):
    sizes, original = [], OnWorkers.map

    def measured(self, function):
        results = original(self, function)
        sizes[-1] = len(self.groups) * len(pickle.dumps(function)) + len(pickle.dumps(results))
        return results

    monkeypatch.setattr(OnWorkers, "map", measured)
    for n in (4000, 80_000):
        sizes.append(0)
        emstep.GaussianMixture(2, n_init=1, max_iter=1, tol=0).fit(
            da.random.default_rng(0).normal(size=(n, 3), chunks=(1000, 3))
        )
    assert 0 < sizes[1] < 1.01 * sizes[0]


def test_a_worker_killed_mid_fit_changes_nothing(client):
    family, values, truth = simulate("full", 20_000, np.random.default_rng(4))
    before = set(client.run(os.getpid).values())

    class Killing(emstep.Mixture):
        def _settings(self):
            def kill(step):
                if step.iteration == 2:
                    holder = next(address for address, keys in client.has_what().items() if keys)
                    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)

            return Settings(max_iter=5, callback=kill)

    survivor = Killing(family, 2, start=truth.by_name(family.export), tol=0).fit(
        da.from_array(values, chunks=(5000, 3))
    )
    assert_same(survivor.result_, from_truth(family, truth).fit(values).result_)
    assert before - set(client.run(os.getpid).values())


@pytest.mark.parametrize("name", ["full", "categorical", "negative binomial"])
def test_hmm_fits_alike_from_disk_and_on_workers(name, client, tmp_path):
    family, values, truth = simulate(name, 6000, np.random.default_rng(8), missing=0.05)
    start = {"start": [0.5, 0.5], "transitions": [[0.8, 0.2], [0.3, 0.7]], **family.export(truth.components)}
    model, sequences = (
        emstep.HMM(family, 2, start=start, tol=0, max_iter=5),
        np.split(values, [5, 900, 2000, 2001, 4500]),
    )
    lengths = list(map(len, sequences))
    here = model.fit(values, lengths).result_
    assert_same(model.fit(mapped(values, tmp_path), lengths).result_, here)
    assert_same(model.fit(db.from_sequence(sequences, npartitions=3)).result_, here)


def test_default_hmm_fit_of_dna_on_workers(client):
    rng = np.random.default_rng(9)
    halves = [
        "".join(rng.choice(list("ACGT"), 400, p=p)) for _ in range(12) for p in ([0.4, 0.1, 0.1, 0.4], [0.25] * 4)
    ]
    texts = [a + b for a, b in zip(halves[::2], halves[1::2], strict=True)]
    bag = db.from_sequence(["", "", "", *texts], npartitions=5).filter(len)
    here, there = (emstep.HMM("categorical", 2, order=1, random_state=0).fit(x) for x in (texts, bag))
    assert there.log_likelihood_ == pytest.approx(here.log_likelihood_, abs=0.01)


def planted(n):
    rng = np.random.default_rng(10)
    letters = rng.choice(list("ACGT"), (n, 60))
    letters[::2, 10:20], letters[::3, 35:44] = list("TGACGTCATC"), list("GGCCAATCA")
    return list(map("".join, letters))


@pytest.mark.parametrize("options", [{}, {"model": "anr"}, {"model": "oops"}, {"gap": (2, 4)}])
def test_motifs_on_workers_are_those_found_in_memory(options, client):
    texts = planted(300)
    here, there = (emstep.discover_motifs(x, 2, **options) for x in (texts, db.from_sequence(texts, npartitions=5)))
    for a, b in zip(here, there, strict=True):
        np.testing.assert_allclose(a.matrix, b.matrix, atol=1e-9)
        np.testing.assert_array_equal(*(np.sort(m.sites.sequence * 100 + m.sites.start) for m in (a, b)))
    assert there.sequences.names == here.sequences.names


def test_motifs_sought_in_a_sample_are_reported_from_all_sequences(client, monkeypatch):
    monkeypatch.setattr(corpus, "POOL_LETTERS", 15_000)
    found = emstep.discover_motifs(planted(1500), 2, on_dask=True)
    assert [motif.significant for motif in found] == [True, True]
    np.testing.assert_allclose([len(motif.sites) for motif in found], [750, 500], atol=15)


def test_a_mapped_array_is_not_copied(tmp_path):
    data = mapped(np.random.default_rng(5).standard_normal((2_000_000, 4)), tmp_path)
    emstep.GaussianMixture(3, n_init=2).fit(np.array(data[:9000]))
    tracemalloc.start()
    emstep.GaussianMixture(3, n_init=2, max_iter=2, tol=0).fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 8


def as_torch(values):
    return pytest.importorskip("torch").asarray(values)


@pytest.mark.parametrize("convert", [np.asarray, array_api_strict.asarray, as_torch])
@pytest.mark.parametrize("name", ["full", "tied", "diag", "spherical", "one column"])
def test_the_gpu_code_on_cpu_arrays(name, convert, monkeypatch):
    monkeypatch.setattr(device, "BLOCK_NUMBERS", 30_000)
    rng = np.random.default_rng(6)
    family, values, truth = simulate(name, 2500, rng)
    weights, options = (
        rng.random(2500),
        {"start": truth.by_name(family.export), "tol": 0, "settings": Settings(max_iter=5)},
    )
    there = fit_mixture(family, 2, on_device(Dataset(convert(values), weights), 2), **options)
    assert_same(there, fit_mixture(family, 2, values, weights, **options))


@pytest.mark.parametrize("form", ["full", "diag"])
def test_the_gpu_code_keeps_far_clusters_tight(form):
    values = np.random.default_rng(7).standard_normal((3000, 2)) + np.repeat([0, 1e8, 9], 1000)[:, None]
    there = fit_mixture(families.Gaussian(form), 3, on_device(Dataset(array_api_strict.asarray(values)), 3))
    assert there.log_likelihood == pytest.approx(
        fit_mixture(families.Gaussian(form), 3, values).log_likelihood, abs=1e-3
    )


def test_the_gpu_code_refuses_what_it_cannot_do():
    values = np.ones((2000, 2)).cumsum(0)
    with pytest.raises(ValueError, match="only Gaussian"):
        fit_mixture(families.Poisson(), 2, on_device(Dataset(values), 2))
    values[1500, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 1500, column 1: .*missing cells need the CPU"):
        fit_mixture(families.Gaussian(), 2, on_device(Dataset(values), 2))


def test_the_gpu_code_keeps_to_its_memory_budget(monkeypatch):
    monkeypatch.setattr(device, "BLOCK_NUMBERS", 500_000)
    rng = np.random.default_rng(8)
    means = 1e4 * rng.standard_normal((30, 8))
    family = families.Gaussian().with_columns(8)
    (block,) = device.device_blocks(family, Dataset(means.repeat(400, 0) + rng.standard_normal((12_000, 8))), 30)
    prepared = family.prepare(family.Params(means, np.eye(8)[None].repeat(30, 0)))
    tracemalloc.start()
    counts, *_ = block.expect(np.zeros(30), prepared)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(counts, 400)
    assert peak < 1.1 * 8 * device.BLOCK_NUMBERS


@pytest.mark.parametrize("kind", ["requires_grad", "bfloat16"])
def test_the_gpu_code_takes_ordinary_tensors(kind):
    rng = np.random.default_rng(9)
    tensor, weights = as_torch(rng.integers(100, size=(500, 2)).astype(float)), rng.random(500)[::-1]
    given = tensor.bfloat16() if kind == "bfloat16" else tensor.clone().requires_grad_()
    there = fit_mixture(families.Gaussian(), 1, on_device(Dataset(given, weights), 1))
    np.testing.assert_allclose(there.params.components.means[0], np.average(tensor.numpy(), 0, weights))


def test_running_out_of_gpu_memory_is_explained(monkeypatch):
    def exhaust(*_):
        raise type("OutOfMemoryError", (RuntimeError,), {})

    monkeypatch.setattr(device.Group, "features", exhaust)
    with pytest.raises(ValueError, match="run out of memory"):
        fit_mixture(families.Gaussian(), 1, on_device(Dataset(np.arange(50.0)[:, None]), 1))
