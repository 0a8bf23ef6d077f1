"""Files of known motifs, matching against them, and ranking them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planting import planted, random_texts, save_fasta, simple_case
from scipy import stats

from emstep import InputError, discover_motifs, match_motifs, rank_motifs, scan_motifs
from emstep.motifs.formats.reading import read_motifs
from emstep.motifs.known.database import SmallDatabase, to_database
from emstep.motifs.known.ranking import SmallControl
from emstep.motifs.known.tomtom import TargetColumns

COUNTS = np.array([[8, 1, 1, 0], [0, 10, 0, 0], [2, 2, 5, 1], [0, 0, 1, 9], [3, 3, 2, 2]])


def rows(values, form="{}"):
    return [form.format(" ".join(map(str, row)), k + 1, "ACGT"[k % 4]) for k, row in enumerate(values.tolist())]


def xml(background, attributes):
    positions = "".join('<pos A="{}" C="{}" G="{}" T="{}"/>'.format(*row) for row in (COUNTS / 10).tolist())
    return f"<model>{background}</model><motifs><motif {attributes}>{positions}</motif></motifs>"


VALUES = "".join(f'<value letter_id="{letter}">0.25</value>' for letter in "ACGT")
FORMATS = {
    "jaspar": ([">MA1.1\tFox", *rows(COUNTS.T, "{2}  [ {0} ]")] * 2, "MA1.1", "Fox", 10),
    "jaspar without letters": ([">MA1.1 Fox", *rows(COUNTS.T)], "MA1.1", "Fox", 10),
    "pfm": (rows(COUNTS.T), "m", "", 10),
    "transfac": (
        ["AC  M1", "XX", "ID  V$FOX", "P0      A      C      G      T", *rows(COUNTS, "0{1}   {0}  N"), "XX", "//"] * 2,
        "M1",
        "V$FOX",
        10,
    ),
    "transfac, loosely": (["ID M1", "PO\tA\tC\tG\tT", *rows(COUNTS / 10, "{1} {0}")], "M1", "", 20),
    "homer": (
        [">ACGTN\tFox(Forkhead)/Liver/Homer\t6.1\t-90\t0", *rows(COUNTS / 10)] * 2,
        "Fox(Forkhead)/Liver/Homer",
        "Fox",
        20,
    ),
    "streme": (
        [
            "<STREME>",
            xml(
                f"<background_frequencies>{VALUES}</background_frequencies>",
                'id="1-ACGTN" alt="STREME-1" total_sites="7"',
            ),
            "</STREME>",
        ],
        "1-ACGTN",
        "STREME-1",
        7,
    ),
    "dreme": (
        [
            "<dreme>",
            xml(
                '<background A=".25" C=".25" G=".25" T=".25" from="dataset"/>',
                'id="m01" alt="DREME-1" seq="ACGTN" nsites="7"',
            ),
            "</dreme>",
        ],
        "ACGTN",
        "DREME-1",
        7,
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n\r\n"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read(tmp_path, name, newline):
    lines, *fields = FORMATS[name]
    (path := tmp_path / "m").write_bytes(("\ufeff" + newline.join(lines)).encode())
    motifs = read_motifs(path)
    assert len(motifs) == lines.count(lines[0])
    for motif in motifs:
        assert [motif.name, motif.alt_name, pytest.approx(motif.n_sites)] == fields
        np.testing.assert_allclose(motif.matrix, COUNTS / 10)
    assert [hit.start for hit in scan_motifs(path, ["TTACGTATT"], threshold=0.003, both_strands=False)] == [3] * len(
        motifs
    )


def test_four_columns_are_told_from_four_letters(tmp_path):
    (tmp_path / "jaspar").write_text("\n".join([">m", *rows(COUNTS[:4].T)]))
    (tmp_path / "homer").write_text("\n".join([">ACGT\tm\t5", *rows(COUNTS[:4] / 10)]))
    for name in ("jaspar", "homer"):
        np.testing.assert_allclose(read_motifs(tmp_path / name)[0].matrix, COUNTS[:4] / 10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">m\nA [ 1 2 ]\nC [ 1 2 ]\nG [ 1 ]\nT [ 1 2 ]\n", "line 1: motif m needs rows of equal length"),
        (">m\nA [ 1 2 ]\nC [ 1 x ]\n", "line 3: expected a row"),
        (">m\n1 -2 0 1\n1 1 1 1\n", "not scores"),
        (">s1\nACGTACGT\n", "holds no motif"),
        ("<!DOCTYPE HTML><html>", "web page"),
    ],
)
def test_a_bad_matrix_is_told_its_line(tmp_path, text, message):
    (tmp_path / "m").write_text(text)
    with pytest.raises(InputError, match=message):
        read_motifs(tmp_path / "m")


def random_motifs(rng, n, size=4):
    return [rng.dirichlet(np.full(size, 1.2 / size), rng.integers(5, 15)) for _ in range(n)]


@pytest.mark.parametrize(("size", "both_strands"), [(4, True), (4, False), (20, False)])
def test_alignments_equal_trying_every_offset(size, both_strands):
    rng = np.random.default_rng(size)
    *targets, query = random_motifs(rng, 41, size)
    strands = [[target, target[::-1, ::-1]][: 1 + both_strands] for target in targets]
    medians = np.median(
        np.linalg.norm(query[:, None] - np.concatenate([m for pair in strands for m in pair]), axis=2), axis=1
    )
    for pair, _, offset, reverse in zip(strands, *TargetColumns(targets, both_strands).align(query), strict=True):
        scores = [medians[:, None] - np.linalg.norm(query[:, None] - target, axis=2) for target in pair]
        best = max(np.trace(each, shift) for each in scores for shift in range(1 - len(query), len(pair[0])))
        assert np.trace(scores[int(reverse)], offset) > best - 0.05


def test_p_values_are_uniform_for_unrelated_motifs():
    rng = np.random.default_rng(1)
    columns = TargetColumns(random_motifs(rng, 1500), True)
    p_values = np.concatenate([columns.align(query).p_value for query in random_motifs(rng, 40)])
    for level in (0.1, 0.01, 0.001):
        assert (p_values <= level).mean() == pytest.approx(level, rel=0.35)


def test_matches_have_offset_strand_and_q_values(run):
    rng = np.random.default_rng(2)
    known = {f"k{k}": matrix for k, matrix in enumerate(random_motifs(rng, 80))}
    target = known["k3"] = rng.dirichlet(np.full(4, 0.3), 12)
    queries = {"inner": target[2:10], "turned": np.vstack([np.full((3, 4), 0.25), target[::-1, ::-1][:9]])}
    found = match_motifs(queries, known, threshold=1)
    assert [(m[0].name, m[0].offset, m[0].overlap, m[0].strand) for m in found] == [
        ("k3", 2, 8, "+"),
        ("k3", -3, 9, "-"),
    ]
    np.testing.assert_allclose(found[1][0].matrix[:9], queries["turned"][3:])
    np.testing.assert_allclose(
        [m.q_value for m in found[0]], stats.false_discovery_control([m.p_value for m in found[0]])
    )
    for name, motifs in (("q.homer", queries), ("k.homer", known)):
        Path(name).write_text("".join(f">N\t{key}\t5\n" + "\n".join(rows(m)) + "\n" for key, m in motifs.items()))
    assert "k3" in run("match", "q.homer", "k.homer", "--top", 1, "-o", "out").stdout
    table = pd.read_csv("out/matches.tsv", sep="\t")
    assert table[["Query_ID", "Target_ID", "Optimal_offset"]].to_numpy().tolist() == [
        ["inner", "k3", 2],
        ["turned", "k3", -3],
    ]
    assert Path("out/report.html").read_text().count("aligned with its best match") >= 2
    assert [type(note) for note in match_motifs(queries, {"k": target}).notes] == [SmallDatabase]
    with pytest.raises(InputError, match="cannot be compared with protein"):
        match_motifs(np.eye(20), known)


def test_jaspar_is_read_as_pyjaspar_reads_it_and_names_motifs_by_default():
    pyjaspar = pytest.importorskip("pyjaspar")
    theirs = {motif.matrix_id: motif for motif in pyjaspar.jaspardb().fetch_motifs(tax_group="nematodes")}
    ours = to_database("jaspar:nematodes").motifs
    assert {(motif.name, motif.alt_name) for motif in ours} == {(key, motif.name) for key, motif in theirs.items()}
    np.testing.assert_allclose(ours[0].matrix.T, [theirs[ours[0].name].pwm[letter] for letter in "ACGT"])
    texts = simple_case(word="TTCAGCACCATGGACAGCGCC", mutation=0.1)[0]
    assert discover_motifs(texts, 1)[0].matches[0].name == "REST"
    assert discover_motifs(texts, 1, known="none")[0].matches == []


def test_known_motifs_are_ranked_by_enrichment_and_centrality(run):
    rng = np.random.default_rng(3)
    words = {"central": "GACGTC", "spread": "TCCGTTATCG", "shared": "GGATTACAGC", "absent": "CTTAGCCGTA"}
    texts, control = (
        planted(rng, random_texts(rng, n, length), words["shared"], 0.5)[0] for n, length in ((300, 100), (500, 130))
    )
    texts = planted(rng, texts[::-1], words["spread"], 0.2)[0]
    texts = [text[:47] + words["central"] + text[53:] if i % 2 else text for i, text in enumerate(texts)]
    known = {name: np.eye(4)[["ACGT".index(c) for c in word]] for name, word in words.items()}
    ranking = rank_motifs(texts, known, control=control)
    assert [(each.name, each.significant, each.log10_central_evalue < -10) for each in ranking][:2] == [
        ("central", True, True),
        ("spread", True, False),
    ]
    assert ranking[3].log10_evalue > -1
    first = rank_motifs(texts, known, control=(same := [text[:100] for text in control]))[0]
    a, b = (sum(words["central"] in text for text in each) for each in (texts, same))
    exact = stats.fisher_exact([[a, 300 - a], [b, 500 - b]], "greater").pvalue
    assert (first.share, first.negatives_share) == (a / 300, b / 500)
    assert 0 < first.log10_evalue - np.log10(exact) < np.log10(4 * 7) + 1e-9
    Path("k.homer").write_text("".join(f">N\t{key}\t5\n" + "\n".join(rows(m)) + "\n" for key, m in known.items()))
    printed = json.loads(run("enrich", save_fasta("in.fa", texts), "k.homer", "--json", "-o", "out").stdout)
    assert {motif["name"] for motif in printed["motifs"] if motif["significant"]} == {"central", "spread", "shared"}
    assert len(pd.read_csv("out/enrichment.tsv", sep="\t")) == 4
    assert Path("out/report.html").exists()


def test_sequences_that_a_small_control_leaves_untested_are_noted():
    rng, box = np.random.default_rng(0), {"box": np.eye(4)[[2, 0, 3, 3, 0, 1, 0, 2]]}
    sequences, control = (["".join(row) for row in rng.choice(list("ACGT"), shape)] for shape in ((40, 50), (40, 70)))
    few, enough = (rank_motifs(sequences, box, control=own) for own in (control[:10], control))
    assert (few.n_sequences, [type(note) for note in few.notes]) == (10, [SmallControl])
    assert (enough.n_sequences, list(enough.notes)) == (40, [])


def test_a_negative_number_of_matches_is_refused():
    with pytest.raises(InputError, match="top"):
        match_motifs(np.eye(4), np.eye(4), top=-1)
