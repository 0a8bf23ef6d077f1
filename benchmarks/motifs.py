"""Motif discovery against MEME's and STREME's recorded CPU times, scanning against memelite, and accuracy.

MEME cannot be installed from a package, so its times and STREME's come with the reference data: one run each of
version 5.4.1 on one core of this kind of machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyfaidx
from click.testing import CliRunner

import emstep
from benchmarks.harness import SHARED_DATA, Row, best_time
from emstep.data.fasta import read_fasta
from emstep.data.sequences import DNA, Sequences
from emstep.motifs.discovery.shuffle import shuffled
from emstep.motifs.known.database import to_database
from emstep.motifs.search.similarity import MatrixSet
from emstep.program import main

DATA = SHARED_DATA / "motifs"
PEAK_OPTIONS = {"min_width": 6, "max_width": 20, "n_jobs": 1}
RECOVERED = 0.8


def cases():
    return json.loads((DATA / "reference.json").read_text()) if DATA.exists() else []


def similarity(found, expected):
    """The best cosine over the expected motif's columns."""
    matrix_set = MatrixSet(np.full(expected.shape[1], 1 / expected.shape[1]), expected.shape[1] == 4)
    matrix_set.add(found)
    return matrix_set.similarity(expected)


def expected_matrix(name):
    block = (DATA / "expected.meme").read_text().split(f"MOTIF {name}")[1].split("MOTIF")[0]
    return np.loadtxt(block.strip("\n ").split("matrix:")[1].splitlines()[1:])


def peak_row(case, n_motifs, peers):
    """Timed as a whole process, as the peers were."""
    found = emstep.discover_motifs(DATA / case["file"], n_motifs, **PEAK_OPTIONS)
    words = "motifs", DATA / case["file"], "-n", n_motifs, "--min-width", 6, "--max-width", 20, "--threads", 1
    seconds = min(whole_process(*words)[0] for _ in range(2))
    best = max(similarity(motif.matrix, expected_matrix(case["expected"][0])) for motif in found[: case["within_top"]])
    agrees = best >= RECOVERED or n_motifs < case["within_top"]  # there MEME's first motif is another one too
    job = f"{n_motifs} in {case['file'].split('.')[0]}, whole process"
    return Row(job, seconds, peers, f"{found[0].consensus}; cosine with JASPAR {best:.2f}", agrees)


def one_motif():
    for case in cases():
        if case["sequences"] == 250:
            yield peak_row(case, 1, {"MEME": case["meme"]["cpu_s_1motif"]})


def three_motifs():
    for case in cases():
        if case["task"] == "peaks" and case["sequences"] >= 500:
            yield peak_row(case, 3, {"STREME": case["streme"]["cpu_s"]})


def classic():
    seconds = meme_seconds = 0.0
    answers, agrees = [], True
    for case in cases():
        if case["task"] == "classic":
            words = ["meme", str(DATA / case["file"]), *case["flags"].split(), "-text", "-p", "1"]
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            taken = min(whole_process(*words)[0] for _ in range(2))
            evalue = result.stdout.split("E-value = ")[1].split()[0]
            seconds, meme_seconds = seconds + taken, meme_seconds + case["meme"]["cpu_s"]
            answers.append(f"{float(evalue):.1e} (MEME {float(case['meme']['evalue']):.1e})")
            agrees &= float(evalue) <= 10 * float(case["meme"]["evalue"])
    if answers:
        yield Row(
            "crp0, lipocalin and INO, MEME's flags, whole process",
            seconds,
            {"MEME": meme_seconds},
            "E " + ", ".join(answers),
            agrees,
        )


def random_dna(n, length, rng):
    codes = rng.choice(4, n * length, p=[0.29, 0.21, 0.21, 0.29]).astype(np.uint8)
    return Sequences(DNA, [f"s{i}" for i in range(n)], codes, length * np.arange(n + 1))


def plant(sequences, rng, width, strength, share, gaps=None):
    """A random motif whose columns give their own base with probability `strength`, in a share of the sequences."""
    matrix = np.where(np.eye(4)[rng.integers(4, size=width)], strength, (1 - strength) / 3)
    for i in rng.permutation(len(sequences))[: round(share * len(sequences))]:
        site = (rng.random((width, 1)) > matrix.cumsum(1)).sum(1)
        places = np.arange(width) + (np.arange(width) >= width // 2) * (rng.choice(gaps) if gaps else 0)
        codes = sequences[i]
        start = rng.integers(len(codes) - places[-1])
        if rng.random() < 0.5:
            codes[start + places] = site
        else:
            codes[start + places[-1] - places] = 3 - site
    return matrix


def scaling():
    for n in (10_000, 100_000):
        sequences, rng = random_dna(n, 101, np.random.default_rng(n)), np.random.default_rng(0)
        truths = [plant(sequences, rng, width, 0.9, share) for width, share in ((10, 0.05), (14, 0.2), (8, 0.6))]
        seconds, found = best_time(lambda s=sequences: emstep.discover_motifs(s, 3, **PEAK_OPTIONS), 2)
        agrees = all(max(similarity(motif.matrix, truth) for motif in found) > 0.95 for truth in truths)
        answer = f"{1e6 * seconds / n:.0f} µs a sequence; {sum(motif.n_sites for motif in found):,} sites"
        yield Row(f"3 planted in {n:,} x 101", seconds, {}, answer, agrees)


def recovery_row(width, strength, gaps=None, n_sets=5):
    """Sets, of five, in which the first motif is the planted one (and in which it is also called significant)."""
    cells, seconds, gap = [], [], gaps and (gaps[0], gaps[-1])
    for share in (1.0, 0.5, 0.2, 0.1, 0.05, 0.02):
        n_found = n_significant = 0
        for seed in range(n_sets):
            rng = np.random.default_rng([seed, width, round(100 * strength), round(100 * share)])
            sequences = random_dna(500, 100, rng)
            truth = plant(sequences, rng, width, strength, share, gaps)
            taken, found = best_time(lambda s=sequences: emstep.discover_motifs(s, 1, gap=gap, n_jobs=1), 1)
            recovered = similarity(found[0].fit.params.matrix, truth) >= RECOVERED
            n_found, n_significant = n_found + recovered, n_significant + (recovered and found[0].significant)
            seconds.append(taken)
        cells.append(f"{share:.0%}: {n_found} ({n_significant})")
        if not n_found:
            break
    job = f"planted in 500 x 100: width {width}{', gap 4-8' if gaps else ''}, strength {strength}"
    return Row(job, float(np.median(seconds)), {}, "; ".join(cells), strength < 1 or cells[0].endswith(f"({n_sets})"))


def recovery():
    for width, gaps in ((6, None), (10, None), (16, None), (12, (4, 5, 6, 7, 8))):
        for strength in (1.0, 0.85, 0.7):
            yield recovery_row(width, strength, gaps)


def false_alarm(n_sequences, seed):
    """The seconds that a default search of shuffled peaks takes, and whether it calls a motif significant."""
    files = [DATA / case["file"] for case in cases() if case["sequences"] == 250]
    peaks = shuffled(read_fasta(files[seed % len(files)]).part(0, n_sequences), 1, np.random.default_rng(seed))
    seconds, found = best_time(lambda: emstep.discover_motifs(peaks, n_jobs=1), 1)
    return seconds, any(motif.significant for motif in found)


def shuffled_peaks(n_sets=25):
    for n_sequences in (250, 40) if cases() else ():
        seconds, alarms = zip(*(false_alarm(n_sequences, seed) for seed in range(n_sets)), strict=True)
        answer = f"a significant motif in {sum(alarms)} of {n_sets}"
        yield Row(
            f"{n_sequences} shuffled peaks, defaults", float(np.median(seconds)), {}, answer, sum(alarms) <= n_sets / 20
        )


def random_genomic(n_sets=50):
    """Sets of 100 to 1,500 windows of the human genome, half of them with as many others for a control."""
    if files := [DATA / case["control"] for case in cases() if case.get("kind") == "diluted" and case["control"]]:
        windows, seconds, n_alarms = Sequences.joined([read_fasta(file) for file in files]), [], 0
        for seed in range(n_sets):
            n, order = (
                (100, 250, 500, 1000, 1500)[seed % 5],
                np.random.default_rng(1000 + seed).permutation(len(windows)),
            )
            sets = {
                "sequences": windows.take(order[:n]),
                "control": windows.take(order[n : 2 * n]) if seed % 2 else None,
            }
            taken, found = best_time(lambda sets=sets: emstep.discover_motifs(**sets, n_jobs=1), 1)
            seconds.append(taken)
            n_alarms += any(motif.significant and not motif.repeat for motif in found)
        answer = f"a significant motif that is no repeat in {n_alarms} of {n_sets}"
        yield Row("random human windows, defaults", float(np.median(seconds)), {}, answer, n_alarms <= n_sets / 50)


def scanning():
    import numba
    from memelite import fimo

    numba.set_num_threads(1)
    rng = np.random.default_rng(0)
    for n_motifs, n_sequences, length in ((1, 1, 50_000_000), (20, 4, 5_000_000), (200, 20_000, 101), (800, 1000, 101)):
        matrices = {
            f"m{k}": 0.98 * rng.dirichlet(np.full(4, 0.35), rng.integers(8, 21)) + 0.005 for k in range(n_motifs)
        }
        sequences = random_dna(n_sequences, length, rng)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sequences.fa")
            with path.open("w") as file:
                for i, name in enumerate(sequences.names):
                    text = sequences.text(i)
                    file.write("\n".join([f">{name}", *(text[p : p + 60] for p in range(0, length, 60)), ""]))
            turned = {name: matrix.T.copy() for name, matrix in matrices.items()}
            fimo({"m0": turned["m0"]}, str(path))
            peer_seconds, tables = best_time(lambda m=turned, path=path: fimo(m, str(path)), 3)
            seconds, hits = best_time(
                lambda m=matrices, path=path: emstep.scan_motifs(m, path, pseudocount=0, n_jobs=1).to_pandas(), 3
            )
        theirs = {row for t in tables for row in zip(t.motif_name, t.sequence_name, t.start + 1, t.strand, strict=True)}
        ours = set(zip(hits.motif_id, hits.sequence_name, hits.start, hits.strand, strict=True))
        shared = len(ours & theirs) / len(ours | theirs)
        answer = f"{len(ours):,} hits, {shared:.0%} shared (memelite rounds scores to 0.1 bit)"
        yield Row(
            f"scan {n_motifs} over {n_sequences:,} x {length:,}, file to data frame",
            seconds,
            {"memelite": peer_seconds},
            answer,
            shared > 0.8,
        )


def noisy_queries(known, n, rng):
    """Like discovered motifs: 30 sites of a known one, with some ends cut or padded, on either strand."""
    for k in rng.choice(len(known), n, replace=False):
        matrix = np.array([rng.multinomial(30, 0.9 * row + 0.025) for row in known[k].matrix]) / 30
        matrix = np.vstack(
            [rng.dirichlet(np.full(4, 8), rng.integers(3)), matrix[: max(len(matrix) - rng.integers(3), 6)]]
        )
        yield matrix[::-1, ::-1].copy() if rng.random() < 0.5 else matrix


def matching():
    from memelite import tomtom

    known = to_database("jaspar").motifs
    queries = list(noisy_queries(known, 1000, np.random.default_rng(0)))
    turned, targets = [matrix.T.copy() for matrix in queries], [motif.matrix.T.copy() for motif in known]
    places, ours = (
        {motif.name: k for k, motif in enumerate(known)},
        emstep.match_motifs(queries, known, threshold=1, top=1),
    )
    p_values = np.asarray(tomtom(turned, targets, n_jobs=1)[0])
    share = np.mean([row[places[matches[0].id]] == row.min() for row, matches in zip(p_values, ours, strict=True)])
    peer_seconds = best_time(lambda: tomtom(turned[:100], targets, n_jobs=1))[0]
    seconds = best_time(lambda: emstep.match_motifs(queries[:100], known, top=10, n_jobs=1))[0]
    job = f"match 100 against the {len(known):,} of JASPAR CORE"
    yield Row(job, seconds, {"memelite": peer_seconds}, f"the same best match for {share:.1%} of 1,000", share >= 0.95)


def whole_process(*words):
    """Seconds, peak bytes and standard output of one command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "emstep", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - began, 1024 * usage.ru_maxrss, output


def hard_sets():
    """Start-up included, as it is in STREME's times."""
    ours, theirs = [], []
    for case in (case for case in cases() if case["task"] == "hard"):
        control = ["--control", DATA / case["control"]] if case["control"] else []
        words = "motifs", DATA / case["file"], *control, "-n", 5, "--format", "meme", "--threads", 1
        ours.append(min(whole_process(*words)[0] for _ in range(2)))
        theirs.append(case["streme"]["cpu_s"])
    if ours:
        least = min(np.divide(theirs, ours))
        job = f"5 in each of {len(ours)} hard sets, whole process (recorded peer)"
        yield Row(job, sum(ours), {"STREME": sum(theirs)}, f"the least ratio of a set is {least:.1f}", least > 1)


def write_genome(folder, n_letters=3_000_000_000, n_peaks=50_000):
    """24 chromosomes whose GC content varies by the 10,000 letters, with a motif near 60% of the summits."""
    rng, length = np.random.default_rng(0), n_letters // 24 // 10_000 * 10_000
    matrix = next(motif.matrix for motif in to_database("jaspar").motifs if motif.alt_name == "HNF4A")
    with open(folder / "genome.fa", "wb") as genome, open(folder / "peaks.narrowPeak", "w") as peaks:
        for number in range(1, 25):
            gc = (256 * rng.beta(16, 23, (length // 10_000, 1))).astype(np.uint8)
            draws = np.frombuffer(rng.bytes(length), np.uint8).reshape(len(gc), -1)
            letters = np.frombuffer(b"ATCG", np.uint8)[(2 * (draws < gc).view(np.uint8) | draws & 1).ravel()]
            for summit in np.sort(rng.integers(500, length - 500, -(-n_peaks // 24))):
                if rng.random() < 0.6:
                    site = (rng.random((len(matrix), 1)) > matrix.cumsum(1)).sum(1).clip(0, 3)
                    site = site if rng.random() < 0.5 else 3 - site[::-1]
                    letters[summit + int(rng.normal(-7, 15)) :][: len(site)] = np.frombuffer(b"ACGT", np.uint8)[site]
                peaks.write(f"chr{number}\t{summit - 150}\t{summit + 200}\t.\t0\t.\t1\t1\t1\t150\n")
            genome.write(b">chr%d\n" % number)
            np.pad(letters.reshape(-1, 50), ((0, 0), (0, 1)), constant_values=10).tofile(genome)
    pyfaidx.Faidx(folder / "genome.fa").close()


def genome_peaks():
    with tempfile.TemporaryDirectory() as name:
        write_genome(folder := Path(name))
        words = "motifs", folder / "peaks.narrowPeak", "--genome", folder / "genome.fa", "-o", folder / "out", "--json"
        seconds, memory, output = whole_process(*words)
    best = json.loads(output)["motifs"][0]["matches"][0]["name"]
    job = "50,000 peaks of 3 billion letters to named motifs and a report, whole process"
    yield Row(job, seconds, {}, f"{best}; {memory / 1e6:.0f} MB", best.upper().startswith("HNF4"))


JOBS = {
    "one": one_motif,
    "three": three_motifs,
    "classic": classic,
    "scaling": scaling,
    "hard": hard_sets,
    "genome": genome_peaks,
    "scan": scanning,
    "match": matching,
    "recovery": recovery,
    "shuffled": shuffled_peaks,
    "genomic": random_genomic,
}
