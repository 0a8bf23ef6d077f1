"""emstep demo: its numbers against the textbook's, and its controls in a browser."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

KEYS = ["missing", "normals", "coins", "alleles", "casino", "motif"]


@pytest.fixture
def demo(run):
    def lessons(options=""):
        run(f"demo --no-open {options}")
        text = re.search(r'id="data">(.*?)</script>', Path("emstep-demo.html").read_text(encoding="utf-8"))[1]
        data = json.loads(text, parse_constant=pytest.fail)
        return {lesson["key"]: lesson for lesson in data["lessons"]}

    return lessons


def path(lesson, name):
    return np.array([text.replace("\N{MINUS SIGN}", "-") for text in dict(lesson["table"])[name]], float)


def test_the_steps_are_the_textbooks(demo):
    lessons = demo()
    assert list(lessons) == KEYS
    assert path(lessons["missing"], "mean")[:6].tolist() == [0, 4, 6, 7, 7.5, 7.75]
    assert path(lessons["coins"], "coin A")[[1, 10]].tolist() == [0.713012, 0.796744]
    assert path(lessons["alleles"], "allele A")[[1, -1]].tolist() == [0.372222, 0.341964]
    assert path(lessons["normals"], "second mean")[-1] == pytest.approx(3, abs=0.15)
    assert path(lessons["casino"], "six, loaded die")[-1] == pytest.approx(0.6, abs=0.1)
    assert "".join(lessons["motif"]["charts"][1]["frames"][-1][0]["text"][3::4]) == "TGACGTCA"
    for lesson in lessons.values():
        assert (np.diff(path(lesson, "log-likelihood")) >= 0).all()
        assert [len(chart["frames"]) for chart in lesson["charts"]] == [lesson["steps"]] * 3


def test_the_bound_touches_the_likelihood_and_peaks_at_the_next_mean(demo):
    lesson = demo("--values 1,?,2,6,? --start mean=-4")["missing"]
    means = path(lesson, "mean")
    for old, new, (curve, bound, *_) in zip(means, means[1:], lesson["charts"][1]["frames"], strict=False):
        x, gap = np.array(curve["x"]), np.subtract(curve["y"], bound["y"])
        assert 0 <= gap.min() < 0.01
        assert x[gap.argmin()] == pytest.approx(old, abs=0.06)
        assert x[np.argmax(bound["y"])] == pytest.approx(new, abs=0.06)


def test_options_take_the_readers_own_numbers(demo):
    lessons = demo(
        "--values '2, NA, 4' --means -5,5 --start means=-1,1 --heads 1,19,2,18 --flips 20 --start coins=.3,.6 "
        "--counts a=0,B=36,O=64 --sixes 0.8 --motif gattaca --start motif=GATNACA"
    )
    ends = [("missing", "mean", 3), ("normals", "first mean", -5), ("coins", "coin B", 0.925)]
    for key, name, value in [*ends, ("alleles", "allele B", 0.2), ("casino", "six, loaded die", 0.8)]:
        assert path(lessons[key], name)[-1] == pytest.approx(value, rel=0.1)
    assert "".join(lessons["motif"]["charts"][1]["frames"][-1][0]["text"][3::4]) == "GATTACA"


@pytest.mark.parametrize(
    "options",
    [
        "--values 7 --start mean=7 --means 2,2 --heads 0,0 --counts O=5 --start motif=NNNN",
        "--values 1e4,? --means -1e4,1e4 --heads 1,0,1 --flips 1 --counts AB=1000000000 --sixes 0.999",
        "--start means=900,901 --start coins=.5,.5 --start sixes=0.000001 --motif AAAAAAAAAAAAAAAA",
    ],
)
def test_extreme_numbers_still_give_six_lessons(demo, options):
    assert all(lesson["steps"] >= 1 for lesson in demo(options).values())


@pytest.mark.parametrize(
    "options",
    [
        *("--values ?,?", "--values 1,x", "--values 1,inf", "--means 1", "--heads 11,2", "--heads 2.5,1", "--heads 3"),
        *("--counts C=3", "--counts A=1,A=2", "--counts A=0", "--sixes 1", "--motif <b>", "--start speed=3"),
        *("--start alleles=.5,.5,.5", "--start coins=0,1"),
    ],
)
def test_bad_numbers_are_refused(run, options):
    assert options.split()[0] in run(f"demo --no-open {options}", code=2).stderr
    assert not Path("emstep-demo.html").exists()


def test_the_page_is_opened(run, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert "No browser" in run("demo -o here.html").stderr
    assert opened == [Path("here.html").resolve().as_uri()]


def test_the_controls_in_a_browser(demo, tab):
    lessons = demo()
    tab.clock.install()
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(Path("emstep-demo.html").resolve().as_uri())

    def assert_at(lesson, step):
        assert tab.inner_text("#counter") == f"Step {step} of {lesson['steps']}"
        name, values = lesson["table"][0]
        assert tab.inner_text("#parameters tbody tr").split("\t") == [name, values[step - 1], values[step]]
        assert not re.search("NaN|undefined", tab.inner_html(".figures"))

    tab.clock.pause_at(4e9)
    for key, lesson in lessons.items():
        tab.click(f"[data-lesson={key}]")
        tab.wait_for_selector(f"[data-story={key}]")
        assert_at(lesson, 1)
        assert tab.is_disabled("#back")
        drawings = tab.locator(".chart > svg > svg")
        before = [drawing.inner_html() for drawing in drawings.all()]
        tab.click("#step")
        assert_at(lesson, 2)
        assert [drawing.inner_html() != old for drawing, old in zip(drawings.all(), before, strict=True)] == [True] * 3
        tab.keyboard.press("ArrowRight")
        tab.click("#back")
        assert_at(lesson, 2)
        tab.fill("#slider", "4")
        tab.click("#play")
        tab.clock.run_for(350 if lesson["steps"] > 20 else 700)
        tab.click("#play")
        tab.clock.run_for(3000)
        assert_at(lesson, 5)
        tab.click("#play")
        tab.clock.run_for(60_000)
        assert_at(lesson, lesson["steps"])
        assert tab.is_disabled("#step")
        assert tab.inner_text("#play") == "Play"
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
