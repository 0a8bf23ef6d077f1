"""Peaks on a genome."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from Bio import bgzf
from planting import random_texts, reverse_complement

from emstep import InputError, discover_motifs
from emstep.data.sequences import DNA
from emstep.motifs.peaks import windows
from emstep.motifs.peaks.inputs import job_input

WORD = "GAGCTAAGGA"
LENGTH = 150_000


@pytest.fixture(scope="module")
def genome():
    """Chromosomes with GC-rich islands, lower case and a run of N, and peaks whose sites lie in the islands."""
    rng, chromosomes, peaks, sites = np.random.default_rng(0), {}, [], set()
    for name in ("chr1", "chr2"):
        gc = np.where(np.arange(LENGTH // 500) % 3, 0.35, 0.62)
        text = list("".join(random_texts(rng, 1, 500, p=np.array([1 - g, g, g, 1 - g]) / 2)[0] for g in gc))
        for summit in range(250, LENGTH - 3000, 1500):
            start, strand = summit + int(rng.integers(-20, 10)), rng.choice(["+", "-"])
            text[start : start + 10] = WORD if strand == "+" else reverse_complement(WORD)
            peaks.append((name, summit - 60, summit + 200, ".", 0, ".", 1.5, 2, 3, 60))
            sites.add((name, start + 1, start + 10, strand))
        chromosomes[name] = (
            "".join(text[:1000]) + "".join(text[1000:2000]).lower() + "".join(text[2000:-1000]) + "N" * 1000
        )
    return chromosomes, peaks, sites


def fasta_of(chromosomes):
    lines = [
        [f">{name} more", *(text[p : p + 60] for p in range(0, len(text), 60))] for name, text in chromosomes.items()
    ]
    return "".join(line + "\n" for record in lines for line in record)


def two_bit_of(chromosomes):
    """As in UCSC's description of the format."""

    def blocks(flags):
        edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
        return np.array([len(edges) // 2, *edges[::2], *(edges[1::2] - edges[::2])], "<u4").tobytes()

    index, records = b"", b""
    first = 16 + sum(len(name) + 5 for name in chromosomes)
    for name, text in chromosomes.items():
        index += bytes([len(name)]) + name.encode() + struct.pack("<I", first + len(records))
        letters = np.array(list(text))
        codes = np.array(["TCAG".find(letter) % 4 for letter in text.upper()]).reshape(-1, 4) @ [64, 16, 4, 1]
        records += struct.pack("<I", len(text)) + blocks(letters == "N") + blocks(np.char.islower(letters))
        records += bytes(4) + codes.astype(np.uint8).tobytes()
    return struct.pack("<4I", 0x1A412743, 0, len(chromosomes), 0) + index + records


def bed_of(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def files(genome, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.fa").write_text(fasta_of(genome[0]))
    Path("p.narrowPeak").write_text(bed_of(genome[1]))


def cut(peaks, genome="g.fa", window=None, mask_lower=False, control="shuffles"):
    return job_input(peaks, control, None, genome, window, mask_lower, 0)


def texts_of(sequences):
    return [sequences.text(i) for i in range(len(sequences))]


def test_sites_come_back_in_genome_coordinates(run, genome, files):
    Path("m.jaspar").write_text(
        ">M1 Factor\n" + "".join(f"{c} [ {' '.join(str(9 * (w == c)) for w in WORD)} ]\n" for c in "ACGT")
    )
    printed = run("motifs", "p.narrowPeak", "--genome", "g.fa", "--known", "m.jaspar", "--json", "-o", "out").stdout
    (motif,) = json.loads(printed)["motifs"]
    assert (motif["consensus"], motif["significant"], motif["matches"][0]["name"]) == (WORD, True, "Factor")
    table, bed = pd.read_csv("out/sites.tsv", sep="\t"), pd.read_csv("out/sites.bed", sep="\t", header=None)
    assert set(zip(table.sequence_name, table.start, table.stop, table.strand, strict=True)) == genome[2]
    assert set(zip(bed[0], bed[1] + 1, bed[2], bed[5], strict=True)) == genome[2]
    assert "aligned with its best match, Factor" in Path("out/report.html").read_text()
    scanned = run("scan", "m.jaspar", "p.narrowPeak", "--genome", "g.fa", "--threshold", 2e-6).stdout
    rows = [line.split("\t") for line in scanned.splitlines()[1:] if line[:1] == "M"]
    assert {(row[2], int(row[3]), int(row[4]), row[5]) for row in rows} == genome[2]


@pytest.mark.parametrize("mask_lower", [False, True])
def test_every_form_of_genome_gives_the_same_windows(genome, files, mask_lower):
    chromosomes, peaks, _ = genome
    Path("g.2bit").write_bytes(two_bit_of(chromosomes))
    Path("crlf.fa").write_bytes(fasta_of(chromosomes).replace("\n", "\r\n").encode())
    with bgzf.BgzfWriter("g.fa.gz") as packed:
        packed.write(fasta_of(chromosomes))
    expected = [chromosomes[name][start + 10 : start + 110] for name, start, *_ in peaks]
    expected = ["".join("N" if mask_lower and c.islower() else c.upper() for c in text) for text in expected]
    for name in ("g.fa", "g.2bit", "crlf.fa", "g.fa.gz"):
        assert texts_of(cut("p.narrowPeak", name, mask_lower=mask_lower).sequences) == expected


def test_every_form_of_peaks_gives_the_same_windows(genome, files):
    peaks, expected = genome[1], texts_of(cut("p.narrowPeak").sequences)
    summits = [(name, start + 60, start + 61) for name, start, *_ in peaks]
    macs = [(name, start + 1, end, end - start, start + 61) for name, start, end, *_ in peaks]
    forms = [
        "\ufefftrack name=x\nbrowser position chr1\n# note\n" + bed_of(peaks).replace("\n", "\r\n") + "\n",
        bed_of(summits).replace("\t", " "),
        bed_of((f'"{name}"', *middle, float(summit)) for name, *middle, summit in peaks),
        "# MACS\n\nchr\tstart\tend\tlength\tabs_summit\n" + bed_of(macs),
        bed_of(peaks).replace("chr", ""),
    ]
    for text in forms:
        Path("p.gz").write_bytes(gzip.compress(text.encode()))
        sequences, _, notes = cut("p.gz")
        assert texts_of(sequences) == expected
    assert sequences.names[0] == "1:200-300"
    assert windows.ChromosomesRenamed in map(type, notes)
    assert texts_of(cut(pd.DataFrame(peaks)).sequences) == texts_of(cut(summits).sequences) == expected


def test_windows_follow_the_strand_and_stop_at_the_ends(genome, files):
    text = genome[0]["chr1"]
    rows = [
        ("chr1", 0, 40, ".", 0, "+"),
        ("chr1", 300, 500, ".", 0, "-"),
        ("chr1", LENGTH - 30, LENGTH + 10, ".", 0, "+"),
    ]
    assert texts_of(cut(rows).sequences) == [text[:120], reverse_complement(text[300:500]), "N" * 110]
    assert texts_of(cut(rows, window=0).sequences)[0] == text[:40]
    stranded = [(name, start - 20, stop + 20, ".", 0, strand) for name, start, stop, strand in genome[2]]
    found = discover_motifs(stranded, 1, genome="g.fa", alphabet="rna")
    assert found[0].consensus == WORD.replace("T", "U")
    assert {(hit.sequence_name, hit.start, hit.stop, hit.strand) for hit in found.sites} == genome[2]


def test_the_control_matches_the_peaks_gc_and_avoids_them(genome, files):
    sequences, control, _ = cut("p.narrowPeak", control=None)
    own, drawn = (
        [(text.count("G") + text.count("C")) / 100 for text in texts_of(each)] for each in (sequences, control)
    )
    assert np.mean(own) > 0.57
    np.testing.assert_allclose(np.percentile(drawn, [25, 50, 75]), np.percentile(own, [25, 50, 75]), atol=0.03)
    assert len(set(texts_of(control))) == len(control) > len(sequences) / 2
    for text in texts_of(control):
        name = next(name for name, letters in genome[0].items() if text in letters.upper())
        start = genome[0][name].upper().index(text)
        assert not any(name == other and first < start + 100 and start < end for other, first, end, *_ in genome[1])
    assert len(cut("p.narrowPeak", control=[("chr2", 600, 900), ("chr2", 900, 950)]).control.codes) == 200


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [("chr1", 5, 90), ("chr1", LENGTH + 5, LENGTH + 90)],
            "line 2: chr1:150005-150090 lies past the end.*another assembly",
        ),
        ([("chr1", 5, 90), ("scaffold_9", 5, 90)], "1 peak on scaffold_9, which g.fa does not have: it has chr1, chr2"),
        ([("chr1", 5, 90), ("chr1", 90, 5)], "line 2: expected a chromosome, a start and a later end"),
        ([("chr1", "5,000", 9000)], "line 1: expected"),
        ([(">chr1",), ("ACGT",)], "is FASTA"),
        ([], "has no peaks"),
    ],
)
def test_bad_peaks_are_told_their_line(files, rows, message):
    Path("bad.bed").write_text(bed_of(rows))
    with pytest.raises(InputError, match=message):
        cut("bad.bed")


def test_other_troubles_are_named(run, genome, files):
    notes = cut([*genome[1], ("chrUn", 5, 90), *[("chr1", LENGTH - 600, LENGTH - 500)] * 9]).notes
    assert {windows.PeaksLeftOut, windows.OtherAssembly} <= set(map(type, notes))
    Path("plain.fa.gz").write_bytes(gzip.compress(b">chr1\nACGT\n"))
    assert "bgzip" in run("motifs", "p.narrowPeak", "--genome", "plain.fa.gz", status=2).stderr
    assert "--genome" in run("motifs", "p.narrowPeak", status=2).stderr
    everywhere = [(name, 0, LENGTH) for name in genome[0]]
    sequences, control, notes = cut(everywhere, control=None)
    assert (sequences.alphabet, control, type(notes[-1])) == (DNA, None, windows.ControlUnmatched)
