import base64
import re
import shlex
import shutil
import socket
import sys
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from emstep.program import main

matplotlib.use("agg")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


class Page:
    """A written report, taken apart."""

    def __init__(self, path):
        self.path, self.html = path, path.read_text(encoding="utf-8")
        images = re.findall(r'data-kind="(\w+)" src="data:image/svg\+xml;base64,([^"]+)"', self.html)
        self.terms = dict(re.findall(r"<dt>([^<]+)</dt> <dd>(.*?)</dd>", unescape(self.html)))
        self.kinds = [kind for kind, _ in images]
        self.figures = [ElementTree.fromstring(base64.b64decode(data)) for _, data in images]
        self.text = unescape(re.sub(r"<[^>]+>", " ", self.html.partition("<body>")[2]))
        self.answer = unescape(re.search(r'class="answer">(.*?)</p>', self.html)[1])
        rows = re.findall(r"<tr>(<td>.*?)</tr>", self.html)
        self.rows = [list(map(unescape, re.findall(r"<td>(.*?)</td>", row))) for row in rows]

    def labels(self):
        return [node.text for svg in self.figures for node in svg.iter() if node.tag.endswith("}text") and node.text]

    def row(self, name):
        return next(row[1:] for row in self.rows if row[0] == name)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a folder that has a small file of each kind."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(5)
    group = np.arange(240) // 40 % 2
    table = pd.DataFrame(rng.normal(size=(240, 3)) + np.outer(group, [4, 2, 0]), columns=list("xyz"))
    table.to_csv("points.csv", index=False)
    table.mask(rng.random(table.shape) < [0.2, 0.1, 0]).to_csv("holes.csv", index=False)
    kinds = {"n": rng.poisson(2 + 9 * group), "pet": np.where(rng.random(240) < 0.2 + 0.6 * group, "cat", "dog")}
    table.assign(**kinds).to_csv("mixed.csv", index=False)
    table.assign(**kinds).mask(np.eye(5, dtype=bool)[np.arange(240) % 5]).to_csv("sparse.csv", index=False)
    haplotypes = np.array([list("ACA"), list("GTA"), list("GCT")])[rng.integers(3, size=(80, 2))]
    names = [f"{locus}_{copy}" for locus in "PQR" for copy in (1, 2)]
    pd.DataFrame(haplotypes.transpose(0, 2, 1).reshape(80, 6), columns=names).to_csv("genotypes.csv", index=False)
    flanks = [["".join(rng.choice(list("ACGT"), n)) for n in (10 + i % 9, 30 - i % 9)] for i in range(40)]
    Path("peaks.fa").write_text("".join(f">s{i}\n{a}TTGACGGCTAAG{b}\n" for i, (a, b) in enumerate(flanks)))

    def invoke(line, code=0):
        arguments = shlex.split(line)
        monkeypatch.setattr(sys, "argv", ["emstep", *arguments])
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def report(run):
    def written(line):
        result = run(f"{line} {'-oc' if line.startswith('meme') else '-o'} out")
        assert "no report" not in result.stderr, result.stderr
        return Page(Path("out/report.html").resolve())

    return written


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="the browser tests need `pip install playwright`")
    if (program := next(filter(None, map(shutil.which, BROWSERS)), None)) is None:
        pytest.skip("the browser tests need Chromium on the PATH (on Debian: apt install chromium)")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def tab(browser):
    """A browser tab that fails its test on any console message, script error, dialog or request beyond the file."""
    page, faults = browser.new_page(offline=True), []
    page.set_default_timeout(15_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


class ChromiumWindow:
    def __init__(self, tab):
        self.tab, self.value, self.press = tab, tab.evaluate, tab.press

    def open(self, path, width, height, fragment=""):
        self.tab.set_viewport_size({"width": width, "height": height})
        self.tab.goto("about:blank")
        self.tab.goto(f"{path.resolve().as_uri()}#{fragment}")


class FirefoxWindow:
    """Through Marionette, since Playwright drives only its own build of Firefox."""

    def __init__(self, session):
        self.session = session

    def open(self, path, width, height, fragment=""):
        self.session.navigate("about:blank")
        frame = self.value("[outerWidth - innerWidth, outerHeight - innerHeight]")
        self.session.set_window_rect(width=width + frame[0], height=height + frame[1])
        self.session.navigate(f"{path.resolve().as_uri()}#{fragment}")

    def value(self, expression):
        return self.session.execute_script(f"return {expression}")

    def press(self, selector, key):
        from marionette_driver.keys import Keys

        code = {"Enter": Keys.ENTER, "ArrowLeft": Keys.ARROW_LEFT}[key]
        self.session.find_element("css selector", selector).send_keys(code)


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    marionette = pytest.importorskip("marionette_driver.marionette", reason="needs `pip install marionette_driver`")
    if (program := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        pytest.skip("these tests need Firefox on the PATH (on Debian: apt install firefox-esr)")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    folder = tmp_path_factory.mktemp("firefox")
    session = marionette.Marionette(
        bin=program, port=port, headless=True, workspace=str(folder), gecko_log=str(folder / "gecko.log")
    )
    session.start_session()
    yield session
    session.cleanup()


@pytest.fixture(params=["chromium", "firefox"])
def window(request):
    """The little that both browsers' drivers can do: `open` a file, get the `value` of a script, and `press` a key."""
    if request.param == "chromium":
        return ChromiumWindow(request.getfixturevalue("tab"))
    return FirefoxWindow(request.getfixturevalue("firefox"))
