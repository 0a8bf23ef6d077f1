"use strict";
// Draws the frames that emstep recorded. Nothing here computes a step.
const { lessons, glyphs, opening } = JSON.parse(document.getElementById("data").textContent);
const [back, step, play, slider, counter] = ["back", "step", "play", "slider", "counter"].map(
  (id) => document.getElementById(id));
const BOX = { left: 70, right: 472, top: 8, bottom: 254 };
const GREY = "#767676";
let lesson, timer = null;

function add(parent, name, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);

// Each takes one point of a mark, in pixels.
const SHAPES = {
  dots: (to, p) => add(to, "circle", { cx: p.x, cy: p.y, r: p.size, fill: p.colour }),
  text: (to, p) => add(to, "text", { x: p.x, y: p.y - p.lift, "font-size": p.size ?? 13 }, p.text),
  bars: (to, p) => add(to, "rect", {
    x: p.x - p.width / 2, y: Math.min(p.y, p.base), width: p.width, height: Math.abs(p.base - p.y),
    fill: p.colour, opacity: p.opacity,
  }),
  glyphs: (to, p) => add(to, "path", {
    d: glyphs[p.text], fill: p.colour,
    transform: `matrix(${p.width} 0 0 ${p.y - p.base} ${p.x - p.width / 2} ${p.base})`,
  }),
};

function drawMark(area, mark, x, y) {
  const points = mark.x.map((_, i) => {
    const point = { base: 0, width: 0, lift: 0, opacity: 1 };
    for (const [name, value] of Object.entries(mark)) point[name] = Array.isArray(value) ? value[i] : value;
    return { ...point, x: x(point.x), y: y(point.y), base: y(point.base), width: x(point.width) - x(0) };
  });
  if (mark.shape !== "line") return points.forEach((point) => SHAPES[mark.shape](area, point));
  add(area, "polyline", {
    points: points.map((p) => `${p.x},${p.y}`).join(" "), fill: "none", stroke: mark.colour, "stroke-linejoin": "round",
    "stroke-width": mark.dashed || points.length > 300 ? 1.3 : 2.2, "stroke-dasharray": mark.dashed ? "5 4" : "none",
  });
}

function drawChart(figure, chart, frame) {
  const [title, key, svg, caption] = figure.children;
  title.textContent = chart.title;
  caption.textContent = chart.caption;
  key.replaceChildren();
  for (const [name, colour] of chart.key) {
    const entry = add(key, "span");
    add(entry, "i", { style: `background: ${colour}` });
    entry.append(name);
  }
  svg.replaceChildren();
  svg.setAttribute("aria-label", chart.title);
  const { left, right, top, bottom } = BOX, [width, height] = [right - left, bottom - top];
  const x = scale(chart.x.range, left, right), y = scale(chart.y.range, bottom, top);
  const area = add(svg, "svg", { x: left, y: top, width, height, viewBox: `${left} ${top} ${width} ${height}` });
  for (const mark of [...chart.frames[frame], ...(chart.overlay ?? [])]) drawMark(area, mark, x, y);
  let rules = `M${left} ${top}V${bottom}H${right}`;
  for (const [at, text] of chart.x.ticks) {
    rules += `M${x(at)} ${bottom}v4`;
    add(svg, "text", { x: x(at), y: bottom + 15 }, text);
  }
  for (const [at, text] of chart.y.ticks) {
    rules += `M${left} ${y(at)}h-4`;
    add(svg, "text", { x: left - 7, y: y(at), class: "left", "font-size": text.length > 6 ? 10 : 13 }, text);
  }
  add(svg, "path", { d: rules, fill: "none", stroke: GREY });
  add(svg, "text", { x: left + width / 2, y: bottom + 36 }, chart.x.name);
  add(svg, "text", { transform: `translate(8 ${top + height / 2}) rotate(-90)` }, chart.y.name);
}

// Frames count from 1. A long climb has fewer frames than steps.
function show(n) {
  const isLast = n === lesson.steps.length, focused = document.activeElement;
  const [now, all] = [lesson.steps[n - 1], lesson.steps.at(-1)].map((count) => count.toLocaleString("en"));
  slider.value = n;
  counter.textContent = `Step ${now} of ${all}${isLast ? (lesson.converged ? ": converged" : ": not converged") : ""}`;
  slider.setAttribute("aria-valuetext", counter.textContent);
  back.disabled = n === 1;
  step.disabled = isLast;
  // A disabled button drops the keyboard's focus.
  if (focused.disabled) [step, back, play].find((button) => !button.disabled).focus();
  document.querySelectorAll(".chart").forEach((figure, i) => drawChart(figure, lesson.charts[i], n - 1));
  const list = document.getElementById("parameters");
  list.replaceChildren();
  for (const [name, values] of lesson.table) {
    const entry = add(list, "div");
    add(entry, "dt", {}, name);
    add(entry, "dd", {}, values[n - 1].join(" → "));
  }
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.textContent = "Play";
}

function goTo(n) {
  pause();
  show(Math.min(Math.max(n, 1), lesson.steps.length));
}

function choose() {
  lesson = lessons.find(({ key }) => `#${key}` === location.hash) ?? lessons.find(({ key }) => key === opening);
  for (const tab of document.querySelectorAll("[data-lesson]")) {
    tab.setAttribute("aria-pressed", tab.dataset.lesson === lesson.key);
  }
  for (const story of document.querySelectorAll("[data-story]")) story.hidden = story.dataset.story !== lesson.key;
  slider.max = lesson.steps.length;
  goTo(1);
}

back.onclick = () => goTo(slider.valueAsNumber - 1);
step.onclick = () => goTo(slider.valueAsNumber + 1);
slider.oninput = () => goTo(slider.valueAsNumber);
play.onclick = () => {
  if (timer !== null) return pause();
  if (slider.valueAsNumber === lesson.steps.length) show(1);
  play.textContent = "Pause";
  timer = setInterval(() => {
    show(Math.min(slider.valueAsNumber + 1, lesson.steps.length));
    if (slider.valueAsNumber === lesson.steps.length) pause();
  }, lesson.steps.length > 20 ? 350 : 700);
};
for (const tab of document.querySelectorAll("[data-lesson]")) {
  tab.onclick = () => { location.hash = tab.dataset.lesson; };
}
document.onkeydown = (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && event.target !== slider && !event.altKey && !event.metaKey) goTo(slider.valueAsNumber + move);
};
window.onhashchange = choose;
choose();
