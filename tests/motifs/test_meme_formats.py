"""`emstep meme`, and motif files read by emstep and by other programs' readers."""

import re
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from Bio import motifs as biopython_motifs
from kit import shared_file
from planting import AMINO_ACIDS, holds, planted, random_texts, reverse_complement, save_fasta, simple_case

from emstep import InputError
from emstep.data.sequences import DNA
from emstep.motifs import discover_like_meme
from emstep.motifs.formats.background import read_background
from emstep.motifs.formats.reading import read_motifs
from emstep.motifs.meme.flags import FlagAdjusted

WORD = "GAGCTAAGGA"
CLEAN = """MEME version 4

ALPHABET= ACGT

strands: + -

Background letter frequencies
A 0.3 C 0.2 G 0.2 T 0.3

MOTIF first one
letter-probability matrix: alength= 4 w= 2 nsites= 20 E= 1e-9
 0.5 0.25 0.125 0.125
 0.1 0.2 0.3 0.4

MOTIF second
letter-probability matrix: alength= 4 w= 1 nsites= 20 E= 0
 0.25 0.25 0.25 0.25

"""
ALPHABET = 'ALPHABET "DNA" DNA-LIKE\nA "Adenine" CC0000 ~ T "Thymine" 008000\nC ~ G\nN "Any base" = ACGT\nEND ALPHABET'


def with_pymemesuite(path):
    common = pytest.importorskip("pymemesuite.common")
    with common.MotifFile(str(path), pseudocount=0) as file:
        return [np.array([list(row) for row in motif.frequencies]) for motif in file]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t\xa0"),
        CLEAN.replace("\n\n", "\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("= ", "="),
        CLEAN.lower(),
        re.sub("matrix:.*", "matrix:", CLEAN),
        CLEAN.replace("ALPHABET= ACGT", ALPHABET),
        CLEAN.replace("0.4\n", "4e-1\nURL http://example.org/first\n").replace("C 0.2 ", "C 0.2\n"),
        CLEAN[CLEAN.index("MOTIF") :],
    ],
)
def test_every_legal_variant_is_read(tmp_path, text):
    (tmp_path / "m").write_bytes(text.encode())
    first, second = read_motifs(tmp_path / "m")
    assert (first.name, first.alt_name, first.n_sites, second.name) == ("first", "one", 20, "second")
    np.testing.assert_allclose(first.matrix, [[0.5, 0.25, 0.125, 0.125], [0.1, 0.2, 0.3, 0.4]])
    assert second.width == 1
    assert (
        first.background is None
        if text.startswith("MOTIF")
        else first.background == pytest.approx([0.3, 0.2, 0.2, 0.3])
    )


def test_a_log_odds_matrix_alone_is_read(tmp_path):
    (tmp_path / "m").write_text(CLEAN[: CLEAN.index("MOTIF")] + "MOTIF m\nlog-odds matrix:\n100 0 -100 -158\n")
    np.testing.assert_allclose(read_motifs(tmp_path / "m")[0].matrix, [[0.6, 0.2, 0.1, 0.1]], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "MOTIF third\n", "line 19: motif third has no 'letter-probability matrix:'"),
        (CLEAN.replace("MOTIF second\n", ""), "line 10: motif first has more than one"),
        (CLEAN.replace("w= 2", "w= 3"), "line 11: motif first has 2 rows, but w= 3"),
        (CLEAN.replace(" 0.4\n", "\n"), "line 13: expected 4 numbers"),
        (CLEAN.replace("0.1 0.2 0.3 0.4", "1 2 3 4"), "line 13: expected probabilities"),
        (CLEAN.replace("0.1 0.2 0.3 0.4", "0,1 0,2 0,3 0,4"), "line 13: expected numbers with decimal points"),
        (CLEAN.replace("ACGT", "ACGTm"), "line 3: the alphabet"),
        (CLEAN.replace(" T 0.3", ""), "line 7: the next line"),
        ("A table\n", "holds no motif"),
        ("<MEME><motifs>", "damaged"),
        ('{"format_version": 1, "kind": "motifs"}', "damaged"),
        ('{"format_version": 99, "kind": "motifs"}', "upgrade"),
    ],
)
def test_an_illegal_file_is_told_its_line(tmp_path, text, message):
    (tmp_path / "m").write_text(text)
    with pytest.raises(InputError, match=message):
        read_motifs(tmp_path / "m")


@pytest.mark.parametrize("name", ["crp0.meme.txt", "crp0.meme.xml", "crp0.streme.txt", "lipocalin.meme.txt"])
def test_the_meme_suites_own_files_are_read_as_pymemesuite_reads_them(name):
    path = shared_file(f"motifs/formats/{name}")
    for ours, theirs in zip(read_motifs(path), with_pymemesuite(path), strict=True):
        np.testing.assert_allclose(ours.matrix, theirs, atol=1e-5)


def test_background_files(tmp_path):
    pairs = "".join(f"{a}{b} {(1 + (a == b)) / 20}\n" for a in "acgt" for b in "acgt")
    (path := tmp_path / "bg").write_text("# order 0\nA 4e-1\nC 0.1\nG 0.3\nT 0.2\n# order 1\n" + pairs)
    background = read_background(path, DNA, both_strands=True)
    np.testing.assert_allclose(background.letters, [0.3, 0.2, 0.2, 0.3])
    np.testing.assert_allclose(background.conditionals[1], (1 + np.eye(4)) / 5)
    assert read_background(path, DNA, False, order=0).order == 0
    assert read_background(path, DNA, False, order=2).order == 1
    path.write_text("A 0.4\nC 0.1\nG 0.3\nT 0.2\nAA 1\n")
    with pytest.raises(InputError, match="no frequency for AC"):
        read_background(path, DNA, False)
    path.write_text("A 0.5\nC 0,5\n")
    with pytest.raises(InputError, match="line 2"):
        read_background(path, DNA, False)


def test_minimal_format_suits_other_readers(run):
    text = run("motifs", save_fasta("in.fa", simple_case(seed=1)[0]), "-n", 2, "--format", "meme").stdout
    Path("m.meme").write_text(text)
    assert text.endswith("\n\n")
    assert str(biopython_motifs.parse(StringIO(text), "minimal")[0].consensus) == WORD
    for ours, theirs in zip(read_motifs("m.meme"), with_pymemesuite("m.meme"), strict=True):
        np.testing.assert_allclose(ours.matrix, theirs, atol=1e-5)


@pytest.mark.parametrize("n", [12, 1001])
def test_reports_list_every_site_at_any_size(run, n):
    texts, sites = simple_case(n=n)
    names = ["<a&\"b'>\x01", *(f"s{i}" for i in range(1, n))]
    run(
        "meme",
        save_fasta("in.fa", texts, names),
        "-dna",
        "-revcomp",
        "-w",
        10,
        "-nmotifs",
        2,
        "-brief",
        10,
        "-oc",
        "out",
    )
    with open("out/meme.xml") as file:
        first, _ = biopython_motifs.parse(file, "meme")
    flip = {"+": "-", "-": "+"} if first.name != WORD else {"+": "+", "-": "-"}
    assert first.name in (WORD, reverse_complement(WORD))
    assert {(int(s.sequence_id[9:]), s.start, flip[s.strand]) for s in first.alignment.sequences} == sites
    assert "<a&\"b'>?" in {site.sequence_name for site in first.alignment.sequences}
    with open("out/meme.txt") as file:
        assert biopython_motifs.parse(file, "minimal")[0].counts == first.counts
    for path in ("out/meme.txt", "out/meme.xml"):
        for ours, theirs in zip(read_motifs(path), with_pymemesuite(path), strict=True):
            np.testing.assert_allclose(ours.matrix, theirs, atol=1e-5)
    root = ElementTree.parse("out/meme.xml")
    for site in root.find("motifs/motif").iter("contributing_site"):
        text = texts[int(site.get("sequence_id")[9:])]
        flanked = site.findtext("left_flank") + first.name + site.findtext("right_flank")
        assert flanked in (text if site.get("strand") == "plus" else reverse_complement(text))
    for i, start, _ in sites:
        assert str(start - 1) in [s.get("position") for s in root.find("scanned_sites_summary")[i]]


def test_the_web_forms_line_on_protein(run):
    rng = np.random.default_rng(0)
    texts, _ = planted(rng, random_texts(rng, 8, 90, AMINO_ACIDS), "CWHEIAKMPY", both_strands=False)
    line = "-protein -oc . -nostatus -time 14400 -mod zoops -nmotifs 3 -minw 6 -maxw 50 -objfun classic -markov_order 0"
    assert run("meme", save_fasta("in.fa", texts), *line.split()).output == ""
    with open("meme.xml") as file:
        record = biopython_motifs.parse(file, "meme")
    assert len(record) == len(with_pymemesuite("meme.xml")) == len(with_pymemesuite("meme.txt")) == 3
    assert "CWHEIAKMPY" in record[0].name
    assert record[0].evalue < 1e-30 < record[1].evalue <= record[2].evalue


def test_flags_shape_the_result(run):
    save_fasta("in.fa", [text.replace("T", "U") for text in simple_case(n=20, mutation=0.05, both_strands=False)[0]])

    def motifs(*flags):
        run("meme", "in.fa", *flags)
        found = read_motifs("meme_out/meme.xml")
        assert len(with_pymemesuite("meme_out/meme.xml")) == len(found)
        return found

    assert [(m.width, m.n_sites) for m in motifs("-dna", "-w", 7, "-nsites", 5, "-maxsize", 10**7)] == [(7, 5)]
    assert len(motifs("-rna", "-nmotifs", 5, "-evt", 1e-5, "-p", "2 --use-hwthread-cpus")) == 1
    assert "E-value > 1.00e-05" in Path("meme_out/meme.txt").read_text()
    assert len(motifs("-dna", "-nmotifs", 5, "-time", 0)) == 1
    assert holds(motifs("-dna", "-cons", "GCTAAG")[0], WORD)
    (palindrome,) = motifs("-dna", "-pal", "-revcomp")
    np.testing.assert_allclose(palindrome.matrix, palindrome.matrix[::-1, ::-1])
    Path("bg").write_text("A 0.4\nC 0.1\nG 0.1\nT 0.4\n")
    assert motifs("-dna", "-bfile", "bg", "-searchsize", 0)[0].background == pytest.approx([0.4, 0.1, 0.1, 0.4])
    assert "as RNA" in run("meme", "in.fa", "-text").stderr
    assert "ALPHABET= ACDEF" in run("meme", "in.fa", "-protein", "-text").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-psp priors", "-psp is not supported"),
        ("-nmotif 3", "-nmotif is not supported"),
        ("-wnsites 0.5", "only -wnsites 0.8"),
        ("-objfunx", "-objfunx is not supported"),
        ("-o .", "does not overwrite"),
        ("-dna -protein", "not both"),
        ("-protein -revcomp", "no other strand"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(run, flags, message):
    assert message in run("meme", save_fasta("in.fa", simple_case(n=4)[0]), *flags.split(), status=2).stderr
    assert not Path("meme_out").exists()


def test_evt_alone_gives_every_motif_that_passes(run):
    rng = np.random.default_rng(1)
    texts = [
        left + WORD + middle + "TCCGTTATCG"
        for left, middle in zip(*(random_texts(rng, 20, 25) for _ in "lm"), strict=True)
    ]
    run("meme", save_fasta("in.fa", texts), "-dna", "-evt", 0.05, "-w", 10)
    assert {motif.consensus for motif in read_motifs("meme_out/meme.xml")} == {WORD, "TCCGTTATCG"}
    assert WORD in Path("meme_out/meme.html").read_text()


@pytest.mark.parametrize(
    ("flags", "width", "n_sites"),
    [
        ({"bfile": "bg", "markov_order": 2}, 10, 12),
        ({"mod": "oops", "minsites": 5}, 10, 12),
        ({"minsites": 50}, 10, 12),
        ({"minw": 12, "maxw": 9}, 9, 12),
    ],
)
def test_flags_that_meme_only_warns_about_are_adjusted(run, flags, width, n_sites):
    Path("bg").write_text("A 0.3\nC 0.2\nG 0.2\nT 0.3\n")
    found = discover_like_meme(simple_case(n=12, both_strands=False)[0], dna=True, **flags)
    assert [type(note) for note in found.notes] == [FlagAdjusted]
    assert (found[0].width, found[0].n_sites) == (width, n_sites)


@pytest.mark.parametrize("flags", ["-neg neg.fa", "-objfun de -neg neg.fa -evt 0.05"])
def test_neg_is_a_control(run, flags):
    rng = np.random.default_rng(2)
    texts, control = (planted(rng, random_texts(rng, 200, 80), "TCCGTTATCGGATC")[0] for _ in range(2))
    save_fasta("neg.fa", control)
    run("meme", save_fasta("in.fa", planted(rng, texts, WORD, 0.5)[0]), "-dna", "-revcomp", *flags.split())
    with open("meme_out/meme.xml") as file:
        (motif,) = biopython_motifs.parse(file, "meme")
    assert (motif.name, motif.evalue < 1e-5) == (WORD, True)


def test_sequence_weights_are_refused(run):
    Path("in.fa").write_text(">WEIGHTS 0.5 1\n>a\nACGTACGTAA\n>b\nACGTACGTCC\n")
    assert "weights are not supported" in run("meme", "in.fa", "-dna", status=2).stderr


@pytest.mark.parametrize(
    ("name", "flags", "evalue", "core"),
    [
        ("crp0", "-dna -revcomp", 4.3e-9, "TCACA"),
        ("lipocalin", "-protein -mod oops", 5.0e-6, "AGTW"),
        ("INO_up800", "-dna -revcomp -mod anr", 9.5e-2, "TTCACATG"),
    ],
)
def test_classic_sets_reach_memes_evalues(run, name, flags, evalue, core):
    Path("meme.txt").write_text(
        text := run("meme", shared_file(f"motifs/{name}.fa"), *flags.split(), "-nmotifs", 2, "-text").stdout
    )
    pairs = zip(read_motifs("meme.txt"), re.findall(r"E-value = (\S+)", text), strict=True)
    assert any(holds(motif, core) and float(ours) <= 10 * evalue for motif, ours in pairs)
