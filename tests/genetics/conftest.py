import json

import pytest
from click.testing import CliRunner

from emstep.program import main


class Program:
    """Runs emstep in an empty folder."""

    def __call__(self, *words, stdin=None):
        result = CliRunner().invoke(main, list(map(str, words)), input=stdin, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout)

    def refusal(self, *words):
        result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program()
