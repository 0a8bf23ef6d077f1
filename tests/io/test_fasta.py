import gzip
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from Bio import SeqIO
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

from emstep.data import fasta
from emstep.data.fasta import read_fasta, stream_fasta
from emstep.data.sequences import DNA, PROTEIN, RNA, from_texts
from emstep.errors import InputError

CLEAN = ">one first\nACGTNACG\n>two\nTTGACA\n"


def contents(sequences):
    return [(name, sequences.text(i)) for i, name in enumerate(sequences.names)]


def saved(tmp_path, content):
    path = tmp_path / "input.fa"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n\n> one\tfirst\nacg\n\ntRa cg \n\n>two\nTUGACA\n\n",
        CLEAN.replace("first", "caf\xe9").encode("latin-1"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert contents(read_fasta(saved(tmp_path, content))) == [("one", "ACGTNACG"), ("two", "TTGACA")]


@pytest.mark.parametrize("block", [1, 2, 3, 7, 64])
def test_any_block_size_agrees_with_biopython(tmp_path, monkeypatch, block):
    rng = np.random.default_rng(block)
    records = [SeqRecord(Seq("".join(rng.choice(list("ACGTN"), rng.integers(150)))), f"r{i}>x") for i in range(20)]
    SeqIO.write(records, tmp_path / "input.fa", "fasta")
    monkeypatch.setattr(fasta, "BLOCK", block)
    expected = [(record.id, str(record.seq)) for record in records]
    assert contents(read_fasta(tmp_path / "input.fa")) == expected == contents(from_texts(records))
    batches = list(stream_fasta(tmp_path / "input.fa", None, 300))
    assert len(batches) > 2
    assert [record for batch in batches for record in contents(batch)] == expected


def test_every_record_is_kept_whatever_its_name(tmp_path):
    sequences = read_fasta(saved(tmp_path, ">a\nAC\n>a\nGT\n>\nAA\n>empty\n"))
    assert contents(sequences) == [("a", "AC"), ("a", "GT"), ("sequence_3", "AA"), ("empty", "")]


@pytest.mark.parametrize(
    ("text", "alphabet"),
    [("ACGTNNNNNNNN", DNA), ("acgtryacgt", DNA), ("ACGUUGCA", RNA), ("MKVLAAGIE*", PROTEIN), ("MKHRDSWA", PROTEIN)],
)
def test_alphabet_is_detected(text, alphabet):
    assert from_texts([text]).alphabet == alphabet


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (">a\n>b\n", "no sequence letters"),
        ("name,sequence\na,ACGT\n", "not FASTA: it begins with 'name,sequence'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN + ">bad\nACGTAEGT\n", "record 'bad': 'E' at position 6 is not in the DNA alphabet"),
        (CLEAN + ">bad\n-CGT\n", "record 'bad': '-' at position 1 .* gaps"),
        (CLEAN + ">bad\nACGTACGTACGT\u00e9\n", "'\u00e9' at position 13"),
        (gzip.compress(CLEAN.encode() * 50, mtime=0)[:-12], "cut short"),
    ],
)
def test_bad_files_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_fasta(saved(tmp_path, content))


def test_standard_input_may_be_compressed():
    code = "from emstep.data.fasta import read_fasta; print(read_fasta('-').text(1))"
    done = subprocess.run([sys.executable, "-c", code], input=gzip.compress(CLEAN.encode()), capture_output=True)
    assert done.stdout.split() == [b"TTGACA"]


def test_a_long_record_takes_little_more_than_a_byte_a_letter(tmp_path):
    path = saved(tmp_path, b">chr\n" + (b"ACGT" * 15 + b"\n") * 1_000_000)
    tracemalloc.start()
    length = read_fasta(path).lengths[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 60_000_000
    assert peak < 1.6 * length


def test_parts_hold_the_same_records():
    sequences = from_texts({"a": "ACG", "b": "", "c": "TTTTTTT", "d": "GN"})
    assert [record for chunk in sequences.chunks(4) for record in contents(chunk)] == contents(sequences)
    assert contents(sequences.take(np.array([3, 0]))) == [("d", "GN"), ("a", "ACG")]
