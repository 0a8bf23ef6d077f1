"""Small files under the names that the manual's commands use."""

import gzip

import numpy as np
from planting import random_texts


def _fasta(texts):
    return "".join(f">s{i}\n{text}\n" for i, text in enumerate(texts))


def _csv(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])


def _vcf(alleles):
    fields = ["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *(f"p{i}" for i in range(alleles.shape[1]))]
    lines = ["##fileformat=VCFv4.2", "##contig=<ID=20>", '##FORMAT=<ID=GT,Number=1,Type=String,Description="">']
    lines.append("\t".join(fields))
    for i, site in enumerate(alleles):
        lines.append("\t".join([f"20\t{2_000_100 + i}\trs{i}\tA\tG\t.\t.\t.\tGT", *(f"{a}/{b}" for a, b in site)]))
    return "\n".join(lines) + "\n"


def write_example_inputs(folder):
    rng = np.random.default_rng(0)

    def dna(n, letters="ACGT"):
        return random_texts(rng, 1, n, letters)[0]

    genome = _fasta([dna(2000, "AAATTTCG") + dna(1000, "ATCCCGGG")])
    peaks = _fasta(dna(i % 40) + "TGACGTCATC" + dna(40 - i % 40) for i in range(60))
    state = rng.integers(2, size=10).repeat(20)
    steps = (rng.normal(size=200) + 5 * state).round(2)
    marks = (rng.random((200, 4)) < 0.1 + 0.8 * state[:, None]).astype(int)
    hla = rng.choice(["01:01", "02:01", "03:01"], (40, 6))
    texts = {
        **dict.fromkeys(["genome.fasta", "genome.fasta.gz", "genome.fa.gz", "other.fasta"], genome),
        **dict.fromkeys(["peaks.fa", "peaks.fa.gz", "peaks.fasta"], peaks),
        "hg38.fa": ">chr1\n" + "".join(dna(300) + "TGACGTCATC" + dna(290) for _ in range(40)) + "\n",
        "peaks.narrowPeak": "".join(
            f"chr1\t{600 * i + 200}\t{600 * i + 400}\t.\t0\t.\t9\t9\t9\t100\n" for i in range(40)
        ),
        "known.jaspar": ">M1 CREB\n"
        + "".join(f"{c} {[9 * (w == c) for w in 'TGACGTCA']}\n".replace(",", "") for c in "ACGT"),
        "promoters.fa": _fasta(dna(10) + "TTGACA" + dna(16 + i % 3) + "TATAAT" + dna(10) for i in range(40)),
        "data.csv": _csv(["x", "y"], zip(steps, [*rng.normal(size=199).round(2), "NA"], strict=True)),
        "tracks.csv": _csv(["animal", "step"], zip(["fox"] * 100 + ["hare"] * 100, steps, strict=True)),
        "binarised/K562_chr1_binary.txt": "K562\tchr1\n" + _csv("abcd", marks).replace(",", "\t"),
        "moths.csv": _csv(["phenotype", "count"], [("C", 85), ("I", 196), ("T", 341)]),
        "donors.csv": _csv(["region", "group"], zip(["north", "south"] * 50, dna(100, "AABOOO"), strict=True)),
        "hla.csv": _csv(["A_1", "A_2", "B_1", "B_2", "DRB1_1", "DRB1_2"], hla),
        "beetles.gen": "Beetles\nlocA\nlocB\n" + "Pop\na, 120124 201201\nb, 124124 201205\n" * 2,
        "populations.csv": _csv(["sample", "population"], ((f"p{i}", ["north", "south"][i % 2]) for i in range(30))),
        "cohort.vcf.gz": _vcf(rng.integers(2, size=(4, 30, 2))),
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
