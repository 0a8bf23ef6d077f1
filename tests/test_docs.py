"""Each page's `python` and `bash` blocks run in order in a folder of sample inputs. Its links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from example_inputs import write_example_inputs

import emstep
from emstep.program import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {page.name: re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text(), re.M | re.S) for page in PAGES}


def run_line(line):
    """In this process, to spare each command its start-up."""
    feed, _, command = line.rpartition(" | ")
    command, _, target = command.partition(" > ")
    program, *words = shlex.split(command, comments=True)
    assert program == "emstep"
    text = subprocess.run(shlex.split(feed), capture_output=True, check=True).stdout if feed else None
    result = CliRunner().invoke(main, words, input=text, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if target:
        Path(target).write_text(result.stdout)


@pytest.mark.parametrize("name", [name for name, blocks in EXAMPLES.items() if blocks])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda address: True)
    write_example_inputs(tmp_path)
    names = {"__name__": "example"}
    for language, code in EXAMPLES[name]:
        if language == "python":
            exec(compile(code, name, "exec"), names)
        else:
            for line in code.splitlines():
                run_line(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor and linked.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`(?:\w+\.)?(\w+)(?:\(\))?`", (ROOT / "docs" / "api.md").read_text()))
    names = {name for job in emstep.JOBS for name in (*job.names, *job.own_names)} | set(dir(emstep.families))
    assert not names - listed


def test_the_formats_page_lists_every_kind_of_model_file():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "formats.md").read_text()))
    assert not {kind for job in emstep.JOBS for kind in job.loaders} - listed


def test_the_changelog_opens_with_this_version():
    versions = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)
    assert versions[0] == emstep.__version__
    assert len(versions) == len(set(versions))
