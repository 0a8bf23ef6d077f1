"""Random sequences with known motifs, for the motif tests."""

from pathlib import Path

import numpy as np

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


def random_texts(rng, n, length, letters="ACGT", p=None):
    return ["".join(row) for row in rng.choice(list(letters), (n, length), p=p)]


def reverse_complement(text):
    return text[::-1].translate(str.maketrans("ACGT", "TGCA"))


def planted(rng, texts, word, share=1.0, mutation=0.0, both_strands=True, letters="ACGT"):
    """`word`, or one of a list of words, in the first `share` of the texts. A dot keeps the letter that is there.

    Returns the new texts and the (sequence, start from 1, strand) of each site.
    """
    texts, sites = list(texts), set()
    for i in range(round(share * len(texts))):
        site = word if isinstance(word, str) else rng.choice(word)
        site = "".join(rng.choice(list(letters)) if c == "." or rng.random() < mutation else c for c in site)
        strand = "-" if both_strands and rng.random() < 0.5 else "+"
        start = int(rng.integers(len(texts[i]) - len(site) + 1))
        texts[i] = (
            texts[i][:start] + (site if strand == "+" else reverse_complement(site)) + texts[i][start + len(site) :]
        )
        sites.add((i, start + 1, strand))
    return texts, sites


def best_letters(motif):
    return motif.alphabet.decode(motif.matrix.argmax(1))


def holds(motif, word):
    return word in best_letters(motif) or (motif.alphabet.nucleic and reverse_complement(word) in best_letters(motif))


def save_fasta(path, texts, names=None):
    names = names or [f"s{i}" for i in range(len(texts))]
    Path(path).write_text("".join(f">{name}\n{text}\n" for name, text in zip(names, texts, strict=True)))
    return path


def simple_case(seed=0, n=40, word="GAGCTAAGGA", **planting):
    rng = np.random.default_rng(seed)
    return planted(rng, random_texts(rng, n, 60), word, **planting)
