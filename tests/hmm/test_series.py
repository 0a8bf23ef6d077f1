"""Time, sequences, gaps and spikes in tables; domains in genomes; ChromHMM's split files."""

import io
import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from kit import shared_file

import emstep
from emstep.data.fasta import read_fasta
from emstep.hmm.decoding import PosteriorDecoding
from emstep.hmm.formats.timeline import MissingSteps, Reordered, UnclearOrder
from emstep.latent.outliers import Outliers
from emstep.program import main

N = 120
X = (4 * (np.arange(N) // 15 % 2) + np.random.default_rng(0).normal(size=N)).round(3)
START = {"start": [0.9, 0.1], "transitions": [[0.9, 0.1], [0.3, 0.7]], "means": [0, 3], "covariances": [1, 2]}
CLOCKS = {
    "days": ("when", pd.date_range("2023-12-01", periods=N).strftime("%d/%m/%Y")),
    "weekdays": ("Date", pd.bdate_range("2024-01-01", periods=N).strftime("%b %d, %Y")),
    "month ends": ("date", pd.date_range("2001-01-31", periods=N, freq="ME").strftime("%Y-%m-%d")),
    "quarters": ("date", pd.period_range("1990Q1", periods=N, freq="Q").astype(str)),
    "minutes": ("timestamp", 1_700_000_000 + 60 * np.arange(N)),
    "years": ("Year", 1900 + np.arange(N)),
    "tenths": ("time_s", np.arange(N) / 10),
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scored(data, **options):
    """Under fixed parameters that tell the order of the rows from its reverse."""
    return emstep.fit_hmm(data, 2, start=START, max_iter=0, **options)


def expected(values, lengths=None):
    model = emstep.HMM("gaussian", 2, start=START, max_iter=0).fit(X[:, None])
    return pytest.approx(model.score(np.reshape(values, (-1, 1)), lengths))


def has(result, kind):
    return any(isinstance(note, kind) for note in result.notes)


def run(*words):
    result = CliRunner().invoke(main, ["hmm", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("order", ["forwards", "backwards", "shuffled"])
def test_time_orders_the_rows_and_its_gaps_are_missing_steps(clock, order):
    name, times = CLOCKS[clock]
    kept = np.r_[:40, 47:N]
    rows = {"forwards": kept, "backwards": kept[::-1], "shuffled": np.random.default_rng(1).permutation(kept)}[order]
    pd.DataFrame({name: times, "x": X}).iloc[rows].to_csv("t.csv", index=False)
    result = scored("t.csv", time=name if order == "shuffled" and clock in ("years", "tenths") else None)
    whole = np.where(np.isin(np.arange(N), kept), X, np.nan)
    assert result.log_likelihood == expected(whole)
    assert (has(result, Reordered), has(result, MissingSteps)) == (order != "forwards", True)
    filtered = emstep.decode_hmm(result, "t.csv", method="filtered").probabilities
    wanted = emstep.HMM("gaussian", 2, start=START, max_iter=0).fit(X[:, None]).filter_proba(whole[:, None])
    np.testing.assert_allclose(filtered, wanted[rows], atol=1e-12)


def test_holidays_and_irregular_times_are_no_gaps():
    days = pd.bdate_range("2024-01-01", periods=N + 3).delete([14, 60, 61])
    positions = np.random.default_rng(0).integers(1, 900, N).cumsum()
    for table in {"date": days.astype(str), "x": X}, {"position": positions, "x": X}:
        assert scored(table).log_likelihood == expected(X)


@pytest.mark.parametrize("first", [60, 1000])
def test_a_clock_written_as_a_number(first):
    minutes = (first + 10 * np.arange(N)) % 1440
    assert scored({"time": minutes // 60 * 100 + minutes % 60, "x": X}).log_likelihood == expected(X)


def test_a_panel_with_numbered_units():
    table = pd.DataFrame({"Chick": np.arange(N) // 30 + 1, "year": 1950 + np.arange(N) % 30, "x": X})
    assert scored(table).log_likelihood == expected(X, [30] * 4)
    shuffled = table.astype({"Chick": str}).replace({"Chick": {"1": "a", "2": "b", "3": "c", "4": "d"}})
    assert scored(shuffled.sample(frac=1, random_state=0)).log_likelihood == expected(X, [30] * 4)


def test_years_and_months_in_two_columns():
    table = pd.DataFrame({"year": 2000 + np.arange(N) // 12, "month": 1 + np.arange(N) % 12, "x": X})
    for own in table, table[::-1], table[["month", "x"]]:
        assert scored(own).log_likelihood == expected(X)


@pytest.mark.parametrize("name", ["sequence", "patient_id", "chrom", "ticker", None])
@pytest.mark.parametrize("by_time", [False, True])
def test_sequences_are_found(name, by_time):
    table = pd.DataFrame({name: np.repeat(["b", "a", "c"], 40), "date": np.tile(CLOCKS["days"][1][:40], 3), "x": X})
    table = table.iloc[np.arange(N).reshape(3, 40).T.ravel()] if by_time else table
    result = scored(table if name else table[["date", "x"]])
    if name or not by_time:
        assert result.log_likelihood == expected(X, [40] * 3)
    else:
        assert has(result, UnclearOrder)
    assert scored(table[["date", "x"]], sequence="none", time="none").log_likelihood == expected(table["x"].values)


def test_an_id_that_rows_share_by_chance_divides_nothing():
    customers = np.random.default_rng(0).integers(1000, 1030, N)
    assert scored({"customer_id": customers, "t": np.arange(N), "x": X}).log_likelihood == expected(X)


def test_times_that_repeat_out_of_order_stop_the_fit():
    dates = np.random.default_rng(0).choice(CLOCKS["days"][1][:30], N)
    with pytest.raises(emstep.InputError, match="--sequence COL"):
        scored({"date": dates, "x": X})
    assert scored({"date": dates, "x": X}, time="none").log_likelihood == expected(X)


def test_an_empty_row_keeps_its_place():
    table = pd.DataFrame({"series": np.repeat(["a", "b"], 60), "t": np.tile(np.arange(60.0), 2), "x": X})
    table.iloc[[7, 8, 70, N - 1]] = np.nan
    table.to_csv("t.csv", index=False)
    result = scored("t.csv")
    assert (result.log_likelihood, len(result.states)) == (expected(table["x"].values, [60, 60]), N)


def test_a_gap_ends_a_sequence_of_lags():
    kept = np.r_[:50, 60:N]
    by_time = emstep.fit_hmm({"t": kept, "x": X[kept]}, 2, lags=1, n_init=4)
    by_lengths = emstep.fit_hmm({"x": X[kept]}, 2, lags=1, n_init=4, lengths=[50, 60])
    assert by_time.log_likelihood == by_lengths.log_likelihood
    assert by_time.decoding.segments[-1]["end"] == N


def test_segments_carry_the_dates():
    dates = CLOCKS["days"][1]
    pd.DataFrame({"when": dates, "x": 5 * (np.arange(N) >= 31) + X % 1})[::-1].to_csv("t.csv", index=False)
    assert f"{dates[31]}  {dates[-1]}" in run("fit", "t.csv", "-k", 2, "-o", "out")
    wanted = [[dates[0], dates[30]], [dates[31], dates[-1]]]
    assert pd.read_csv("out/segments.csv")[["from", "to"]].values.tolist() == wanted
    printed = run("decode", "out/model.json", "t.csv", "--segments")
    assert [line.split("\t")[4:] for line in printed.splitlines()] == wanted
    assert pd.read_csv("out/states.csv")["state"].tolist() == [2] * (N - 31) + [1] * 31


@pytest.mark.parametrize(
    ("wrap", "cut"), [(list, 50), *product([lambda x: x[:, None], np.array, pd.Series, pd.DataFrame], [50, 60])]
)
def test_a_list_of_sequences(wrap, cut):
    sequences = [wrap(X[:cut]), wrap(X[cut:])]
    model = emstep.HMM("gaussian", 2, start=START, max_iter=0).fit(sequences)
    wanted = expected(X, [cut, N - cut])
    assert [model.log_likelihood_, model.score(sequences), scored(sequences).log_likelihood] == [wanted] * 3


@pytest.mark.parametrize("spike", [4000.0, -7e8])
def test_a_spike_decides_nothing(spike):
    spiked, holed = X.copy(), X.copy()
    spiked[33], holed[33] = spike, np.nan
    result, clean = emstep.fit_hmm({"x": spiked}), emstep.fit_hmm({"x": holed})
    assert (result.k, result.log_likelihood, has(result, Outliers)) == (2, clean.log_likelihood, True)
    result.save("model.json")
    np.testing.assert_array_equal(emstep.decode_hmm("model.json", {"x": spiked}).states, clean.states)
    assert not has(emstep.fit_hmm({"x": spiked}, 1, family="gaussian"), Outliers)


def test_a_rare_state_is_no_spike():
    values = np.tile(X, 4)
    values[200:206] += 500
    result = emstep.fit_hmm({"x": values}, 3)
    assert np.flatnonzero(result.states == 3).tolist() == list(range(200, 206))


def test_an_off_state():
    on = np.arange(4 * N) // 30 % 2 == 1
    values = on * np.random.default_rng(0).normal(50, 5, 4 * N).round(2)
    for k in 2, None:
        np.testing.assert_array_equal(emstep.fit_hmm({"power": values}, k).states, 1 + on)


def test_differences_of_rounded_values_are_rounded_too():
    changes = np.diff((250 + np.random.default_rng(0).normal(0, 0.4, 600).cumsum()).round(1))
    assert len(np.unique(changes)) > len(np.unique(changes.round(1)))
    found, clean = (emstep.fit_hmm({"change": own}, n_init=4) for own in (changes, changes.round(1)))
    assert (found.k, found.log_likelihood) == (1, pytest.approx(clean.log_likelihood))


def coding_genome():
    """Two long regions that differ in G + C, both made of codons whose three positions differ far more."""
    rng, parts = np.random.default_rng(0), []
    for strong in (0.38, 0.58, 0.38, 0.58):
        purine = np.tile([0.8, 0.5, 0.2], 1000)
        codes = 2 * (rng.random(3000) < strong) + (rng.random(3000) < purine)
        parts.append("".join(np.array(list("TACG"))[codes]))
    return "".join(parts)


def test_a_genome_is_searched_for_regions_and_not_for_codons():
    result = emstep.fit_hmm([coding_genome()])
    assert result.k == 2
    assert abs(np.corrcoef(result.states, np.arange(12_000) // 3000 % 2)[0, 1]) > 0.9


def test_states_that_the_path_shuns_are_decoded_one_by_one(tmp_path):
    start = {"start": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.15, 0.85]], "means": [0, 0.4], "covariances": 1}
    truth = emstep.HMM("gaussian", 2, start=start, max_iter=0).fit(X[:, None])
    rows = truth.sample(3000, random_state=0)[0]
    assert truth.predict(rows).mean() < 0.2
    result = emstep.fit_hmm(rows, 2, start=start, max_iter=0)
    assert has(result, PosteriorDecoding)
    np.testing.assert_array_equal(result.states, truth.predict_proba(rows).argmax(1) + 1)
    result.save("model.json")
    np.testing.assert_array_equal(emstep.decode_hmm("model.json", rows).states, result.states)


def test_the_recipe_for_cpg_islands_finds_those_of_the_usual_definition():
    """Against windows with enough G + C, and CpG near its expected number."""
    path = shared_file("hmm/human_chr16_Z69719.fasta")
    codes = read_fasta(path).codes
    is_pair = np.append((codes[:-1] == 1) & (codes[1:] == 2), False)

    def in_islands(width, gc, ratio):
        c, g, pairs = (np.convolve(own, np.ones(width), "same") for own in (codes == 1, codes == 2, is_pair))
        return np.convolve((c + g >= gc * width) & (width * pairs >= ratio * c * g), np.ones(width), "same") > 0

    found = json.loads(run("fit", path, "--order", 1, "--json", "-o", "out"))
    (island,) = found["island_states"]
    states = pd.read_csv(io.StringIO(run("decode", "out/model.json", path, "--positions")))["state"]
    assert (states[in_islands(500, 0.55, 0.65)] == island).mean() > 0.7  # Takai and Jones (2002)
    assert in_islands(200, 0.5, 0.6)[states == island].mean() > 0.7  # Gardiner-Garden and Frommer (1987)


def test_planted_islands_are_found_in_a_genome_that_has_lost_its_cpg():
    rng, inside = np.random.default_rng(0), np.arange(30_000) % 6000 > 5200
    letters = np.where(inside, *(rng.choice(4, 30_000, p=[0.5 - p, p, p, 0.5 - p]) for p in (0.32, 0.21)))
    is_lost = (letters[:-1] == 1) & (letters[1:] == 2) & ~inside[1:] & (rng.random(29_999) < 0.8)
    letters[1:][is_lost] = 0
    result = emstep.fit_hmm(["".join(np.array(list("ACGT"))[letters])], order=1)
    (island,) = result.profile["island_states"]
    assert ((result.states == island) == inside).mean() > 0.98


@pytest.mark.parametrize(
    ("parts", "spans"),
    [
        ({"chr1.10": 7, **{f"chr1.{i}": 20 for i in range(10)}}, [("chr1", 0, 207)]),
        ({"s.0": 20, "s.1": 20, "s.3": 5, "NC_7.2": 9}, [("NC_7.2", 0, 9), ("s", 0, 40), ("s", 60, 65)]),
        ({"chrX.2": 30}, [("chrX", 10_000, 10_030)]),
    ],
)
def test_split_chromatin_files_are_joined(parts, spans, tmp_path):
    (tmp_path / "in").mkdir()
    for name, n_bins in parts.items():
        (tmp_path / f"in/GM_{name}_binary.txt").write_text(f"GM\t{name}\nA\n" + "1\n" * (n_bins - 1) + "0\n")
    run("fit", "in", "-k", 1, "-o", "out")
    wanted = [[name, 200 * first, 200 * stop] for name, first, stop in spans]
    assert pd.read_csv("out/segments.bed", sep="\t", header=None).values[:, :3].tolist() == wanted
    dense = pd.read_csv("out/dense.bed", sep="\t", header=None, skiprows=1)
    assert dense[[0, 1, 2]].values.tolist() == dense[[0, 6, 7]].values.tolist() == wanted
    assert (tmp_path / "out/dense.bed").read_text().startswith('track name="GM"')
