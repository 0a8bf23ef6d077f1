"""Simulated people of known ancestry, and the files that hold them."""

from pathlib import Path

import numpy as np


def simulate(rng, n_people=60, n_sites=600, k=3, fst=0.3):
    """Ancestry (people, k), frequencies (sites, k) and copies (sites, people). The first two thirds are unmixed."""
    ancestral = rng.uniform(0.15, 0.85, (n_sites, 1))
    frequencies = rng.beta(*(own * (1 - fst) / fst for own in (ancestral, 1 - ancestral)), (n_sites, k))
    ancestry = rng.dirichlet(np.ones(k), n_people)
    ancestry[: 2 * n_people // 3] = np.eye(k)[np.arange(2 * n_people // 3) % k]
    return ancestry, frequencies, rng.binomial(2, (frequencies @ ancestry.T).clip(0, 1))


def write_bed(path, copies, alleles=None, names=None):
    """`copies` of each site's first allele in the .bim file; -1 is missing."""
    path, (n_sites, n_people) = Path(path), copies.shape
    codes = np.pad(np.array([3, 2, 0, 1])[copies], ((0, 0), (0, -n_people % 4)))
    path.write_bytes(b"\x6c\x1b\x01" + (codes.reshape(n_sites, -1, 4) @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
    path.with_suffix(".fam").write_text("".join(f"f{i} p{i} 0 0 0 -9\n" for i in range(n_people)))
    sites = zip(names or [f"rs{j}" for j in range(n_sites)], alleles or ["GA"] * n_sites, strict=True)
    lines = (f"scaffold_7 {name} 0 {j + 1} {own[0]} {own[1]}\n" for j, (name, own) in enumerate(sites))
    path.with_suffix(".bim").write_text("".join(lines))
    return path


def write_vcf(path, sites, keys="GT"):
    """Each site is its ALT alleles and its people's cells."""
    people = "\t".join(f"p{i}" for i in range(len(sites[0][1])))
    lines = ["##fileformat=VCFv4.2", f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{people}"]
    lines += [
        "\t".join(["1", f"{j + 1}", f"rs{j}", "A", alt, *"...", keys, *own]) for j, (alt, own) in enumerate(sites)
    ]
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def as_calls(copies):
    return [("G", [("0/0", "0/1", "1/1", "./.")[count] for count in site]) for site in copies]


def in_order_of(truth, ancestry):
    """The order of the fitted populations that matches the true ones."""
    return (truth.T @ ancestry).argmax(1)
