"""Tables and VCFs as people save them, through the command line."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cyvcf2 import VCF, Writer

from emstep import InputError, haplotype_frequencies

DATA = Path(__file__).parent / "data"
COUNTS = {"A": 16, "AB": 1, "B": 2, "O": 11}
PEOPLE = [name for name, n in COUNTS.items() for _ in range(n)]
ROWS = [
    ["01:01", "02:01", "08:01", "07:02"],
    ["01:01", "01:01", "08:01", "08:01"],
    ["02:01", "03:01", "07:02", "07:02"],
    ["03:01", "01:01", "", ""],
    ["02:01", "", "07:02", "44:02"],
]
HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"


def saved(text, name="data.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def table(header, rows=ROWS, blank="", delimiter=","):
    lines = [delimiter.join([f"s{i}", *(cell or blank for cell in row)]) for i, row in enumerate(rows)]
    return "\n".join([header] * bool(header) + lines) + "\n"


def vcf(*variants, keys="GT"):
    lines = [HEADER + "".join(f"\ts{i}" for i in range(len(variants[0].split())))]
    lines += ["\t".join(f"1 {i}00 v{i} A G . . . {keys} {calls}".split()) for i, calls in enumerate(variants, 1)]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        "phenotype,count\nA,16\nB,2\nAB,1\nO,11\n",
        "\ufeffBlutgruppe;Anzahl\r\na;16,0\r\n\r\nb;2,0\r\nab;1,0\r\n0;11,0\r\n",
        "Donors in May\n\nN\tBlood type\n16\t A \n2\tB\n1\tAB\n11\tO\n",
        "A,16\nB,2\nAB,1\nO,11\n",
        '"","Var1","Freq"\n"1","A",16\n"2","AB",1\n"3","B",2\n"4","O",11\n',
        "type,count,percent\nA+,10,33.3\nA-,6,20\nB+,2,6.7\nAB+,1,3.3\nO+,11,36.7\n",
        "type,donors\nA+,10\nA-,6\nB+,2\nAB+,1\nO+,11\n",
        "16,A\n2,B\n1,AB\n11,O\n",
        "name,count\nA,16\nB,2\nAB,1\nO,11\n",
        "country,ht,wt,type\n" + "".join(f"U{'SK'[i % 2]},{170 + i % 3},70,{name}\n" for i, name in enumerate(PEOPLE)),
        "A,B,AB,O\n16,2,1,11\n",
        "town,A,B,AB,O,total\nx,10,2,0,1,13\ny,6,0,1,10,17\n",
        "\n".join(PEOPLE),
        "\n".join(["type", *PEOPLE, "NA"]),
        "id,sex,age,group\n" + "".join(f"{i},{'MF'[i % 2]},{20 + i % 9},{name}\n" for i, name in enumerate(PEOPLE)),
        "N,type\n" + "".join(f"{i},{name}\n" for i, name in enumerate(PEOPLE, 1)),
    ],
)
def test_tables_of_phenotypes(run, text):
    assert run.json("alleles", saved(text))["observed"] == COUNTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phenotype,count\nA,16\nB,-2\n", "line 3, column 'count': the count is negative (-2)"),
        ("phenotype,count\nA,16\nB,\nO,3\n", "line 3, column 'count': the count is missing"),
        ("phenotype,count\nA,16\nB,2\nZ,1\n", "line 4, column 'phenotype': unknown phenotype 'Z'"),
        ("phenotype,frequency\nA,0.6\nO,0.4\n", "whole numbers of people"),
        ("mother,child\nA,O\nA,B\nO,O\n", "--column"),
        ("town,type,donors\nx,A,3\nx,O,4\ny,A,5\ny,O,6\n", "--counts"),
        ("A,B,AB,O,Q\n1,2,3,4,5\n", "unknown phenotype 'Q'"),
        ("AB\nA\nO\nO\n", "--no-header"),
        ("", "empty"),
    ],
)
def test_bad_tables_of_phenotypes(run, text, message):
    assert message in run.refusal("alleles", saved(text))


def test_alleles_on_the_line_with_a_trace(run):
    words = ["alleles", "A=16", "B=2", "AB=1", "O=11", "--start", "A=.4,B=.2", "--start", "O=.4", "--trace"]
    lines = run(*words).stdout.splitlines()
    assert lines[2].split()[2:] == ["0.372222", "0.056667", "0.571111"]
    assert "Hardy-Weinberg: chi-square 0.0044, 1 df, p = 0.947." in lines
    assert run.json(*words)["trace"][1]["frequencies"]["A"] == pytest.approx(67 / 180)
    assert "'nothing.csv' is neither a file nor a count" in run.refusal("alleles", "nothing.csv")
    assert "count of B is negative" in run.refusal("alleles", "A=1", "B=-2")
    assert "may mark" in run.refusal("alleles", "A=12.000", "O=9.000")


def test_populations_and_their_files(run):
    path = saved("town,type,n\nx,A,5\nx,O,4\nY,A,3\ny,O,1\n")
    document = run.json("alleles", path, "--by", "town", "--trace", "-o", "out")
    assert document["populations"]["Y"]["trace"][-1]["frequencies"]["O"] == pytest.approx(0.5, abs=1e-6)
    written = pd.read_csv("out/frequencies.csv").set_index(["population", "allele"])
    assert written.frequency["x", "O"] == pytest.approx(2 / 3, abs=1e-6)
    assert "== town: Y ==" in run("alleles", path, "--by", "town", "--details").stdout
    assert "would be overwritten" in run.refusal("alleles", "out/genotypes.csv", "-o", "out")


@pytest.mark.parametrize(
    "text",
    [
        table("sample,A.a1,A.a2,B.a1,B.a2"),
        table("id,A_1,A_2,B_1,B_2", blank="****"),
        table("ID,A1,A2,B1,B2", blank="0"),
        table("Name;HLA-A (1);HLA-A (2);HLA-B (1);HLA-B (2)", blank="-", delimiter=";"),
        table("id\tA\tA\tB\tB", blank="?", delimiter="\t"),
        table('"",A,A.1,B,B.1', blank="NA"),
        table("id,A,,B,"),
        table("id, a allele 1 ,A Allele 2,B_a,B_b", blank="-9"),
        table("id,A_1,B_1,A_2,B_2", [[a, c, b, d] for a, b, c, d in ROWS]),
        table("id,A,B", [[f"{a or '?'}/{b or '?'}", f"{c}+{d}" if c else ""] for a, b, c, d in ROWS]),
        table("id,A_1,A_2,B_1,B_2").replace("s1,01:01", "s1,a*01:01"),
        table("id,A_1,A_2,B_1,B_2,PC1,PC2,PC3", [[*row, "1", "2", "3"] for row in ROWS]),
        "\ufeffHLA types\r\n\r\n" + table("id,A_1,A_2,B_1,B_2").replace("\n", "\r\n"),
        table(None),
    ],
)
def test_tables_of_genotypes(run, text):
    clean = haplotype_frequencies(ROWS)
    for document in (run.json("haplotypes", saved(text)), run.json("haplotypes", "data.csv", "--loci", "a,B")):
        assert (document["frequencies"], document["incomplete"]) == (clean.frequencies, 2)


def test_allele_names_stay_text(run):
    path = saved("A_1,A_2,B_1,B_2\n0101,0101,0,1\n1.10,1.1,1,1\n")
    assert set(run.json("haplotypes", path)["frequencies"]) == {"0101~0", "0101~1", "1.10~1", "1.1~1"}


def test_snps_in_one_column_and_in_a_ped_file(run):
    expected = pytest.approx({"A~C": 0.625, "G~T": 0.375}, abs=1e-3)
    assert run.json("haplotypes", saved("id,rs1,rs2\na,AA,CC\nb,ag,CT\nc,GG,TT\nd,AA,--\n"))["frequencies"] == expected
    ped = "f a 0 0 1 1 A A C C\nf b 0 0 2 1 A G C T\nf c 0 0 1 2 G G T T\nf d 0 0 1 1 A A 0 0\n"
    assert run.json("haplotypes", saved(ped, "x.ped"))["frequencies"] == expected


def test_a_missing_mark_is_not_an_allele(run):
    path = saved("A_1,A_2,B_1,B_2\n0101,0201,1301,1401\n****,****,1301,1401\n")
    document = run.json("haplotypes", path)
    assert set(document["frequencies"]) in ({"0101~1301", "0201~1401"}, {"0101~1401", "0201~1301"})
    assert document["log_likelihood"] == pytest.approx(2 * np.log(0.5))
    assert "2 people (1 with missing calls" in run("haplotypes", path).stdout


def test_partly_typed_people_need_no_other_format(run):
    text = "A_1,A_2,B_1,B_2,DRB1_1,DRB1_2\n02:01,02:02,?,?,03:02,15:01\n08:03,?,01:01,06:01,15:01,02:02\n"
    document = run.json("haplotypes", saved(text))
    assert document["people"] == document["incomplete"] == 2
    # At best the two share their 15:01 haplotype, which gives each a probability of 2 x 1/2 x 1/4.
    assert [p for name, p in document["frequencies"].items() if name.endswith("15:01")] == pytest.approx([0.5])
    assert document["log_likelihood"] == pytest.approx(2 * np.log(0.25))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table("id,A_1,A_2,B_1,B_2"), ["--loci", "A,DRB1"], "no locus 'DRB1'; it has 'A', 'B'"),
        (table("id,A_1,A_2,B_1,B_2"), ["--loci", "A,a"], "named twice"),
        (table("id,A_1,A_2,B_1,B_2") + "s9,01:01,01:01,08:01\n", [], "line 7"),
        (table("id,A_1,A_2,B_1,C_2"), [], "'B_1' has no partner"),
        (table("id,w,x,y,z"), [], "no two columns"),
        (table("id,A_1,A_2,B_1,B_2"), ["--region", "1:1-5"], "only to a VCF"),
        (table("id,A_1,A_2,B_1,B_2"), ["--start", "01:01~99:99=0.5"], "nobody has '99:99' at locus B"),
        ("id,A_1,A_2\nx,NA,NA\n", [], "no genotype calls"),
        ("id,A_1,A_2\nx,a~b,c\n", [], "joins haplotypes"),
    ],
)
def test_bad_tables_of_genotypes(run, text, options, message):
    assert message in run.refusal("haplotypes", saved(text), *options)


def test_the_files_of_a_haplotype_fit(run):
    path = saved(table("id,A_1,A_2,B_1,B_2").replace("s0", "=1+1"))
    document = run.json("haplotypes", path, "-o", "out")
    assert dict(pd.read_csv("out/frequencies.csv").to_numpy()[:, :2]) == pytest.approx(document["frequencies"])
    pair = ["'=1+1", "01:01~08:01", "02:01~07:02", pytest.approx(document["pairs"]["probability"][0])]
    assert pd.read_csv("out/pairs.csv").iloc[0].tolist() == pair
    assert pd.read_csv("out/linkage.csv").r2[0] == pytest.approx(document["linkage"]["r2"][0][1])
    again = run.json("haplotypes", path, "--start", "out/model.json", "--trace")
    assert again["trace"][0]["log_likelihood"] == pytest.approx(document["log_likelihood"])
    assert run("haplotypes", path, "--trace").stdout.split()[:3] == ["step", "log-likelihood", "01:01~08:01"]


@pytest.mark.parametrize("command", [["alleles", "A=3", "O=2"], ["haplotypes", "data.csv"]])
def test_a_damaged_model_file_is_refused_or_harmless(run, command):
    saved(table("id,A_1,A_2,B_1,B_2"))
    run(*command, "-o", "out")
    document = json.loads(Path("out/model.json").read_text())
    first = next(iter(document["frequencies"]))
    damage = [{"frequencies": document["frequencies"] | {first: value}} for value in (-1, None, "x", [1], 1e300)]
    damage += [{"frequencies": value} for value in ({}, [], {"q": 1})] + [
        {"log_likelihood": None},
        {"format_version": 9},
    ]
    for change in damage:
        assert "bad.json" in run.refusal(*command, "--start", saved(json.dumps(document | change), "bad.json"))


def test_phase_is_used_unless_ignored(run):
    path = saved(vcf("0|1 0/0 1/1", "1|0 0/0 1/1"), "x.vcf")
    assert run.json("haplotypes", path)["frequencies"] == pytest.approx(
        {"A~A": 1 / 3, "G~G": 1 / 3, "A~G": 1 / 6, "G~A": 1 / 6}
    )
    inferred = pytest.approx({"A~A": 0.5, "G~G": 0.5})
    assert run.json("haplotypes", path, "--ignore-phase")["frequencies"] == inferred
    apart = saved(vcf("0|1:7 0/0 1/1", "1|0:9 0/0:. 1/1", keys="GT:PS"), "sets.vcf")
    assert run.json("haplotypes", apart)["frequencies"] == inferred


def test_the_separator_does_not_change_what_is_missing(run):
    documents = [run.json("haplotypes", saved(vcf(f"{call} 1/1"), "x.vcf")) for call in ("0|.", "0/.", ".|0", "./0")]
    for document in documents:
        assert document["incomplete"] == 1
        assert document["frequencies"]["G"] == pytest.approx(np.sqrt(0.5), abs=1e-3)  # the top of (1 - g^2) g^2


def test_a_haploid_call_is_one_allele(run):
    document = run.json("haplotypes", saved(vcf("0/1 0 0/1"), "x.vcf"))
    assert document["frequencies"] == pytest.approx({"A": 0.6, "G": 0.4}, abs=1e-4)
    assert [document["pairs"][key][1] for key in ("first", "second", "probability")] == ["A", None, pytest.approx(1)]


def test_linkage_at_a_site_with_one_allele_is_undefined_with_a_reason(run):
    path = saved(vcf("0/1 0/0 1/1", "0/0 0/0 0/0"), "x.vcf")
    assert run.json("haplotypes", path)["linkage"]["r2"] == [[pytest.approx(1), None], [None, None]]
    assert "undefined for a locus with one allele: v2" in run("haplotypes", path).stdout


def test_every_form_of_a_vcf_gives_the_same(run):
    text = gzip.decompress((DATA / "indexed.vcf.gz").read_bytes()).decode()
    for name in ("indexed.vcf.gz", "indexed.vcf.gz.tbi"):
        shutil.copy(DATA / name, name)
    source = VCF("indexed.vcf.gz")
    binary = Writer("x.bcf", source, "wb")
    for variant in source:
        binary.write_record(variant)
    binary.close()
    forms = [
        "indexed.vcf.gz",
        "x.bcf",
        saved(gzip.compress(text.encode()), "plain.vcf.gz"),
        saved("\ufeff" + text.replace("\n", "\r\n\r\n"), "windows.txt"),
        saved(text.replace("\t0|", "\t|0|").replace("\tA\t", "\ta\t"), "newer.VCF"),
    ]
    clean = run.json("haplotypes", saved(text, "x.vcf"), "--loci", "v2,1:300")
    assert clean["frequencies"] == pytest.approx({"A~T": 0.5, "A~A": 0.25, "G~G": 0.25})
    clean["diagnostics"] = []  # they name the file
    for path in forms:
        assert run.json("haplotypes", path, "--region", "chr1:150-1,000") | {"diagnostics": []} == clean
        assert "no variants in that region" in run.refusal("haplotypes", path, "--region", "9")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (vcf("0/1 0/0", "0/1"), [], "line 4: 1 calls for 2 samples"),
        (vcf("0/1 0/0", "0/1 0/0 0/0"), [], "line 4: 3 calls for 2 samples"),
        (vcf("0/x 0/0"), [], "line 3: '0/x' is not a call"),
        (vcf("0/2 0/0"), [], "REF and ALT do not list"),
        (vcf("0/1/1 0/0"), [], "more than two alleles"),
        (vcf("3 4", keys="DP"), [], "no genotype calls"),
        (vcf("./. ."), [], "no genotype calls"),
        (vcf("0/1").replace("\t", " "), [], "parted by tabs"),
        (vcf("0/1"), ["--loci", "v1,rs7"], "no locus 'rs7'"),
        (vcf("0/1"), ["--region", "1:9-2"], "ends before it begins"),
        (vcf(*["0/1"] * 501), [], "limited to 500 loci"),
        (gzip.compress(vcf(*["0/1"] * 50).encode())[:-20], [], "cut short"),
        ("", [], "not a VCF"),
    ],
    ids=range(13),
)
def test_bad_vcfs(run, text, options, message):
    assert message in run.refusal("haplotypes", saved(text, "x.vcf"), *options)


@pytest.mark.parametrize("text", [vcf("0/1 0/0"), "S_1,S_2\nA,G\nA,A\n"], ids=["vcf", "table"])
def test_a_pipe(text):
    words = [sys.executable, "-m", "emstep", "haplotypes", "-", "--json"]
    printed = subprocess.run(words, input=text, text=True, capture_output=True, check=True).stdout
    assert json.loads(printed)["frequencies"] == pytest.approx({"A": 0.75, "G": 0.25})


def test_a_name_like_an_address_is_a_local_path(run):
    Path("data:").mkdir()
    for name in ("indexed.vcf.gz", "indexed.vcf.gz.tbi"):
        shutil.copy(DATA / name, f"data:/{name}")
        shutil.copy(DATA / name, f"a##idx##{name}")
    assert haplotype_frequencies("data:/indexed.vcf.gz", region="1").loci == ["v1", "v2", "v3"]
    with pytest.raises(InputError, match="rename"):
        haplotype_frequencies("a##idx##indexed.vcf.gz", region="1")


def test_edited_files_give_a_result_or_a_message(run):
    rng = np.random.default_rng(0)
    pieces = ["", "\t", ",", "\n", ".", "|", "-1", "9" * 30, "inf", "é", ":"]
    for name, text in (("x.vcf", vcf("0/1 0|1 1", "1|0 ./0 0")), ("x.csv", table("id,A_1,A_2,B_1,B_2"))):
        outcomes = set()
        for at in rng.integers(len(text), size=60):
            try:
                result = haplotype_frequencies(
                    saved(text[:at] + rng.choice(pieces) + text[at + rng.integers(3) :], name)
                )
            except InputError:
                outcomes.add("message")
            else:
                outcomes.add("result")
                assert (sum(result.frequencies.values()), result.log_likelihood <= 1e-9) == (pytest.approx(1), True)
        assert outcomes == {"message", "result"}
