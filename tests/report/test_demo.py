"""emstep demo: its numbers against the textbook's, and its controls in a browser."""

import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

KEYS = ["missing", "normals", "coins", "alleles", "casino", "motif"]
PAGE = Path("emstep-demo.html")


@pytest.fixture
def demo(run):
    def lessons(options=""):
        run(f"demo --no-open {options}")
        text = re.search(r'id="data">(.*?)</script>', PAGE.read_text(encoding="utf-8"))[1]
        data = json.loads(text, parse_constant=pytest.fail)
        return {lesson["key"]: lesson for lesson in data["lessons"]}

    return lessons


def path(lesson, name):
    pairs = dict(lesson["table"])[name]
    return np.array([text.replace("\N{MINUS SIGN}", "-") for text in [pairs[0][0], *(new for _, new in pairs)]], float)


def story(key):
    return " ".join(re.findall(f'data-story="{key}" hidden>(.*?)</div>', PAGE.read_text(encoding="utf-8"), re.S))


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
        assert [len(chart["frames"]) for chart in lesson["charts"]] == [len(lesson["steps"])] * 3
        assert lesson["converged"]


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
    assert all(lesson["steps"][0] == 1 for lesson in demo(options).values())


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
    assert not PAGE.exists()


def test_a_slow_climb_is_shown_to_its_limit(demo):
    lesson = demo("--means 0,1")["normals"]
    assert lesson["converged"]
    assert len(lesson["steps"]) <= 60 < lesson["steps"][-1]
    rng = np.random.default_rng(0).spawn(3)[0]
    points = rng.normal(np.where(rng.random(1000) < 0.35, 0, 1))

    def misfit(p):
        return -np.log(p[2] * norm.pdf(points, p[0]) + (1 - p[2]) * norm.pdf(points, p[1])).sum()

    best = minimize(misfit, [0, 1, 0.35], method="Nelder-Mead", tol=1e-9).x
    ends = [path(lesson, name)[-1] for name in ("first mean", "second mean", "first weight")]
    assert ends == pytest.approx(best, abs=0.002)


def test_a_climb_that_is_cut_short_says_so(demo, monkeypatch):
    monkeypatch.setattr("emstep.demo.counting.MOST_STEPS", 100)
    lessons = demo("--means 0,1")
    assert [key for key, lesson in lessons.items() if not lesson["converged"]] == ["normals"]
    assert "has not converged after 100 steps" in story("normals")


@pytest.mark.parametrize(
    ("options", "term", "keys"),
    [
        ("", "saddle point|Label switching", []),
        ("--start means=1,1 --start coins=.5,.5 --start sixes=0.1666666667", "saddle point", "normals coins casino"),
        ("--start means=5,3 --start sixes=0.05", "Label switching", "normals casino"),
    ],
)
def test_pitfalls_are_explained_where_they_occur(demo, options, term, keys):
    assert [key for key in demo(options) if re.search(term, story(key))] == (keys and keys.split())


def test_each_problem_shows_a_command_that_repeats_it_and_opens_on_it(demo):
    lessons = demo("--values=-1.5,? --means -2,2 --heads 1,7 --flips 9 A=3 O=9 --sixes 0.5 --motif gattaca")
    commands = {key: unescape(re.search("<code>emstep demo (.*)</code>", story(key))[1]) for key in KEYS}
    for key, options in commands.items():
        assert demo(options)[key] == lessons[key]
        assert f'"opening": "{key}"' in PAGE.read_text(encoding="utf-8")


@pytest.mark.parametrize("counts", ["A=7 B=2 O=9", "--counts A=7 B=2 O=9", "--counts groups.csv", "A+=4 A-=3 B=2 0=9"])
def test_counts_are_taken_as_alleles_takes_them(demo, counts):
    Path("groups.csv").write_text("group,count\nA,7\nB,2\nO,9\n")
    assert demo(counts)["alleles"] == demo("--counts A=7,B=2,O=9")["alleles"]


def test_the_page_never_replaces_the_counts(run):
    Path("groups.csv").write_text("group,count\nA,7\nB,2\nO,9\n")
    assert "is an input" in run("demo --no-open groups.csv -o groups.csv", code=2).stderr


def test_the_page_is_opened(run, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert "No browser" in run("demo -o here.html").stderr
    assert opened == [Path("here.html").resolve().as_uri()]


def test_the_controls_in_a_browser(demo, tab):
    lessons = demo()
    tab.clock.install()
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(PAGE.resolve().as_uri())

    def assert_at(lesson, step):
        last = lesson["steps"][-1]
        assert tab.inner_text("#counter") == f"Step {step} of {last}" + ": converged" * (step == last)
        name, values = lesson["table"][0]
        assert tab.inner_text("#parameters div").splitlines() == [name, " → ".join(values[step - 1])]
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
        tab.clock.run_for(350 if len(lesson["steps"]) > 20 else 700)
        tab.click("#play")
        tab.clock.run_for(3000)
        assert_at(lesson, 5)
        tab.click("#play")
        tab.clock.run_for(60_000)
        assert_at(lesson, lesson["steps"][-1])
        assert tab.is_disabled("#step")
        assert tab.inner_text("#play") == "Play"
        assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_each_browser_keeps_the_parameters_in_view_and_the_keyboard_in_hand(demo, window):
    lessons = demo("--means 0,1 --start coins=.5,.5 A=1000000000 O=5")
    window.open(PAGE, 1280, 800)
    assert window.value("document.querySelector('[aria-pressed=true]').dataset.lesson") == "normals"
    assert "arrow keys" in window.value("document.body.innerText")
    hidden = """[...document.querySelectorAll('#parameters dd, .chart > svg')].filter(node => {
        const box = node.getBoundingClientRect();
        const isCut = node.matches('dd') && node.scrollWidth > box.width + 1;
        return isCut || box.bottom > innerHeight || box.right > innerWidth
    }).length"""
    for key, lesson in lessons.items():
        window.open(PAGE, 1280, 800, key)
        assert window.value("document.querySelectorAll('#parameters dd').length") == len(lesson["table"])
        assert window.value(hidden) == 0
    window.open(PAGE, 1280, 800, "coins")
    assert lessons["coins"]["steps"] == [1, 2]
    window.press("#step", "Enter")
    assert window.value("[document.activeElement.id, document.querySelector('output').value]") == [
        "back",
        "Step 2 of 2: converged",
    ]
    window.press("#back", "ArrowLeft")
    assert window.value("[document.activeElement.id, document.querySelector('output').value]") == [
        "step",
        "Step 1 of 2",
    ]
