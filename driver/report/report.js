// Draws the report from its data. Whatever comes from the model enters the page only as a text node.
"use strict";

/** @typedef {[string, number] | null} Place A source and a line. */
/** @typedef {{title: string, value: (row: any) => any, show?: (value: any) => string, bar?: boolean}} Column */

const data = JSON.parse(byId("data").textContent);
const PALETTE = ["#2563eb", "#0d9488", "#9333ea", "#ea580c", "#65a30d", "#db2777", "#0891b2", "#ca8a04"];
const SVG_TAGS = ["svg", "rect", "line", "path", "circle", "title"];
const ROW_HEIGHT = 24;
const LANE_WIDTH = 9;
const MAX_LANES = 16;
const ROWS_AT_ONCE = 400;

// Building blocks

/** @param {string} id */
function byId(id) {
  return document.getElementById(id);
}

/** @param {string} tag @param {Record<string, any>} attributes @param {(Node | string)[]} children */
function make(tag, attributes = {}, children = []) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children) element.append(child);
  return element;
}

/** @param {number} value */
const count = (value) => value.toLocaleString("en");
/** @param {number} share */
const percent = (share) => `${(100 * share).toFixed(1)}%`;
/** @param {number} size */
function bytes(size) {
  if (size < 1024) return `${size} B`;
  return size < 2 ** 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / 2 ** 20).toFixed(2)} MiB`;
}
/** @param {number[]} values */
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
/** @param {{macs: number, cycles: number}} part */
const macUse = (part) => (part.cycles && data.peakMacs ? part.macs / part.cycles / data.peakMacs : 0);

/** @template T @param {T[]} items @param {(item: T) => any} keyOf @returns {Map<any, T[]>} */
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

/** @param {string[]} names */
const tally = (names) =>
  [...groupBy(names, String)].map(([name, all]) => (all.length > 1 ? `${all.length} × ${name}` : name)).join(", ");

// The source

let shownSource = null;

/** @param {string} key */
function showSource(key) {
  if (key === shownSource) return;
  shownSource = key;
  const { path, lines } = data.sources[key];
  byId("source-path").textContent = path;
  const rows = lines.map((line, index) => make("div", { "data-line": index + 1 }, [line]));
  byId("source").replaceChildren(make("section", {}, rows));
}

/** Makes a click on `element` show its line. @param {Element} element @param {Place} place */
function link(element, place) {
  if (!place) return element;
  element.classList.add("linked");
  element.addEventListener("click", () => {
    showSource(place[0]);
    for (const selected of document.querySelectorAll(".selected")) selected.classList.remove("selected");
    const pane = byId("source");
    const line = pane.querySelector(`[data-line="${place[1]}"]`);
    element.classList.add("selected");
    line.classList.add("selected");
    pane.scrollTop = line.offsetTop - pane.clientHeight / 3;
  });
  return element;
}

// Tables

/** Returns what draws one row. Bars are to the scale of all `rows`. @param {Column[]} columns @param {any[]} rows */
function rowDrawer(columns, rows) {
  const scales = columns.map((column) => (column.bar ? greatest(rows.map(column.value)) : 0));
  const cell = (row, column, index) => {
    const value = column.value(row);
    if (typeof value === "string") return make("td", { title: value }, [value]);
    const text = value ? (column.show ?? count)(value) : "";
    if (!scales[index]) return make("td", { class: "number" }, [text]);
    return make("td", { class: "number bar", style: `--share: ${percent(value / scales[index])}` }, [text]);
  };
  return (row) => link(make("tr", {}, columns.map((column, index) => cell(row, column, index))), row.place);
}

/** Rows are drawn as they are scrolled to. @param {Column[]} columns @param {any[]} rows */
function sortableTable(columns, rows) {
  const drawRow = rowDrawer(columns, rows);
  const order = [...rows];
  const body = make("tbody");
  const drawMore = () => body.append(...order.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(drawRow));
  const headings = columns.map(({ title, value }) => {
    const isText = typeof value(rows[0]) === "string";
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const heading = make("th", { class: isText ? "" : "number" }, [title]);
    heading.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const ascending = before ? before === "descending" : isText;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      order.sort((a, b) => compare(value(a), value(b)) * (ascending ? 1 : -1));
      body.replaceChildren();
      drawMore();
      pane.scrollTop = 0;
    });
    return heading;
  });
  const head = make("thead", {}, [make("tr", {}, headings)]);
  const pane = make("div", { class: "scroll" }, [make("table", {}, [head, body])]);
  pane.addEventListener("scroll", () => pane.scrollTop + 3 * pane.clientHeight > pane.scrollHeight && drawMore());
  drawMore();
  return pane;
}

// Charts

/**
 * Shapes in a space of `width` by `height` units, shown `pixels` high, under a caption with a control for zooming.
 * @param {{caption: (Node | string)[], axis: Element, shapes: Element[],
 *          width: number, height: number, pixels: number}} parts
 */
function chart({ caption, axis, shapes, width, height, pixels }) {
  const viewBox = `0 0 ${width || 1} ${height || 1}`;
  const picture = make("svg", { viewBox, preserveAspectRatio: "none", width: "100%", height: pixels }, shapes);
  const plot = make("div", { class: "plot" }, [picture]);
  const zoom = make("input", { type: "range", min: 0, max: 8, step: 0.25, value: 0 });
  const rescale = () => {
    const middle = (plot.scrollLeft + plot.clientWidth / 2) / plot.scrollWidth;
    picture.setAttribute("width", `${100 * 2 ** zoom.value}%`);
    // Outlines would hide shapes that are thinner than they are.
    picture.classList.toggle("dense", shapes.length > 400 * 2 ** zoom.value);
    plot.scrollLeft = middle * plot.scrollWidth - plot.clientWidth / 2;
  };
  zoom.addEventListener("input", rescale);
  rescale();
  axis.style.height = `${pixels}px`;
  return make("div", {}, [
    make("div", { class: "caption" }, [...caption, make("label", {}, ["zoom", zoom])]),
    make("div", { class: "chart" }, [axis, plot]),
  ]);
}

/** @param {Record<string, any>} geometry @param {string} tip @param {Place} place */
function box(geometry, tip, place) {
  return link(make("rect", geometry, [make("title", {}, [tip])]), place);
}

// The sections

function drawFigures() {
  document.title = `${data.title} on ${data.target}`;
  byId("title").append(data.title, make("small", {}, [data.target]));
  const milliseconds = Number(((1e3 * data.cycles) / data.clock).toPrecision(3));
  const time = data.clock ? `, ${milliseconds} ms at ${data.clock / 1e6} MHz` : "";
  const figures = [
    [count(data.cycles), `cycles${time}`],
    [percent(macUse(data)), `MAC use, ${data.macs.toLocaleString("en", { notation: "compact" })} MACs`],
    [bytes(data.sram), "SRAM"],
    [bytes(data.constants), "constants"],
    [bytes(data.commands), "commands"],
    [count(data.cpu.length), "on the CPU"],
  ];
  byId("figures").append(...figures.map(([value, label]) => make("div", {}, [make("b", {}, [value]), label])));
}

function drawTimeline() {
  const bounds = [...new Set(data.layers.map((layer) => layer.bound))].filter(Boolean).sort();
  const colour = (bound) => (bound ? PALETTE[bounds.indexOf(bound) % PALETTE.length] : "var(--end)");
  const engines = groupBy(data.timeline, ([engine]) => engine);
  const shapes = [...engines.values()].flatMap((activities, lane) =>
    activities.map(([engine, index, start, end]) => {
      const layer = data.layers[index];
      const what = layer ? `${layer.name} (${layer.op})` : engine;
      const geometry = { x: start, y: lane + 0.1, width: end - start, height: 0.8, fill: colour(layer?.bound) };
      return box(geometry, `${what}\n${count(end - start)} cycles from ${count(start)}`, layer?.place);
    }),
  );
  const keys = bounds.map((bound) => make("span", { class: "key", style: `--colour: ${colour(bound)}` }, [bound]));
  const axis = make("div", { class: "axis lanes" }, [...engines.keys()].map((engine) => make("span", {}, [engine])));
  const size = { width: data.cycles, height: engines.size, pixels: 30 * engines.size };
  byId("timeline").append(chart({ caption: ["Bound by", ...keys], axis, shapes, ...size }));
}

/** The layer at which most bytes are in use, and how many. Buffers that share bytes count them once. */
function fullestLayer(buffers) {
  const ascending = [...buffers].sort((a, b) => a.offset - b.offset);
  const used = [];
  const reached = [];
  for (const { offset, bytes: size, first, last } of ascending) {
    for (let layer = Math.max(first, 0); layer <= last; layer++) {
      const start = Math.max(offset, reached[layer] ?? 0);
      reached[layer] = Math.max(start, offset + size);
      used[layer] = (used[layer] ?? 0) + reached[layer] - start;
    }
  }
  const most = greatest(used);
  return { index: used.indexOf(most), size: most };
}

function drawMemory() {
  for (const [memory, buffers] of groupBy(data.buffers, (buffer) => buffer.memory)) {
    const height = greatest(buffers.map((buffer) => buffer.offset + buffer.bytes));
    const shapes = buffers.map(({ name, offset, bytes: size, first, last, place }, index) => {
      const fill = PALETTE[index % PALETTE.length];
      const geometry = { x: first, y: height - offset - size, width: last - first + 1, height: size };
      const tip = `${name}\n${count(size)} bytes at 0x${offset.toString(16)}`;
      return box({ ...geometry, fill, opacity: 0.75 }, tip, place);
    });
    const peak = fullestLayer(buffers);
    const layer = data.layers[peak.index];
    shapes.push(make("line", { class: "peak", x1: peak.index + 0.5, x2: peak.index + 0.5, y1: 0, y2: height }));
    const where = layer?.name ?? "the end";
    const words = `${memory}: ${bytes(height)}, with a peak of ${bytes(peak.size)} in use at ${where}`;
    const axis = make("div", { class: "axis" }, [bytes(height), "0"].map((text) => make("span", {}, [text])));
    const width = Math.max(data.layers.length, greatest(buffers.map((buffer) => buffer.last + 1)));
    const caption = [link(make("span", {}, [words]), layer?.place)];
    byId("memory").append(chart({ caption, axis, shapes, width, height, pixels: 170 }));
  }
}

/** The layers that came of each operator of the model, added up. */
function layersByOperator() {
  return [...groupBy(data.layers, (layer) => data.steps[layer.step] ?? layer).values()].map((layers) => {
    const sum = (key) => layers.reduce((total, layer) => total + layer[key], 0);
    const slowest = layers.reduce((a, b) => (b.cycles > a.cycles ? b : a));
    const sums = Object.fromEntries(["cycles", "macs", "kernels", "weights"].map((key) => [key, sum(key)]));
    const { number, step } = layers[0];
    const type = data.steps[step]?.type ?? slowest.type;
    const name = data.steps[step]?.name || slowest.name;
    return { ...slowest, ...sums, number, name, type, op: tally(layers.map((layer) => layer.op)) };
  });
}

function drawLayers() {
  if (!data.layers.length) return;
  const columns = [
    { title: "#", value: (layer) => layer.number },
    { title: "Layer", value: (layer) => layer.name },
    { title: "Operator", value: (layer) => layer.op },
    { title: "Cycles", value: (layer) => layer.cycles, bar: true },
    { title: "MAC use", value: macUse, show: percent },
    { title: "Bound by", value: (layer) => layer.bound },
    { title: "Kernels", value: (layer) => layer.kernels },
    { title: "Weights", value: (layer) => layer.weights, show: bytes },
    { title: "Result", value: (layer) => layer.type },
    { title: "Schedule", value: (layer) => layer.schedule },
    { title: "Made by", value: (layer) => layer.rules },
  ];
  const grouped = make("input", { type: "checkbox" });
  const holder = make("div");
  const draw = () => holder.replaceChildren(sortableTable(columns, grouped.checked ? layersByOperator() : data.layers));
  grouped.checked = data.layers.length > ROWS_AT_ONCE;
  grouped.addEventListener("change", draw);
  draw();
  const choice = make("label", {}, [grouped, "add up the layers of each operator of the model"]);
  byId("layers").append(make("div", { class: "caption" }, ["Click a heading to sort.", choice]), holder);
}

/** Edges between neighbours run straight down. The others bend out into the first lane that is free. */
function drawEdges() {
  const edges = data.steps.flatMap((step, to) =>
    [...new Set(step.inputs)].map((from) => [Math.min(from, to), Math.max(from, to)]),
  );
  const freeFrom = [];
  for (const edge of edges.sort((a, b) => a[0] - b[0] || a[1] - b[1])) {
    let lane = 0;
    if (edge[1] - edge[0] > 1) {
      do lane++;
      while (lane < MAX_LANES && freeFrom[lane] > edge[0]);
      freeFrom[lane] = Math.max(freeFrom[lane] ?? 0, edge[1]);
    }
    edge.push(lane);
  }
  const x = LANE_WIDTH * (Math.max(freeFrom.length, 1) + 0.5);
  const y = (row) => ROW_HEIGHT * (row + 0.5);
  const bend = ROW_HEIGHT / 2;
  const paths = edges.map(([top, bottom, lane]) => {
    const side = x - LANE_WIDTH * lane;
    const down = `Q${side} ${y(top)} ${side} ${y(top) + bend} V${y(bottom) - bend}`;
    return make("path", { d: `M${x} ${y(top)} ${down} Q${side} ${y(bottom)} ${x} ${y(bottom)}` });
  });
  const dots = data.steps.map((step, row) => make("circle", { class: step.side, cx: x, cy: y(row), r: 4 }));
  return make("svg", { width: x + LANE_WIDTH, height: ROW_HEIGHT * data.steps.length }, [...paths, ...dots]);
}

/** The operators of the model, and what they have become where that is something else. */
function describeStep(step) {
  const written = tally(step.operators.map((operator) => operator.op));
  const lowered = tally(step.ops);
  return !written || lowered.startsWith(written) ? lowered : `${written} → ${lowered}`;
}

function drawGraph() {
  const columns = [
    { value: (step) => ({ npu: "NPU", cpu: "CPU", end: "" })[step.side] },
    { value: (step) => step.name },
    { value: describeStep },
    { value: (step) => step.type },
    { value: (step) => step.cycles, bar: true },
    { value: (step) => step.reason ?? "" },
  ];
  const rows = data.steps.map(rowDrawer(columns, data.steps));
  const edges = drawEdges();
  rows.forEach((row, index) => {
    row.firstChild.className = data.steps[index].side;
    row.firstChild.style.paddingLeft = `${edges.getAttribute("width")}px`;
  });
  byId("graph").append(make("div", { class: "scroll" }, [make("table", {}, rows), edges]));
}

function drawCpuOperators() {
  const columns = [
    { title: "Operator", value: (operator) => operator.name },
    { title: "Why", value: (operator) => operator.reason },
  ];
  byId("cpu").append(data.cpu.length ? sortableTable(columns, data.cpu) : "Nothing: the NPU runs the whole model.");
}

function drawRuleEffects() {
  const columns = [
    { title: "Rule", value: (effect) => effect.name },
    { title: "Effect", value: (effect) => effect.text },
  ];
  if (data.effects.length) byId("effects").append(sortableTable(columns, data.effects));
  else byId("effects").remove();
}

function drawRules() {
  for (const rule of data.rules) {
    const times = make("small", {}, [`${rule.firings.length} × in the phase ${rule.phase}`]);
    const firings = rule.firings.map((firing) => link(make("li", {}, [firing.replaced]), firing.place));
    const summary = link(make("summary", {}, [rule.name, times]), rule.place);
    byId("rules").append(make("details", {}, [summary, make("ul", {}, firings)]));
  }
  if (!data.rules.length) byId("rules").append("None.");
}

for (const step of data.steps) step.cycles = 0;
data.layers.forEach((layer, index) => {
  const step = data.steps[layer.step];
  layer.number = index + 1;
  layer.name ||= step?.name || `layer ${layer.number}`;
  if (step) step.cycles += layer.cycles;
});
if ("0" in data.sources) showSource("0");
drawFigures();
drawTimeline();
drawMemory();
drawLayers();
drawGraph();
drawCpuOperators();
drawRuleEffects();
drawRules();
