"""What commands write and print: nothing is lost, nothing of the user's is touched, and text stays text."""

import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from emstep.diagnostics import Reading
from emstep.errors import InputError
from emstep.shell.checkpoint import Checkpoint
from emstep.shell.result import Listing, Result
from emstep.shell.runner import runs_job
from emstep.shell.terminal import note

NAME = "\u03b1\x1b[2J\x9b"
MODEL = '{"format_version": 1, "kind": "mixture"}'


class Draws(Result):
    notes = (Reading(NAME),)

    def __init__(self, count):
        self.count = count

    def summary(self):
        yield from (NAME, Listing(NAME + "\n"))

    def to_dict(self):
        return {NAME: NAME}

    def files(self):
        return {"model.json": MODEL} | {f"draw_{i}.csv": f"{i}\n" for i in range(self.count)}


@click.command()
@click.argument("count", type=int)
@click.option("--data")
@click.option("--checkpoint")
@runs_job("model.json")
def command(count, data, checkpoint):
    note("Working")
    return Draws(count)


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def test_a_folder_holds_one_run_and_whatever_is_the_users(tmp_path):
    run(5, "-o", tmp_path)
    (tmp_path / "draw_9.csv").write_text("mine")
    (tmp_path / "draw_4.csv").write_text("edited")
    assert "draw_2.csv" in run(2, "--data", tmp_path / "draw_3.csv", "-o", tmp_path).stderr
    assert names(tmp_path) == ["draw_0.csv", "draw_1.csv", "draw_3.csv", "draw_4.csv", "draw_9.csv", "model.json"]
    Draws(0).write(tmp_path)
    assert names(tmp_path) == ["draw_3.csv", "draw_4.csv", "draw_9.csv", "model.json"]


@pytest.mark.parametrize("name", ["model.json", "draw_0.csv"])
def test_a_users_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="not written by emstep"):
        run(1, "-o", tmp_path)
    assert (names(tmp_path), (tmp_path / name).read_text()) == ([name], "mine")


def test_a_folder_of_the_last_release_is_written_again(tmp_path):
    (tmp_path / "model.json").write_text(MODEL)
    (tmp_path / "draw_0.csv").write_text("old")
    run(1, "-o", tmp_path)
    assert (tmp_path / "draw_0.csv").read_text() == "0\n"


@pytest.mark.parametrize("name", ["model.json", "report.html", "../out/model.json"])
def test_a_checkpoint_is_not_among_the_results(tmp_path, name):
    with pytest.raises(InputError, match="would overwrite --checkpoint"):
        run(1, "--checkpoint", tmp_path / "out" / name, "-o", tmp_path / "out")


def in_a_process(*arguments, **streams):
    code = f"import runpy; runpy.run_path({__file__!r})['command']()"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], env=environment, check=False, **streams)


def test_a_closed_pipe_loses_no_file(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    in_a_process(1, "-o", tmp_path, stdout=writer, stderr=writer)
    os.close(writer)
    assert names(tmp_path) == ["draw_0.csv", "model.json"]


def test_names_stay_text_on_a_windows_code_page(tmp_path):
    shown = in_a_process(0, capture_output=True)
    assert shown.stdout.decode().splitlines() == [r"\u03b1\x1b[2J\x9b", "\u03b1" + r"\x1b[2J\x9b"]
    assert shown.stderr.decode().splitlines() == ["Working", r"\u03b1\x1b[2J\x9b"]
    document = in_a_process(0, "--json", capture_output=True).stdout.decode()
    assert json.loads(document)[NAME] == NAME
    assert document.strip().isprintable()
    with (path := tmp_path / "rows.csv").open("wb") as file:
        in_a_process(0, stdout=file)
    assert path.read_text("utf-8").splitlines()[1] == NAME


def test_a_checkpoint_of_a_folder_of_data_passes_over_the_folders_in_it(tmp_path):
    (tmp_path / "marks" / "results").mkdir(parents=True)
    (tmp_path / "marks" / "chr1_binary.txt").write_text("cell\tchr1\nA\n0\n")
    assert len(Checkpoint(tmp_path / "state.json", [tmp_path / "marks"], {}).identity["data"]) == 1
