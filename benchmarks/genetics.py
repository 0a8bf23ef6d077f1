"""Haplotype frequencies beside haplo.stats and PLINK, and site frequencies beside the time to read the file."""

import gzip
import json
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.harness import SHARED_DATA, Row, best_time, run_r
from emstep import allele_frequencies, haplotype_frequencies
from emstep.data.genotypes import open_genotypes

HLA = [60, 45, 110, 55, 22]  # alleles at A, C, B, DRB1 and DQB1
HAPLO_EM = """
    lapply(list(%s), function(calls) {
        runs <- NULL
        while (NROW(runs) < 3 && sum(runs[, 1]) < 1) {
            set.seed(NROW(runs) + 1)
            began <- Sys.time()
            fit <- haplo.em(calls)
            runs <- rbind(runs, c(as.numeric(Sys.time() - began, units = "secs"), fit$lnlike))
        }
        list(seconds = min(runs[, 1]), log_likelihood = max(runs[, 2]))
    })
"""


def mosaics(n_people, sizes, n_founders, switch, missing=0.0):
    """Each haplotype copies founders of Zipf's frequencies, and may switch founder at each locus. 0 is missing."""
    rng = np.random.default_rng(n_people + len(sizes))
    founders = np.stack([1 + rng.choice(k, n_founders, p=rng.dirichlet(np.full(k, 0.5 + 2 / k))) for k in sizes])
    shares = 1 / np.arange(1, n_founders + 1)
    sources = rng.choice(n_founders, (len(sizes), n_people, 2), p=shares / shares.sum())
    for locus in range(1, len(sizes)):
        sources[locus] = np.where(rng.random((n_people, 2)) < switch, sources[locus], sources[locus - 1])
    calls = np.stack([alleles[chosen] for alleles, chosen in zip(founders, sources, strict=True)], 1)
    calls[rng.random(calls.shape[:2]) < missing] = 0
    return calls


def with_gaps(calls):
    return np.where(calls == 0, np.nan, calls).reshape(len(calls), -1)


def beside_haplo_em(jobs):
    """Whole default fits from the same matrices. The peer's answer is the best of its runs."""
    arrays = {f"calls{i}": calls.reshape(len(calls), -1) for i, calls in enumerate(jobs.values())}
    peers = run_r("haplo.stats", HAPLO_EM % ", ".join(arrays), **arrays)
    haplotype_frequencies(with_gaps(mosaics(50, HLA, 20, 0.1, 0.1)))  # loads the kernels
    for i, (job, calls) in enumerate(jobs.items()):
        seconds, result = best_time(partial(haplotype_frequencies, with_gaps(calls), n_jobs=1))
        if peers is None:
            yield Row(job, seconds, {}, "no peer")
        else:
            gain = result.log_likelihood - peers[i]["log_likelihood"]
            answer = "same" if abs(gain) < 0.01 else f"log-likelihood {gain:+.2f}"
            yield Row(job, seconds, {"haplo.em": peers[i]["seconds"]}, answer, gain > -0.01)


def reference():
    index, jobs = SHARED_DATA / "genetics" / "reference.json", {}
    for case in json.loads(index.read_text()) if index.exists() else ():
        if case["task"] == "haplotypes":
            path = index.with_name(case["file"])
            calls = open_genotypes(path, loci=case["loci"]).whole().calls.transpose(1, 0, 2)
            loci = ", ".join(case["loci"]) if len(case["loci"]) < 6 else f"{len(case['loci'])} SNPs"
            jobs[f"{case['file'].split('.')[0]}: {case['n']:,} people, {loci}"] = calls + 1
    yield from (rows := list(beside_haplo_em(jobs)) if jobs else [])
    if rows and rows[0].peers:
        ours, theirs = geometric_mean(r.seconds for r in rows), geometric_mean(r.peers["haplo.em"] for r in rows)
        yield Row("Geometric mean of the rows above", ours, {"haplo.em": theirs}, "same or better")


def simulated():
    jobs = {
        "100 people, 2 SNPs": mosaics(100, [2] * 2, 10, 0.1),
        "500 people, 5 SNPs": mosaics(500, [2] * 5, 10, 0.05),
        "500 people, 20 SNPs, 5% missing": mosaics(500, [2] * 20, 20, 0.01, 0.05),
        "500 people, 30 SNPs": mosaics(500, [2] * 30, 15, 0.005),
        "200 people, 50 SNPs": mosaics(200, [2] * 50, 10, 0.003),
        "2,000 people, 5 HLA loci": mosaics(2000, HLA, 1000, 0.1),
    }
    return beside_haplo_em({f"Simulated: {job}": calls for job, calls in jobs.items()})


def scaling():
    haplotype_frequencies(mosaics(50, HLA, 20, 0.1))
    for missing in (0, 0.02):
        for n_people in (10_000, 100_000):
            data = with_gaps(mosaics(n_people, HLA, 2000, 0.1, missing))
            tracemalloc.start()  # it slows only the many small allocations of small fits
            seconds, result = best_time(partial(haplotype_frequencies, data, n_jobs=1), 1)
            megabytes = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            job = f"Simulated: {n_people:,} people, 5 HLA loci, {missing:.0%} missing"
            yield Row(job, seconds, {}, f"converged; arrays peak at {megabytes:.0f} MB", result.converged)


def command_line():
    """Whole processes, from a file to the answer."""

    def timed(*words):
        return best_time(lambda: subprocess.run(words, cwd=folder, check=True, capture_output=True).stdout, 3, 3.0)

    calls = mosaics(1000, [2] * 20, 20, 0.01).reshape(1000, -1)
    script = "x <- haplo.stats::haplo.em(read.csv('snps.csv')); cat(x$lnlike)"
    with tempfile.TemporaryDirectory() as folder:
        header = ",".join(f"s{i}_{side}" for i in range(20) for side in (1, 2))
        np.savetxt(Path(folder, "snps.csv"), calls, "%d", ",", header=header, comments="")
        seconds, ours = timed(sys.executable, "-m", "emstep", "haplotypes", "snps.csv", "--json", "--threads", "1")
        if run_r("haplo.stats", "list(1)") is not None:
            peer, theirs = timed("Rscript", "-e", script)
            agrees = json.loads(ours)["log_likelihood"] > float(theirs) - 0.01
            yield Row("Command line: 1,000 people, 20 SNPs", seconds, {"haplo.em": peer}, "same or better", agrees)
        if shutil.which("plink1.9"):
            two = mosaics(1000, [2, 2], 100, 0.1).reshape(1000, -1)
            Path(folder, "x.ped").write_text(
                "".join(f"f p{i} 0 0 0 1 {' '.join(map(str, row))}\n" for i, row in enumerate(two))
            )
            Path(folder, "x.map").write_text("1 a 0 1\n1 b 0 2\n")
            seconds, ours = timed(sys.executable, "-m", "emstep", "haplotypes", "x.ped", "--json", "--threads", "1")
            peer, theirs = timed("plink1.9", "--file", "x", "--ld", "a", "b", "--memory", "100", "--threads", "1")
            agrees = abs(json.loads(ours)["linkage"]["r2"][0][1] - float(theirs.split(b"R-sq =")[1].split()[0])) < 1e-4
            yield Row("Command line: r2 of two SNPs", seconds, {"PLINK 1.9": peer}, agrees=agrees)


def low_depth_vcf(path, n_people, n_sites):
    """Calls and likelihoods from two reads a person. Five hundred sites are simulated, and then repeated."""
    rng = np.random.default_rng(0)
    shares = rng.binomial(2, rng.beta(0.5, 1.5, (500, 1)), (500, n_people)) * 0.49 + 0.01
    logs = np.stack([rng.poisson(2 * (1 - shares)), rng.poisson(2 * shares)], 2) @ np.log10(
        [[0.99, 0.5, 0.01], [0.01, 0.5, 0.99]]
    )
    phred = np.rint(10 * (logs.max(2, keepdims=True) - logs)).astype(int).tolist()
    calls = ["0/0", "0/1", "1/1"]
    rows = ["\t".join(f"{calls[own.index(0)]}:{own[0]},{own[1]},{own[2]}" for own in site) for site in phred]
    tags = ['GT,Number=1,Type=String,Description=""', 'PL,Number=G,Type=Integer,Description=""']
    header = ["##fileformat=VCFv4.2", "##contig=<ID=1>", *(f"##FORMAT=<ID={tag}>" for tag in tags)]
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *map(str, range(n_people))]
    body = "".join(f"1\t{i + 1}\t.\tA\tG\t.\t.\t.\tGT:PL\t{row}\n" for i, row in enumerate(rows))
    start = gzip.compress("\n".join([*header, "\t".join(columns), ""]).encode())
    path.write_bytes(start + gzip.compress(body.encode(), 4) * (n_sites // 500))


def sites(n_sites=100_000):
    """The whole job, with its CSV file, against cyvcf2 only reading the likelihoods."""
    from cyvcf2 import VCF

    def job():
        result = allele_frequencies(path)
        result.files()["frequencies.csv"](path.with_name("frequencies.csv"))
        return result

    with tempfile.TemporaryDirectory() as folder:
        low_depth_vcf(path := Path(folder, "x.vcf.gz"), 10, 500)
        job()  # loads the kernels
        low_depth_vcf(path, 1000, n_sites)
        seconds, result = best_time(job, 1)
        peer, n_read = best_time(lambda: sum(variant.format("PL") is not None for variant in VCF(str(path))), 1)
    name = f"Site frequencies from likelihoods: 1,000 people, {n_sites:,} sites"
    yield Row(name, seconds, {"cyvcf2, reading only": peer}, "with errors and tests", result.n_sites == n_read)


def pair_probabilities():
    """How often a pair with probability 0.95 or more is the true one. The aim is 93%."""
    jobs = {
        "1,000 people, 5 HLA loci": (mosaics(1000, HLA, 1500, 0.15), 0),
        "150 people, 4 HLA loci": (mosaics(150, HLA[:4], 300, 0.2), 0),
        "600 people, 3 HLA loci, 5% missing": (mosaics(600, HLA[:3], 200, 0.1), 0.05),
        "300 people, 2 HLA loci, weakly linked": (mosaics(300, [30, 40], 100, 0.8), 0),
        "400 people, 12 SNPs": (mosaics(400, [2] * 12, 30, 0.1), 0),
        "300 people, 25 SNPs, 5% missing": (mosaics(300, [2] * 25, 20, 0.02), 0.05),
    }
    for job, (calls, missing) in jobs.items():
        hidden = np.random.default_rng(0).random((*calls.shape[:2], 1)) < missing
        seconds, result = best_time(partial(haplotype_frequencies, with_gaps(calls * ~hidden), n_jobs=1), 1)
        truth = [{"~".join(map(str, own)) for own in person.T} for person in calls]
        _, first, second, probability = result.pairs
        right = np.array([{a, b} == own for a, b, own in zip(first, second, truth, strict=True)])[probability >= 0.95]
        yield Row(job, seconds, {}, f"{len(right) / len(calls):.0%} sure, of which {right.mean():.1%} right")


JOBS = {
    "pair_probabilities": pair_probabilities,
    "sites": sites,
    "reference": reference,
    "simulated": simulated,
    "scaling": scaling,
    "command_line": command_line,
}
