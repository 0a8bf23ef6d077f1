import gzip
from itertools import product

import numpy as np
import pytest
from Bio import motifs as biopython_motifs
from kit import shared_file
from planting import AMINO_ACIDS, random_texts, reverse_complement, save_fasta, simple_case
from scipy import stats

from emstep import InputError, discover_motifs, scan_motifs
from emstep.data.sequences import DNA
from emstep.motifs.formats import inputs as motif_inputs
from emstep.motifs.motif import Motif
from emstep.motifs.scanning import prefilter
from emstep.motifs.scanning import scanner as scan
from emstep.motifs.scanning.api import OutOfReach
from emstep.motifs.scanning.pvalues import ScoreTable

LETTERS = [0.3, 0.2, 0.2, 0.3]


def word_file(path, word="GATTACAG"):
    rows = "".join(" ".join("1" if c == letter else "0" for c in "ACGT") + "\n" for letter in word)
    path.write_text(f"MEME version 4\n\nMOTIF word alt\nletter-probability matrix:\n{rows}")
    return path


def rows_of(text):
    return [line.split("\t") for line in text.splitlines()[1:] if line and line[0] != "#"]


def test_p_values_equal_enumeration():
    matrix, background = np.random.default_rng(0).dirichlet(np.ones(4), 6), np.array([0.4, 0.1, 0.2, 0.3])
    table, words = ScoreTable(matrix, background), np.array(list(product(range(4), repeat=6)))
    totals, chances = table.total(words), background[words].prod(1)
    np.testing.assert_allclose(table.p_values(totals), (totals >= totals[:, None]) @ chances, rtol=1e-10)
    np.testing.assert_allclose(
        table.bits(totals), np.log2(matrix / background)[range(6), words].sum(1), atol=3 / table.scale
    )


@pytest.mark.parametrize("seed", range(24))
def test_hits_equal_scoring_every_window(seed, monkeypatch):
    monkeypatch.setattr(scan, "SPAN", 64)
    monkeypatch.setattr(prefilter, "BUFFER", 40)
    rng = np.random.default_rng(seed)
    letters, both = [("ACGT", True), ("ACGT", False), (AMINO_ACIDS, False)][seed % 3]
    size, width, threshold = len(letters), int(rng.choice([1, 3, 7, 16, 17, 41])), rng.choice([1, 0.3, 0.02])
    matrix = rng.dirichlet(np.full(size, 0.5), width)
    texts = [random_texts(rng, 1, n, letters * 20 + "X")[0] for n in (0, 2, width, 333, 50, width + 1)]
    table, expected, every_p = ScoreTable(matrix, np.full(size, 1 / size)), [], []
    for i, text in enumerate(texts):
        for start, strand in product(range(len(text) - width + 1), "+-"[: 1 + both]):
            if "X" not in (window := text[start : start + width]):
                window = window if strand == "+" else reverse_complement(window)
                every_p.append(p := table.p_values(table.total(np.array([[letters.index(c) for c in window]])))[0])
                expected += [(f"sequence_{i + 1}", start + 1, start + width, strand, p, window)] * int(p <= threshold)
    hits = scan_motifs(matrix, texts, threshold=threshold, both_strands=both, pseudocount=0)
    assert [(*hit[2:6], pytest.approx(hit.p_value), hit.matched_sequence) for hit in hits] == expected
    q_values = stats.false_discovery_control(every_p)[np.array(every_p) <= threshold]
    assert (hits.q_value >= q_values - 1e-12).all()
    if threshold == 1:
        np.testing.assert_allclose(hits.q_value, q_values)


@pytest.mark.parametrize("letters", ["ACGT", AMINO_ACIDS])
def test_hits_scores_and_p_values_equal_fimos(letters):
    common, fimo = pytest.importorskip("pymemesuite.common"), pytest.importorskip("pymemesuite.fimo")
    rng, nucleic = np.random.default_rng(1), letters == "ACGT"
    texts = random_texts(rng, 20, 1000, letters)
    alphabet = common.Alphabet.dna() if nucleic else common.Alphabet.protein()
    frequencies = LETTERS if nucleic else rng.dirichlet(np.full(20, 30)).tolist()
    # pymemesuite never scores the last window of a sequence, so it is given one more letter.
    records = [common.Sequence(text + "X", name=f"sequence_{i + 1}".encode()) for i, text in enumerate(texts)]
    for width in (6, 11, 24):
        matrix = 0.99 * rng.dirichlet(np.full(len(letters), 0.4), width) + 0.01 / len(letters)
        motif = common.Motif(alphabet, frequencies=common.Matrix(matrix.tolist()), name=b"m")
        background = common.Background(alphabet, common.Array(frequencies))
        pattern = fimo.FIMO(both_strands=nucleic, threshold=1e-3).score_motif(motif, records, background)
        theirs = {
            (e.source.accession.decode(), min(e.start, e.stop), e.strand if nucleic else "+"): e
            for e in pattern.matched_elements
        }
        hits = scan_motifs(matrix, texts, threshold=1e-3, background=frequencies, pseudocount=0)
        assert len(hits) == len(theirs) > 5
        for hit in hits:
            match = theirs[hit.sequence_name, hit.start, hit.strand]
            assert (hit.score, hit.p_value) == pytest.approx((match.score, match.pvalue), rel=1e-9)
            assert hit.matched_sequence == match.sequence


def test_the_fimo_programs_output_is_reproduced():
    theirs = rows_of(shared_file("motifs/formats/crp0.fimo.tsv").read_text())
    files = shared_file("motifs/formats/crp0.meme.txt"), shared_file("motifs/crp0.fa")
    ours = {tuple(map(str, hit[:6])): hit for hit in scan_motifs(*files, background=[0.2746, 0.2254, 0.2254, 0.2746])}
    assert set(ours) == {tuple(row[:6]) for row in theirs}
    for row in theirs:
        assert ours[tuple(row[:6])].p_value == pytest.approx(float(row[7]), rel=0.03)


def test_another_sequence_changes_no_hit(run, tmp_path):
    texts, motif = simple_case(n=3, word="GATTACAG")[0], word_file(tmp_path / "m.meme")
    three = run("scan", motif, save_fasta("three.fa", texts)).stdout
    four = run("scan", motif, save_fasta("four.fa", [*texts, "AT" * 500])).stdout
    assert len(rows_of(three)) == 3
    assert [row[:8] for row in rows_of(three)] == [row[:8] for row in rows_of(four)]
    assert "# background from equal frequencies: A 0.25 C 0.25 G 0.25 T 0.25" in three
    (tmp_path / "bg").write_text("# order 0\nA 0.3\nC 0.2\nG 0.2\nT 0.3\n")
    given = run("scan", motif, "three.fa", "--background", "bg").stdout
    assert float(rows_of(given)[0][7]) == pytest.approx(0.3**5 * 0.2**3, rel=1e-3)
    assert "# background from bg: A 0.3 C 0.2" in given


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chr1:100-120", ["chr1", "106", "113", "+"]),
        ("chr1:101-120", ["chr1", "106", "113", "+"]),
        ("peak7::chr1:100-120(-)", ["chr1", "108", "115", "-"]),
        ("chr1:100-300", ["chr1:100-300", "6", "13", "+"]),
    ],
)
def test_genome_coordinates_follow_the_names_own_convention(run, tmp_path, name, expected):
    save_fasta("in.fa", ["CCCCCGATTACAGCCCCCCC"], [name])
    result = run("scan", word_file(tmp_path / "m.meme"), "in.fa", "--genomic")
    assert [row[2:6] for row in rows_of(result.stdout)] == [expected]
    assert ("Some names" in result.stderr) == (expected[0] == name)


def test_batches_streaming_and_stdin_give_the_same_hits(run, tmp_path, monkeypatch):
    texts, motif = simple_case(n=30, word="GATTACAG")[0], word_file(tmp_path / "m.meme")
    whole = run("scan", motif, save_fasta("in.fa", texts), "--threshold", 1e-3).stdout
    assert whole.split("\n")[0].split("\t")[-4:] == ["score", "p-value", "q-value", "matched_sequence"]
    assert (np.diff([float(row[7]) for row in rows_of(whole)]) >= 0).all()
    monkeypatch.setattr(motif_inputs, "BATCH", 200)
    (tmp_path / "in.gz").write_bytes(gzip.compress((tmp_path / "in.fa").read_bytes()))
    run("scan", motif, "in.gz", "--threshold", 1e-3, "-o", "out")
    assert (tmp_path / "out/hits.tsv").read_text() == whole
    streamed = run("scan", motif, "in.fa", "--threshold", 1e-3, "--stream").stdout
    assert sorted(row[:8] for row in rows_of(streamed)) == sorted(row[:8] for row in rows_of(whole))


def test_a_motif_that_cannot_pass_is_pointed_out(run, tmp_path):
    result = run("scan", word_file(tmp_path / "m.meme", "GACGTC"), save_fasta("in.fa", ["TTGACGTCTT"]))
    assert not rows_of(result.stdout)
    assert "raise --threshold" in result.stderr
    assert [type(note) for note in scan_motifs("m.meme", "in.fa").notes] == [OutOfReach]
    assert len(rows_of(run("scan", "m.meme", "in.fa", "--threshold", 1e-3, "--motif", "alt").stdout)) == 2
    assert "no motif named 'other'" in run("scan", "m.meme", "in.fa", "--motif", "other", status=2).stderr


def test_found_and_biopython_motifs_can_be_scanned_for():
    texts, sites = simple_case(seed=1)
    found = discover_motifs(texts, 1)
    for motifs in (
        found,
        found[0].to_biopython(),
        [biopython_motifs.create(["GAGCTAAGGA"] * 9)],
        {"m": found[0].matrix},
    ):
        hits = scan_motifs(motifs, texts, threshold=2e-6)
        assert set(zip(hits.sequence, hits.start, hits.columns()["strand"], strict=True)) == sites
    assert list(hits.to_pandas().motif_id) == ["m"] * 40


@pytest.mark.parametrize(
    ("motifs", "texts", "options", "message"),
    [
        ([], ["ACGT"], {}, "no motifs"),
        (np.full((4, 7), 0.25), ["ACGT"], {}, "rows of 4"),
        (np.full((5, 4), np.nan), ["ACGT"], {}, "sum to 1"),
        (np.eye(4), ["MKLE"], {}, "not in the DNA alphabet"),
        (np.eye(4), ["ACGT"], {"threshold": 0}, "threshold"),
        ([Motif("a", DNA, np.eye(4)), np.eye(20)], ["ACGT"], {}, "is protein"),
    ],
)
def test_bad_requests_are_named(motifs, texts, options, message):
    with pytest.raises(InputError, match=message):
        scan_motifs(motifs, texts, **options)
