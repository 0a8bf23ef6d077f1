"""Reading motifs in any format: the MEME Suite's text and XML and motifs.json here, and the rest in `matrices`."""

import os
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import numpy as np

from emstep.data.opening import whole_text
from emstep.data.output import PathLike
from emstep.data.sequences import ALPHABETS, DNA, PROTEIN, Alphabet, alphabet_named
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.motifs.formats.matrices import NUMBER, read_matrices
from emstep.motifs.motif import Motif
from emstep.shell.model_file import read_model

ROW_TOLERANCE = 0.03  # files round their probabilities, some to two places
LEAST_FREQUENCY = 1e-6  # stands for a background frequency that a file rounded to 0
STARTS_WITH_NUMBER = re.compile(r"[-+]?\.?\d")


def read_motifs(path: PathLike) -> list[Motif]:
    text = whole_text(path)
    if text.lstrip().startswith("{"):
        motifs = read_model(path, {"motifs": _from_json})
    elif text.lstrip().startswith("<"):
        motifs = _from_xml(text, path)
    else:
        motifs = read_matrices(text, os.fspath(path)) or list(_MemeText(text, os.fspath(path)).motifs())
    if not motifs:
        raise InputError(f"{path} holds no motif in a format of MEME, STREME, DREME, JASPAR, TRANSFAC or HOMER")
    return motifs


def _from_json(document: dict[str, Any]) -> list[Motif]:
    alphabet, letters = alphabet_named(document["alphabet"]), np.array(document["background"]["letters"], float)
    return [
        Motif(
            str(each["name"]),
            alphabet,
            np.array(each["matrix"], float),
            each["n_sites"],
            str(each["alt_name"]),
            letters,
        )
        for each in document["motifs"]
    ]


def _from_xml(text: str, path: PathLike) -> list[Motif]:
    """meme.xml has arrays of values, and streme.xml and dreme.xml have an attribute for each letter."""

    def numbers(element: Any) -> dict[str, float]:
        values = {value.attrib["letter_id"][-1]: float(value.text) for value in element.iter("value")}
        return values or {key: float(value) for key, value in element.attrib.items() if key.isupper()}

    if re.match(r"\s*<(!doctype )?html", text, re.I):
        raise InputError(f"{path} is a web page; give the .txt or .xml file that came with it")
    try:
        root = ElementTree.fromstring(text.strip())
        frequencies = numbers([*root.findall("model/background_frequencies"), *root.findall("model/background")][0])
        alphabet, motifs = _alphabet_of("".join(frequencies)), []
        for motif in root.findall("motifs/motif"):
            rows = motif.findall("pos") or motif.findall("probabilities/alphabet_matrix/alphabet_array")
            matrix = _normalised([[row[letter] for letter in alphabet.letters] for row in map(numbers, rows)])
            name = motif.get("name") or motif.get("seq") or motif.attrib["id"]
            n_sites = float(motif.get("sites") or motif.get("nsites") or motif.attrib["total_sites"])
            background = _normalised(np.maximum(list(frequencies.values()), LEAST_FREQUENCY))
            motifs.append(Motif(name, alphabet, matrix, n_sites or Motif.n_sites, motif.get("alt", ""), background))
        return motifs
    except (ElementTree.ParseError, LookupError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not the XML of MEME, STREME or DREME, or is damaged: {error}") from error


def _normalised(values: Any) -> Array:
    values = np.asarray(values, float)
    with np.errstate(invalid="ignore"):
        return values / values.sum(-1, keepdims=True)


def _alphabet_of(letters: str) -> Alphabet:
    for alphabet in ALPHABETS.values():
        if alphabet.letters == letters.upper():
            return alphabet
    raise InputError(f"the alphabet {letters!r} is not ACGT, ACGU or the 20 amino acids")


class _MemeText:
    def __init__(self, text: str, source: str) -> None:
        self.lines = [" ".join(line.split()) for line in text.split("\n")]
        self.source = source
        self.alphabet: Alphabet | None = None
        self.background: Array | None = None
        self.number = 0
        """Of the line that was read last, counting from 1."""

    def motifs(self) -> Iterator[Motif]:
        # meme.txt repeats each name on lines that start with "Motif", so capitals settle it if they are used.
        keyword = re.compile(r"MOTIF(?:\s|$)", 0 if any(line.startswith("MOTIF") for line in self.lines) else re.I)
        heads = [k for k, line in enumerate(self.lines) if keyword.match(line)]
        try:
            self._read_header(heads[0] if heads else 0)
            for head, stop in zip(heads, [*heads[1:], len(self.lines)], strict=False):
                yield self._read_motif(head, stop)
        except InputError as error:
            raise InputError(f"{self.source}, line {self.number}: {error}") from error

    def _read_header(self, stop: int) -> None:
        for k, line in enumerate(self.lines[:stop]):
            self.number = k + 1
            if match := re.match(r"ALPHABET\s*=\s*(.*)", line, re.I):
                self.alphabet = _alphabet_of(re.sub(r"\s", "", match[1]))
            elif line.upper().startswith("ALPHABET"):
                self.alphabet = _alphabet_of(self._core_letters(k + 1, stop))
            elif "background letter frequencies" in line.lower():
                self._read_background(" ".join(self.lines[k + 1 : stop]))
            elif line.lower().startswith("letter-probability matrix"):
                raise InputError("a matrix comes before the first MOTIF line")

    def _core_letters(self, first: int, stop: int) -> str:
        """Of an alphabet that is defined letter by letter. Lines with an equals sign define ambiguity letters."""
        letters: list[str] = []
        for line in self.lines[first:stop]:
            if line.upper().startswith("END ALPHABET"):
                break
            line = re.sub(r'"[^"]*"', "", line).partition("#")[0].strip()
            letters += [part.strip()[:1] for part in line.split("~")] if "=" not in line else []
        return "".join(sorted(letters))

    def _read_background(self, text: str) -> None:
        listed = re.match(rf"(?:\s*[A-Za-z]\s+{NUMBER}(?!\S))*", text)
        words = listed[0].split() if listed else []
        frequencies = dict(sorted(zip(map(str.upper, words[::2]), map(float, words[1::2]), strict=True)))
        values = np.array(list(frequencies.values()))
        size = self.alphabet.size if self.alphabet else len(values)
        if len(values) != size or not size or values.min() < 0 or not abs(values.sum() - 1) < ROW_TOLERANCE:
            raise InputError("the next line must give each letter a frequency, as in 'A 0.3 C 0.2 G 0.2 T 0.3'")
        self.alphabet = self.alphabet or _alphabet_of("".join(frequencies))
        self.background = _normalised(np.maximum(values, LEAST_FREQUENCY))

    def _read_motif(self, head: int, stop: int) -> Motif:
        self.number = head + 1
        names = re.split(r"\swidth\s*=", self.lines[head])[0].split()[1:]
        if not names:
            raise InputError("the MOTIF line has no name")
        lines = [line.lower() for line in self.lines[head:stop]]
        kinds = "letter-probability matrix", "log-odds matrix"
        titles = [[head + k for k, line in enumerate(lines) if line.startswith(kind)] for kind in kinds]
        if len(found := titles[0] or titles[1]) != 1:
            raise InputError(
                f"motif {names[0]} has {'more than one' if found else 'no'} 'letter-probability matrix:' line"
            )
        fields = {key: float(value) for key, value in re.findall(rf"(\w+)\s*=\s*({NUMBER})", lines[found[0] - head])}
        rows = self._read_rows(found[0] + 1, stop, probabilities=bool(titles[0]))
        self.number = found[0] + 1
        if not rows or fields.get("w", len(rows)) != len(rows):
            raise InputError(
                f"motif {names[0]} has {len(rows)} rows" + (f", but w= {fields['w']:g}" if "w" in fields else "")
            )
        assert self.alphabet is not None
        matrix = np.array(rows)
        if not titles[0]:  # hundredths of a bit
            odds = np.exp2((matrix - matrix.max(1, keepdims=True)) / 100)
            matrix = odds if self.background is None else odds * self.background
        return Motif(
            names[0],
            self.alphabet,
            _normalised(matrix),
            fields.get("nsites") or Motif.n_sites,
            " ".join(names[1:2]),
            self.background,
        )

    def _read_rows(self, first: int, stop: int, probabilities: bool) -> list[list[float]]:
        rows = []
        for k, line in enumerate(self.lines[first:stop], first):
            self.number = k + 1
            if not line:
                continue
            if not STARTS_WITH_NUMBER.match(line):
                break
            try:
                row = [float(word) for word in line.split()]
            except ValueError:
                raise InputError(f"expected numbers with decimal points between spaces, not {line[:60]!r}") from None
            self.alphabet = self.alphabet or (PROTEIN if len(row) == PROTEIN.size else DNA)
            if len(row) != self.alphabet.size:
                raise InputError(f"expected {self.alphabet.size} numbers, one for each letter, but found {len(row)}")
            if probabilities and (min(row) < 0 or not abs(sum(row) - 1) <= ROW_TOLERANCE):
                raise InputError(f"expected probabilities that sum to 1, not {line[:60]!r}")
            rows.append(row)
        return rows
