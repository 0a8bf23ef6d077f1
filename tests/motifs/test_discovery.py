import json
from pathlib import Path

import numpy as np
import pytest
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord
from kit import shared_file
from planting import (
    AMINO_ACIDS,
    best_letters,
    holds,
    planted,
    random_texts,
    reverse_complement,
    save_fasta,
    simple_case,
)

from emstep import InputError, discover_motifs
from emstep.data.fasta import read_fasta
from emstep.data.sequences import from_texts
from emstep.motifs.discovery.shuffle import shuffled

WORD = "GAGCTAAGGA"


def places(motif):
    return {(int(i), hit.start, hit.strand) for i, hit in zip(motif.sites.sequence, motif.sites, strict=True)}


@pytest.mark.parametrize("model", ["zoops", "oops", "anr", "windows"])
@pytest.mark.parametrize("n", [25, 400])
def test_planted_sites_come_back(model, n):
    texts, sites = simple_case(seed=1, n=n, mutation=0.03)
    (motif,) = discover_motifs(texts, 1, model=model)
    assert best_letters(motif) == WORD
    assert motif.significant
    assert motif.fit.converged
    assert len(places(motif) & sites) >= max(0.9 * n, 0.8 * motif.n_sites)
    for i, hit in zip(motif.sites.sequence, motif.sites, strict=True):
        text = texts[i][hit.start - 1 : hit.stop]
        assert hit.matched_sequence == (text if hit.strand == "+" else reverse_complement(text))


def test_defaults_find_each_motif_once_and_stop():
    rng = np.random.default_rng(1)
    texts, _ = planted(rng, random_texts(rng, 500, 80), "TGACTCAGCA", 0.7, 0.1)
    texts, _ = planted(rng, texts[::-1], "CCGTTATCGGACAT", 0.2, 0.05)
    found = discover_motifs(texts)
    assert [(motif.width, motif.significant) for motif in found] == [(10, True), (14, True)]
    assert holds(found[0], "TGACTCAGCA")
    assert holds(found[1], "CCGTTATCGGACAT")
    assert found.stopped == "nothing significant was left"
    assert found[1].fit.params.rate == pytest.approx(0.2, abs=0.03)


def test_a_rare_wide_motif_is_found():
    rng = np.random.default_rng(2)
    texts, _ = planted(rng, random_texts(rng, 700, 100), "GATCTCTGGTTGCCATAC", 0.03, 0.12)
    (motif,) = discover_motifs(texts, 1)
    assert holds(motif, "TCTCTGGTTGCCAT")
    assert motif.significant


def test_any_number_counts_several_sites_in_a_sequence():
    rng = np.random.default_rng(3)
    texts = [WORD.join(random_texts(rng, 5, 40)) for _ in range(6)]
    assert [hit.matched_sequence for hit in discover_motifs(texts, 1, model="anr")[0].sites].count(WORD) == 24
    assert discover_motifs(texts, 1, model="zoops", width=10)[0].n_sites == 6


def test_protein_and_rna():
    rng = np.random.default_rng(4)
    texts = random_texts(rng, 12, 150, AMINO_ACIDS)
    texts, _ = planted(rng, texts, "CWHEIAKMPY", mutation=0.2, both_strands=False, letters=AMINO_ACIDS)
    assert [best_letters(motif) for motif in discover_motifs(texts)] == ["CWHEIAKMPY"]
    found = discover_motifs([text.replace("T", "U") for text in simple_case(word="TGTACATA", both_strands=False)[0]], 1)
    assert (found[0].consensus, found.both_strands) == ("UGUACAUA", False)


@pytest.mark.parametrize("n", [60, 300])
def test_spacer_lengths_are_estimated(n):
    rng = np.random.default_rng(5)
    words = [f"TTGACA{'.' * gap}TATAAT" for gap in (16, 17, 17, 18)]
    texts, _ = planted(rng, random_texts(rng, n, 70), words, mutation=0.06, both_strands=False)
    (motif,) = discover_motifs(texts, 1, gap=(14, 20), both_strands=False)
    assert motif.consensus == "TTGACA" + "N" * 17 + "TATAAT"
    assert motif.significant
    np.testing.assert_allclose(motif.spacer.probabilities, [0, 0, 0.25, 0.5, 0.25, 0, 0], atol=0.13)
    assert {len(hit.matched_sequence) for hit in motif.sites} >= {28, 29, 30}


def test_palindromes():
    texts, _ = simple_case(n=60, word="TGTGA......TCACA", mutation=0.1)
    (motif,) = discover_motifs(texts, 1, palindrome=True)
    np.testing.assert_allclose(motif.matrix, motif.matrix[::-1, ::-1])
    assert (motif.width, best_letters(motif)[:5]) == (16, "TGTGA")
    texts, _ = simple_case(n=80, word=["AGGTCA.TGACCT", "AGGTCA...TGACCT"], mutation=0.05)
    (motif,) = discover_motifs(texts, 1, palindrome=True, gap=(0, 4))
    assert best_letters(motif)[:6] == "AGGTCA"
    assert motif.spacer.probabilities[[1, 3]].sum() > 0.9


def test_width_three():
    rng = np.random.default_rng(6)
    texts, _ = planted(rng, random_texts(rng, 300, 8), "CAG", both_strands=False)
    assert discover_motifs(texts, 1, width=3, both_strands=False, background="uniform")[0].consensus == "CAG"


def test_a_400_letter_block():
    rng = np.random.default_rng(7)
    block = random_texts(rng, 1, 400)[0]
    texts, sites = planted(rng, random_texts(rng, 3, 600), block, both_strands=False)
    (motif,) = discover_motifs(texts, 1, width=400, both_strands=False)
    assert (best_letters(motif), places(motif)) == (block, sites)
    assert np.isfinite([motif.log10_evalue, motif.fit.log_likelihood]).all()


def test_an_exact_word_in_at_rich_promoters(run):
    rng, word = np.random.default_rng(8), "TTTCCATTTTTAGTA"
    texts, sites = planted(rng, random_texts(rng, 5, 5000, p=[0.36, 0.14, 0.14, 0.36]), word, both_strands=False)
    assert holds(discover_motifs(texts, 1)[0], word)
    seeded = discover_motifs(texts, start=word, background={"A": 0.35, "C": 0.15, "G": 0.15, "T": 0.35})
    assert (best_letters(seeded[0]), places(seeded[0]), seeded[0].significant) == (word, sites, True)
    printed = run("motifs", save_fasta("in.fa", texts), "--consensus", word, "--background", "uniform").stdout
    assert "Background: order 0 from equal frequencies (A 0.25 C 0.25 G 0.25 T 0.25)" in printed
    assert word in printed


def test_a_start_can_be_held_or_left_to_grow():
    texts, _ = simple_case()
    assert discover_motifs(texts, start="GCTAAG", min_width=6, max_width=16)[0].consensus == WORD
    held = discover_motifs(texts, start="GAGCTRAGGA", rate=0.3, fixed=["matrix", "rate"])[0]
    assert held.fit.params.rate == 0.3
    np.testing.assert_allclose(held.matrix[5], [0.425, 0.075, 0.425, 0.075])


@pytest.mark.parametrize("n", [30, 300])
def test_what_the_control_has_too_is_not_significant(n):
    rng = np.random.default_rng(9)
    texts, control = (planted(rng, random_texts(rng, n, 60), WORD, 0.6)[0] for _ in range(2))
    assert not any(motif.significant for motif in discover_motifs(texts, control=control))
    (motif,) = discover_motifs(texts, 1, control=random_texts(rng, 3, 20_000))
    assert motif.significant
    assert "control" in motif.test


def test_shuffled_sequences_of_uneven_composition_have_no_motif():
    rng = np.random.default_rng(10)
    texts = [random_texts(rng, 1, 60, p=p)[0].replace("CG", "CA") for p in rng.dirichlet(np.full(4, 4), 160)]
    for n in (20, 160):
        found = [discover_motifs(shuffled(from_texts(texts[:n]), 1, rng), 1) for _ in range(5)]
        assert not any(motif.significant for motifs in found for motif in motifs)


@pytest.mark.parametrize("n", [60, 400])
def test_repeats_are_not_significant_and_do_not_hide_a_motif(n):
    rng = np.random.default_rng(11)
    texts, _ = planted(rng, random_texts(rng, n, 150), random_texts(rng, 1, 90)[0], 0.1, mutation=0.05)
    texts[n // 10 :] = planted(rng, texts[n // 10 :], ["A" * 18, "CA" * 10], 0.3)[0]
    assert not any(motif.significant for motif in discover_motifs(texts))
    texts, _ = planted(rng, texts[::-1], WORD, 0.4)
    assert holds(discover_motifs(texts, 1)[0], WORD)


def test_random_stretches_of_a_human_chromosome_have_no_motif():
    genome = read_fasta(shared_file("hmm/human_chr16_Z69719.fasta")).text(0)
    found = discover_motifs([genome[p : p + 100] for p in range(0, len(genome), 100)])
    assert not any(motif.significant for motif in found)


def test_the_crp_site_is_significant_in_18_sequences():
    (motif,) = discover_motifs(shared_file("motifs/crp0.fa"))
    assert motif.significant
    assert "TGTGA" in best_letters(motif)
    assert "TCACA" in best_letters(motif)


def test_threads_and_forms_of_input_change_nothing(tmp_path):
    texts, _ = simple_case(n=1200, share=0.3, mutation=0.1)
    records = [SeqRecord(Seq(text.lower()), "same") for text in texts]
    one = discover_motifs(texts, 2, n_jobs=1)
    for given in (records, save_fasta(tmp_path / "in.fa", texts)):
        other = discover_motifs(given, 2, n_jobs=2)
        assert [(m.matrix.tolist(), m.log10_p_value) for m in other] == [
            (m.matrix.tolist(), m.log10_p_value) for m in one
        ]
    converted = one[0].to_biopython()
    assert str(converted.consensus) == WORD
    assert sum(converted.counts[letter][0] for letter in "ACGT") == pytest.approx(one[0].n_sites)


def test_output_folder(run, tmp_path):
    texts, sites = simple_case()
    names = ["=cmd|x", "chr2:1000-1060", "chr2:1001-1060", *["twin"] * 37]
    printed = json.loads(run("motifs", save_fasta("in.fa", texts, names), "--json", "-o", "out").stdout)
    assert printed.pop("diagnostics") == []
    assert printed == json.loads((tmp_path / "out/motifs.json").read_text())
    assert [(motif["consensus"], motif["significant"]) for motif in printed["motifs"]] == [(WORD, True)]
    header, *rows = (line.split("\t") for line in (tmp_path / "out/sites.tsv").read_text().splitlines())
    rows = [dict(zip(header, row, strict=True)) for row in rows]
    assert {(int(row["sequence_number"]) - 1, int(row["start"]), row["strand"]) for row in rows} == sites
    assert "'=cmd|x" in {row["sequence_name"] for row in rows}
    bed = [line.split("\t") for line in (tmp_path / "out/sites.bed").read_text().splitlines()]
    expected = sorted((999 + start, 1009 + start) for i, start, _ in sites if i in (1, 2))
    assert sorted((int(row[1]), int(row[2])) for row in bed if row[0] == "chr2") == expected
    (tmp_path / "out/.emstep-run.json").unlink()  # as in a folder of 0.2.0
    run("motifs", "in.fa", "-o", "out")
    for name in ("motifs.json", "motifs.meme"):
        assert WORD in run("motifs", "in.fa", "--start", f"out/{name}").stdout
    assert "would be overwritten" in run("motifs", "in.fa", "--start", "out/motifs.meme", "-o", "out", status=2).stderr


def test_trace_shows_plain_steps_from_the_start(run):
    save_fasta("in.fa", simple_case(share=0.5)[0])
    words = "motifs", "in.fa", "--start", WORD, "--start", "rate=0.1", "--model", "windows", "--max-iter", 4, "--tol", 0
    rows = [line.split() for line in run(*words, "--trace").stdout.split("\n\n")[0].splitlines()[1:]]
    assert [row[0] for row in rows] == list("01234")
    assert float(rows[0][2]) == 0.1
    assert (np.diff([float(row[1]) for row in rows]) > 0).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 2}, "from 3 to 5000"),
        ({"width": 61}, "longest sequence has 60"),
        ({"min_width": 9, "max_width": 8}, "above the greatest"),
        ({"n_motifs": 10**9}, "from 1 to 1000"),
        ({"gap": (5, 2)}, "longest gap"),
        ({"gap": (0, 5), "model": "windows"}, "no gaps"),
        ({"model": "mixture"}, "unknown model"),
        ({"start": "ACGTE"}, "not in the DNA alphabet"),
        ({"start": "ACG-TTT"}, "two blocks"),
        ({"start": "missing.meme"}, "no such file"),
        ({"fixed": "matrix"}, "needs a start"),
        ({"background": [0.5, 0.5, 0, 0]}, "positive frequency"),
        ({"background_order": 30}, "from 0 to 8"),
        ({"alphabet": "protein", "both_strands": True}, "no other strand"),
        ({"control": ["NNNN"]}, "only ambiguous"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        discover_motifs(simple_case(n=4)[0], **options)


@pytest.mark.parametrize("seed", range(40))
def test_odd_input_gives_a_valid_result_or_a_message(run, seed):
    rng = np.random.default_rng(seed)
    letters = rng.choice(["ACGT", "ACGT", "A", "AC", "ACGTNNN", "N", AMINO_ACIDS])
    lengths = rng.choice([0, 1, 5, 6, 9, 30, 70], rng.choice([1, 2, 3, 8, 160]))
    texts = [random_texts(rng, 1, length, letters)[0] for length in lengths] * rng.choice([1, 1, 3])
    save_fasta("in.fa", texts)
    choices = [[], ["-w", 3], ["-w", 9], ["--gap", "0:3"], ["--palindrome"], ["--palindrome", "--gap", "2:2"]]
    choices += [["--pseudocount", 0], ["--control", "in.fa"], ["--consensus", "ACNNAC"], ["--background-order", 3]]
    native = ["motifs", "in.fa", "-n", 2, "--json", "--model", rng.choice(["zoops", "oops", "anr", "windows"])]
    choices_of_meme = [
        [],
        ["-revcomp"],
        ["-pal"],
        ["-w", 4],
        ["-nsites", 3],
        ["-cons", "ACAC"],
        ["-b", 0],
        ["-evt", 1e-9],
    ]
    classic = ["meme", "in.fa", "-nmotifs", 2, "-mod", rng.choice(["zoops", "oops", "anr"])]
    for words in (native + choices[seed % 10] + ["-o", "out"], classic + choices_of_meme[seed % 8]):
        result = run(*words, status=(0, 2))
        if result.exit_code == 2:
            assert result.stderr.count("Error: ") == 1
        elif words[0] == "meme":
            assert " nan" not in Path("meme_out/meme.txt").read_text()
        else:
            for motif in json.loads(result.stdout)["motifs"]:
                np.testing.assert_allclose(np.sum(motif["matrix"], axis=1), 1)
                assert None not in (motif["log10_evalue"], motif["log10_p_value"], motif["log_likelihood"])
