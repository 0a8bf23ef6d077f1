"""The two problems on sequences: a dishonest casino and a planted motif."""

from dataclasses import replace

import numpy as np

from emstep.data.sequences import DNA, from_texts
from emstep.demo.counting import E_STEP, M_STEP, SADDLE, SWITCHED, TOL_A_ROW, plain_steps
from emstep.demo.scenes import Lesson, Mark, axis, chart, mark, moves
from emstep.engine import Step, solve
from emstep.engine.values import Array
from emstep.families import Categorical
from emstep.hmm.chain import sample_states
from emstep.hmm.fitting import fit_series
from emstep.hmm.series import Series
from emstep.motifs.logos import letter_colour, letter_heights
from emstep.motifs.model.background import plain_background
from emstep.motifs.model.chunks import lay_out
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.site_models import ExactlyOne, MotifParams
from emstep.motifs.motif import allowed_letters
from emstep.shell.report.style import BLUE, INK, ORANGE

N_ROLLS = 600  # about one to a pixel of the chart
SWITCHES = np.array([[0.975, 0.025], [0.04, 0.96]])  # stays long enough to see, and a dozen of them
N_SEQUENCES, LENGTH = 16, 40  # as many letters as the chart can show
MUTATION = 0.08  # per planted letter: copies differ, and EM still finds them all
START_LEAN = 0.12  # the share of each starting column that goes to the starting word's letter


def casino(sixes: float, start: float, rng: np.random.Generator) -> Lesson:
    """`sixes` is the loaded die's chance of a six, and `start` the first guess at it."""

    def dice(six: float) -> Array:
        return np.array([[1 / 6] * 6, [(1 - six) / 5] * 5 + [six]])

    states = sample_states(np.array([1.0, 0.0]), SWITCHES, N_ROLLS, rng)
    rolls = np.array([rng.choice(6, p=faces) for faces in dice(sixes)[states]], float)
    series, steps = Series(rolls[:, None], np.array([0, N_ROLLS])), list[Step]()
    given = {"start": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.1, 0.9]], "probabilities": [dice(start)]}
    family = Categorical([range(1, 7)])
    fitted = fit_series(family, 2, series, start=given, fixed=["start"], tol=TOL_A_ROW, settings=plain_steps(steps))
    runs = np.flatnonzero(np.diff(states.astype(int), prepend=0, append=0)).reshape(-1, 2)
    truth = mark("bars", ORANGE, x=runs.mean(1) + 0.5, width=np.diff(runs)[:, 0], base=1.04, y=1.1)
    seen = mark("bars", x=np.flatnonzero(rolls == 5) + 1, width=0.8, base=-0.1, y=-0.04)

    def loaded(step: Step) -> list[Mark]:
        chances = replace(fitted, params=step.params).probabilities(series)[1][:, 1]
        return [truth, seen, mark("line", BLUE, x=np.arange(1, N_ROLLS + 1), y=chances.round(2))]

    def faces(old: Step, new: Step) -> list[Mark]:
        x, before, after = (
            np.arange(1, 7) + np.array([[-0.19], [0.19]]),
            old.params.emissions[0],
            new.params.emissions[0],
        )
        bars = [mark("bars", shade, x=x[i], y=after[i], width=0.36) for i, shade in enumerate((BLUE, ORANGE))]
        return [*bars, mark("dots", x=x.ravel(), y=before.ravel(), size=2.5)]

    tallest = max(step.params.emissions[0].max() for step in steps)
    charts = [
        chart(
            E_STEP + "when was the die loaded?",
            "The forward-backward algorithm gives the probability of the loaded die at each roll, given all the rolls.",
            (axis("Roll", 0, N_ROLLS + 1), axis("Probability of loaded", -0.12, 1.12)),
            [loaded(old) for old, _ in moves(steps)],
            {"probability": BLUE, "truly loaded": ORANGE, "a six": INK},
        ),
        chart(
            M_STEP + "count each die's faces",
            "Each die's probabilities become its expected counts of the faces, and likewise the chances of a switch.",
            (axis("Face", 0.4, 6.6, whole=True), axis("Probability", 0, 1.1 * tallest)),
            [faces(old, new) for old, new in moves(steps)],
            {"fair die": BLUE, "loaded die": ORANGE, "before": INK},
        ),
    ]
    parameters = {
        "six, fair die": [step.params.emissions[0][0, 5] for step in steps],
        "six, loaded die": [step.params.emissions[0][1, 5] for step in steps],
        "switch to loaded": [step.params.transitions[0, 1] for step in steps],
        "switch to fair": [step.params.transitions[1, 0] for step in steps],
    }
    story = (
        f"A casino rolled a die {N_ROLLS} times. Now and then it switched to a loaded die, which shows a six "
        f"{sixes:.0%} of the time, and then back. EM sees only the rolls, and learns both dice and the switches."
    )
    fair, other = steps[-1].params.emissions[0][:, 5]
    remarks = []
    if np.ptp(steps[-1].params.emissions[0], axis=0).max() < 1e-3:
        remarks.append(SADDLE.format("dice"))
    elif abs(fair - sixes) < abs(other - sixes) and abs(other - 1 / 6) < abs(fair - 1 / 6):
        remarks.append(SWITCHED.format("the die that EM calls fair ends as the loaded one"))
    return Lesson("casino", "Dishonest casino", story, steps, fitted.converged, parameters, charts, remarks)


def misspelled(word: str) -> str:
    """With every third letter wrong."""
    return "".join(DNA.letters[(DNA.letters.index(letter) + (i % 3 == 1)) % 4] for i, letter in enumerate(word))


def planted_motif(word: str, start: str, rng: np.random.Generator) -> Lesson:
    width, planted = len(word), np.array([DNA.letters.index(letter) for letter in word])
    codes: Array = rng.integers(4, size=(N_SEQUENCES, LENGTH))
    sites: Array = rng.integers(LENGTH - width + 1, size=N_SEQUENCES)
    for i, site in enumerate(sites):
        kept = np.flatnonzero(rng.random(width) >= MUTATION)
        codes[i, site + kept] = planted[kept]
    texts, lean = [DNA.decode(row) for row in codes], allowed_letters(start, DNA)
    matrix = (1 - START_LEAN) / 4 + START_LEAN * lean / lean.sum(1, keepdims=True)
    model, steps = ExactlyOne(MotifShape((len(start),)), np.zeros(matrix.shape)), list[Step]()
    (chunk,) = lay_out(from_texts(texts, DNA), plain_background(np.ones(4), "uniform"))
    fit = solve(model, [chunk], plain_steps(steps, 0.01), MotifParams(matrix, 1.0, np.ones(1)))
    x, y = np.meshgrid(np.arange(LENGTH) + 1, np.arange(N_SEQUENCES) + 1)
    letters = mark("text", x=x.ravel(), y=y.ravel(), text=list("".join(texts)), size=10)
    truth = mark("bars", BLUE, x=sites + (width + 1) / 2, width=width, base=y[:, 0] + 0.38, y=y[:, 0] + 0.47)

    def covered(step: Step) -> list[Mark]:
        starts = model.posterior(model.prepare(step.params), chunk)[0][0][chunk.starts[:-1, None] + np.arange(LENGTH)]
        cover = np.array([np.convolve(row, np.ones(len(start)))[:LENGTH] for row in starts]).round(2)
        at = cover > 0
        return [mark("bars", ORANGE, x=x[at], width=1, base=y[at] - 0.45, y=y[at] + 0.38, opacity=cover[at]), truth]

    def logo(step: Step) -> list[Mark]:
        heights = letter_heights(step.params.matrix)
        order = np.argsort(heights, stable=True)
        tops, names = (
            np.cumsum(ranked := np.take_along_axis(heights, order, 1), 1),
            [DNA.letters[c] for c in order.flat],
        )
        places, shades = np.arange(1, len(start) + 1).repeat(4), [letter_colour(name, DNA) for name in names]
        return [mark("glyphs", shades, x=places, base=(tops - ranked).ravel(), y=tops.ravel(), text=names, width=0.9)]

    charts = [
        chart(
            E_STEP + "where are the sites?",
            "Shading is the probability that a letter lies in its sequence's site, under the current motif.",
            (
                axis("Position", 0.4, LENGTH + 0.6),
                axis("Sequence", N_SEQUENCES + 0.6, 0.4, [(1, "1"), (N_SEQUENCES, str(N_SEQUENCES))]),
            ),
            [covered(old) for old, _ in moves(steps)],
            {"expected site": ORANGE, "true site": BLUE},
        )
        | {"overlay": [letters]},
        chart(
            M_STEP + "count the letters in the sites",
            "Each column of the motif becomes the expected counts of its letters. Taller stacks are more conserved.",
            (axis("Column", 0.4, len(start) + 0.6, whole=True), axis("Bits", 0, 2)),
            [logo(new) for _, new in moves(steps)],
        ),
    ]
    parameters = {"information (bits)": [letter_heights(step.params.matrix).sum() for step in steps]}
    story = (
        f"The word {word} was planted, with a few changes, once in each of {N_SEQUENCES} random DNA sequences. The "
        f"places are hidden. EM starts from a faint leaning towards {start}."
    )
    return Lesson("motif", "Planted motif", story, steps, fit.converged, parameters, charts)
