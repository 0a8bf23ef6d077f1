"""Discovery in sequences like real ones: with repeats, uneven composition, and sites near the centre."""

import numpy as np
import pytest
from planting import AMINO_ACIDS, best_letters, holds, planted, random_texts, reverse_complement, save_fasta

from emstep import discover_motifs, scan_motifs
from emstep.motifs.discovery.rounds import RepeatsMasked
from emstep.motifs.formats.inputs import GapsRemoved

WORD = "GAGCTAAGGA"


def with_pieces_of(rng, element, texts, share, mutation=0.1):
    """The last `share` of the texts, each with an end replaced by a diverged piece of a long element."""
    texts = list(texts)
    for i in range(round((1 - share) * len(texts)), len(texts)):
        length = int(rng.integers(30, len(texts[i])))
        piece = element[(start := rng.integers(len(element) - length)) : start + length]
        piece = "".join(rng.choice(list("ACGT")) if rng.random() < mutation else c for c in piece)
        texts[i] = texts[i][length:] + (piece if rng.random() < 0.5 else reverse_complement(piece))
    return texts


def at_centre(rng, texts, words, share, spread):
    texts = list(texts)
    for i in range(round(share * len(texts))):
        word = rng.choice(words)
        start = (len(texts[i]) - len(word)) // 2 + int(rng.integers(-spread, spread + 1))
        texts[i] = texts[i][:start] + word + texts[i][start + len(word) :]
    return texts


def as_rna(texts):
    return [text.replace("T", "U") for text in texts]


@pytest.mark.parametrize("with_control", [False, True])
def test_an_interspersed_repeat_is_marked_and_ranked_below_a_rare_motif(with_control):
    rng = np.random.default_rng(0)
    element = random_texts(rng, 1, 280)[0]
    texts, control = (with_pieces_of(rng, element, random_texts(rng, 500, 100), 0.3) for _ in range(2))
    found = discover_motifs(planted(rng, texts, WORD, 0.15)[0], 4, control=control if with_control else None)
    assert len(found) == 4
    assert holds(found[0], WORD)
    assert [motif.significant for motif in found] == [True, False, False, False]
    assert [motif.repeat for motif in found] == sorted(motif.repeat for motif in found)
    assert found[-1].repeat
    assert any(word[4:16] in element for word in (best_letters(found[-1]), reverse_complement(best_letters(found[-1]))))
    assert RepeatsMasked in map(type, found.notes)


def test_a_repeat_that_the_control_lacks_is_significant_and_still_marked():
    rng = np.random.default_rng(1)
    texts = with_pieces_of(rng, random_texts(rng, 1, 110)[0], random_texts(rng, 300, 100), 0.7)
    found = discover_motifs(texts, control=random_texts(rng, 600, 100))
    assert {(motif.significant, motif.repeat) for motif in found} == {(True, True)}


def test_sites_inside_repeats_and_overlapping_peaks_are_listed():
    rng = np.random.default_rng(2)
    texts = planted(rng, random_texts(rng, 200, 110), WORD, 0.5)[0]
    overlapping = [text[:100] for text in texts] + [text[10:] for text in texts]
    (motif,) = discover_motifs(overlapping)
    assert (motif.significant, motif.repeat) == (True, False)
    assert motif.n_sites >= sum(WORD in text or reverse_complement(WORD) in text for text in overlapping) > 170


@pytest.mark.parametrize("with_control", [False, True])
@pytest.mark.parametrize("unit", ["TG", "T"])
def test_simple_repeats_are_motifs_in_rna(unit, with_control):
    rng = np.random.default_rng(3)
    element = random_texts(rng, 1, 280)[0]
    texts, control = (with_pieces_of(rng, element, random_texts(rng, 400, 100), 0.2) for _ in range(2))
    texts = at_centre(rng, texts, [(unit * 16)[:length] for length in range(7, 16)], 0.5, 8)
    first = discover_motifs(as_rna(texts), control=as_rna(control) if with_control else None)[0]
    assert (unit * 6)[:6].replace("T", "U") in best_letters(first)
    assert (first.significant, first.repeat) == (True, False)


def test_a_microsatellite_in_dna_is_a_motif_only_if_it_is_central():
    rng = np.random.default_rng(4)
    texts = random_texts(rng, 300, 150)
    (anywhere,) = discover_motifs(planted(rng, texts, "GGAA" * 5, 0.6)[0])
    assert (anywhere.significant, anywhere.repeat) == (False, True)
    central = discover_motifs(at_centre(rng, texts, ["GGAA" * 5], 0.6, 10))[0]
    assert (central.significant, central.repeat, holds(central, "GGAAGGAA")) == (True, False, True)


def promoters(rng, n=400, length=200):
    """From GC-poor to CpG islands, with runs of purines and of pyrimidines that no short chain describes."""
    texts = []
    for gc in rng.beta(6, 4, n):
        purines = np.repeat(rng.choice([0.3, 0.7], length // 8), 8)
        codes = 2 * (rng.random(length) < purines) + (rng.random(length) < gc)
        text = "".join(np.array(list("TCAG"))[codes])
        texts.append(text if gc > 0.6 else text.replace("CG", "CA"))
    return texts


def test_the_gc_box_is_found_in_promoters():
    rng = np.random.default_rng(5)
    texts = planted(rng, promoters(rng), "CAAGATGGCGGC", 0.2, 0.05)[0]
    texts = planted(rng, texts[::-1], ["GGGGCGGGG", "GGGGCGGGGC", "GGGGAGGGG"], 0.35, 0.03)[0]
    found = discover_motifs(texts, 10)
    assert len(found) == 10
    assert any(holds(motif, "GGGCGGG") and motif.significant and not motif.repeat for motif in found)


def test_a_given_start_stays_that_motif():
    rng = np.random.default_rng(6)
    texts = planted(rng, promoters(rng), "CCGGAAGT", 0.08, 0.05)[0]
    assert best_letters(discover_motifs(texts, start="CCGGAAGT")[0]) == "CCGGAAGT"
    (absent,) = discover_motifs(texts, start="GAGAAGCG")
    assert (best_letters(absent), absent.significant) == ("GAGAAGCG", False)


def test_a_diluted_motif_beats_a_stronger_one_that_the_control_has_too():
    rng = np.random.default_rng(7)
    texts, control = (planted(rng, random_texts(rng, 800, 100), "TCCGTTATCGGA", 0.5)[0][::-1] for _ in range(2))
    found = discover_motifs(planted(rng, texts, "CCATTGTTAT", 0.1, 0.05)[0], 2, control=control)
    assert holds(found[0], "CATTGTTA")
    assert not found[1].significant


def test_composition_stays_out_of_the_motifs_width():
    rng = np.random.default_rng(8)
    poor_in_g = random_texts(rng, 500, 50, p=[0.35, 0.22, 0.08, 0.35])
    texts = [
        left + middle + right
        for left, middle, right in zip(random_texts(rng, 500, 25), poor_in_g, random_texts(rng, 500, 25), strict=True)
    ]
    texts = at_centre(rng, texts, ["ACTAAC", "ACTAAT", "ATTAAC"], 0.7, 12)
    found = discover_motifs(as_rna(texts), control=as_rna(random_texts(rng, 500, 100)))
    assert "ACUAA" in best_letters(found[0])
    assert found[0].width <= 8


def test_position_shows_a_motif_too_weak_to_be_seen_without_it():
    rng = np.random.default_rng(9)
    texts = at_centre(rng, random_texts(rng, 400, 300), ["GATAAG", "GATAAC", "GATTAG"], 0.25, 8)
    first = discover_motifs(texts, 1)[0]
    assert (holds(first, "GATAA"), first.significant) == (True, True)
    assert first.fit.params.positions[0] > 10 * first.fit.params.positions[-1]
    assert discover_motifs(texts, 1, fixed="positions")[0].log10_p_value > first.log10_p_value + 3


@pytest.mark.parametrize("seed", range(4))
def test_as_many_motifs_come_as_were_asked_for(seed):
    rng = np.random.default_rng(seed)
    texts = planted(rng, random_texts(rng, [30, 200][seed % 2], 60), [WORD, "A" * 15, "CA" * 9], mutation=0.15)[0]
    assert len(discover_motifs(texts, 5)) == 5


@pytest.mark.parametrize("gap", ".-")
def test_an_alignment_loses_its_gaps(gap, tmp_path):
    rng = np.random.default_rng(10)
    texts, sites = planted(rng, random_texts(rng, 10, 80, AMINO_ACIDS), "CWHEIAKMPY", both_strands=False)
    aligned = ["".join(letter + gap * rng.choice([0, 0, 0, 3]) for letter in text) for text in texts]
    found = discover_motifs(path := save_fasta(tmp_path / "in.fa", aligned), 1, width=10)
    assert sorted(found[0].sites.start) == sorted(start for _, start, _ in sites)
    assert [type(note) for note in found.notes] == [GapsRemoved]
    assert len(scan_motifs(found, path, threshold=1e-9)) == 10
