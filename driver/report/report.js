// Draws the sections of the report from its data, with the parts in widgets.js.
/* global data, ROWS_AT_ONCE, byId, make, count, percent, bytes, greatest, least, groupBy, tally, onChoose,
   showSource, selectionWatchers, membersOf, link, rowDrawer, sortableTable, chart, box */

const PALETTE = ["#2563eb", "#0d9488", "#9333ea", "#ea580c", "#65a30d", "#db2777", "#0891b2", "#ca8a04"];
const ROW_HEIGHT = 24;
const LANE_WIDTH = 9;
const MAX_LANES = 16;

/** @param {{macs: number, cycles: number}} part */
const macUse = (part) => (part.cycles && data.peakMacs ? part.macs / part.cycles / data.peakMacs : 0);
/** @template T @param {T[]} items @param {(item: T) => number} valueOf */
const total = (items, valueOf) => items.reduce((sum, item) => sum + valueOf(item), 0);
const sumsOf = (layers) =>
  Object.fromEntries(
    ["cycles", "macs", "kernels", "weights"].map((key) => [key, total(layers, (layer) => layer[key])]),
  );

function drawFigures() {
  document.title = `${data.title} on ${data.target}`;
  byId("title").append(data.title, make("small", {}, [data.target]));
  const milliseconds = Number(((1e3 * data.cycles) / data.clock).toPrecision(3));
  const time = data.clock ? `, ${milliseconds} ms at ${data.clock / 1e6} MHz` : "";
  const figures = [
    [count(data.cycles), `cycles${time}${data.cpuWorks ? ", and then the CPU's work" : ""}`],
    [percent(macUse(data)), `MAC use, ${data.macs.toLocaleString("en", { notation: "compact" })} MACs`],
    [bytes(data.sram), "SRAM"],
    [bytes(data.constants), "constants"],
    [bytes(data.commands), "commands"],
    [count(data.cpu.length), "on the CPU"],
  ];
  byId("figures").append(...figures.map(([value, label]) => make("div", {}, [make("b", {}, [value]), label])));
}

function drawAdvice() {
  const items = data.advice.map(({ flags, text }) => make("li", {}, [make("code", {}, [flags]), ` gives ${text}.`]));
  if (items.length) byId("advice").append(make("ul", {}, items));
  else byId("advice").remove();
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
      return box(geometry, `${what}\n${count(end - start)} cycles from ${count(start)}`, layer);
    }),
  );
  const keys = bounds.map((bound) => make("span", { class: "key", style: `--colour: ${colour(bound)}` }, [bound]));
  const axis = make(
    "div",
    { class: "axis lanes" },
    [...engines.keys()].map((engine) => make("span", {}, [engine])),
  );
  const lanePixels = engines.size > 16 ? 16 : 30; // A chip with many cores has a lane for each pipe of each.
  const size = { width: data.cycles, height: engines.size, pixels: lanePixels * engines.size };
  // Layers overlap, so each is named where it has the chip most to itself.
  const stretches = data.layers.filter((layer) => layer.end > layer.start);
  const labels = stretches.map(({ name, start, end, cycles }) => ({
    text: name,
    start: Math.max(start, end - cycles),
    end,
  }));
  const timeline = chart({ caption: ["Bound by", ...keys], axis, shapes, labels, hasScale: true, ...size });
  selectionWatchers.push((chosen) => {
    const shown = stretches.filter((layer) => chosen.has(layer));
    if (shown.length)
      timeline.zoomTo(least(shown.map((layer) => layer.start)), greatest(shown.map((layer) => layer.end)));
  });
  byId("timeline").append(timeline);
}

/** The moment at which most bytes are in use, and how many. Buffers that share bytes count them once. */
function fullestMoment(buffers) {
  const ascending = [...buffers].sort((a, b) => a.offset - b.offset);
  const used = [];
  const reached = [];
  for (const { offset, bytes: size, first, last } of ascending) {
    for (let moment = Math.max(first, 0); moment <= last; moment++) {
      const start = Math.max(offset, reached[moment] ?? 0);
      reached[moment] = Math.max(start, offset + size);
      used[moment] = (used[moment] ?? 0) + reached[moment] - start;
    }
  }
  const most = greatest(used);
  return { index: used.indexOf(most), size: most };
}

/** Gives the layer of a moment, or what the CPU does then. @param {number} index */
function workAt(index) {
  const moment = data.moments[index] ?? { layer: index };
  if (moment.layer >= 0) return data.layers[moment.layer] ?? { name: "the end" };
  const edge = index === 0 ? "the start" : "the NPU's return";
  return { name: moment.name ? `${moment.name}, on the CPU` : edge, place: moment.place };
}

function drawMemory() {
  for (const [memory, buffers] of groupBy(data.buffers, (buffer) => buffer.memory)) {
    const height = greatest(buffers.map((buffer) => buffer.offset + buffer.bytes));
    const shapes = buffers.map((buffer, index) => {
      const { name, offset, bytes: size, first, last } = buffer;
      const geometry = { x: first, y: height - offset - size, width: last - first + 1, height: size };
      const tip = `${name}\n${count(size)} bytes at 0x${offset.toString(16)}`;
      return box({ ...geometry, fill: PALETTE[index % PALETTE.length], opacity: 0.75 }, tip, buffer);
    });
    const peak = fullestMoment(buffers);
    const work = workAt(peak.index);
    shapes.push(make("line", { class: "peak", x1: peak.index + 0.5, x2: peak.index + 0.5, y1: 0, y2: height }));
    const words = `${memory}: ${bytes(height)}, with a peak of ${bytes(peak.size)} in use at ${work.name}`;
    const axis = make(
      "div",
      { class: "axis" },
      [bytes(height), "0"].map((text) => make("span", {}, [text])),
    );
    const width = Math.max(data.layers.length, greatest(buffers.map((buffer) => buffer.last + 1)));
    const caption = [link(make("span", {}, [words]), work)];
    const columns = [
      { title: "In use at the peak", value: (buffer) => buffer.name },
      { title: "Bytes", value: (buffer) => buffer.bytes, bar: true },
      { title: "From", value: (buffer) => workAt(buffer.first).name },
      { title: "Until", value: (buffer) => workAt(buffer.last).name },
    ];
    const atPeak = buffers.filter(({ first, last }) => first <= peak.index && peak.index <= last);
    byId("memory").append(chart({ caption, axis, shapes, width, height, pixels: 170 }));
    if (atPeak.length)
      byId("memory").append(
        sortableTable(
          columns,
          atPeak.sort((a, b) => b.bytes - a.bytes),
        ),
      );
  }
}

function drawChip() {
  if (!data.parts.length) return byId("chip").remove();
  const activities = groupBy(data.timeline, ([engine]) => engine);
  const busy = (name) => total(activities.get(name) ?? [], ([, , start, end]) => end - start) / (data.cycles || 1);
  const columns = [
    { title: "Part", value: (part) => part.name },
    { title: "Size", value: (part) => part.bytes, show: bytes },
    {
      title: "Busy or used",
      value: (part) => (part.bytes ? part.used / part.bytes : busy(part.name)),
      show: percent,
      bar: true,
    },
    { title: "What it does", value: (part) => part.description },
  ];
  byId("chip").append(sortableTable(columns, data.parts));
}

function drawKinds() {
  if (!data.layers.length) return byId("kinds").remove();
  const kinds = [...groupBy(data.layers, (layer) => layer.kind)].map(([kind, layers]) => ({
    kind,
    layers,
    ...sumsOf(layers),
  }));
  const columns = [
    { title: "Operator", value: (row) => row.kind },
    { title: "Layers", value: (row) => row.layers.length },
    { title: "Cycles", value: (row) => row.cycles, bar: true },
    { title: "Share", value: (row) => row.cycles / (data.cycles || 1), show: percent },
    { title: "MAC use", value: macUse, show: percent },
    { title: "Weights", value: (row) => row.weights, show: bytes },
  ];
  const table = sortableTable(
    columns,
    kinds.sort((a, b) => b.cycles - a.cycles),
    (row, { kind }) =>
      onChoose(row, () => {
        byId("filter").value = byId("filter").value === kind ? "" : kind;
        byId("filter").dispatchEvent(new Event("input"));
      }),
  );
  byId("kinds").append(table);
}

/** The layers that came of each operator of the model, added up. */
function layersByOperator() {
  return [...groupBy(data.layers, (layer) => data.steps[layer.step] ?? layer).values()].map((layers) => {
    const slowest = layers.reduce((a, b) => (b.cycles > a.cycles ? b : a));
    const { number, step } = layers[0];
    const type = data.steps[step]?.type ?? slowest.type;
    const name = data.steps[step]?.name || slowest.name;
    return {
      ...slowest,
      ...sumsOf(layers),
      number,
      name,
      type,
      op: tally(layers.map((layer) => layer.op)),
      members: layers,
    };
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
  const filter = make("input", {
    id: "filter",
    type: "search",
    placeholder: "name, operator or bound",
    "aria-label": "Filter",
  });
  const shown = make("span");
  const holder = make("div");
  const draw = () => {
    const text = filter.value.toLowerCase();
    const isKind = data.layers.some((layer) => layer.kind === text);
    const matches = (row) =>
      isKind ? row.kind === text : `${row.name} ${row.kind} ${row.op} ${row.bound}`.toLowerCase().includes(text);
    const rows = (grouped.checked ? layersByOperator() : data.layers).filter(matches);
    const { cycles } = sumsOf(rows);
    shown.textContent = `${count(rows.length)} shown: ${count(cycles)} cycles, ${percent(cycles / (data.cycles || 1))}`;
    holder.replaceChildren(rows.length ? sortableTable(columns, rows) : "No layer matches.");
  };
  grouped.checked = data.layers.length > ROWS_AT_ONCE;
  grouped.addEventListener("change", draw);
  filter.addEventListener("input", draw);
  selectionWatchers.push((chosen) =>
    holder.firstChild.drawUpTo?.((row) => membersOf(row).some((layer) => chosen.has(layer))),
  );
  draw();
  const choice = make("label", {}, [grouped, "add up the layers of each operator of the model"]);
  byId("layers").append(make("div", { class: "caption" }, [filter, shown, choice]), holder);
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
    const firings = rule.firings.map((firing) => link(make("li", {}, [firing.replaced]), firing));
    const summary = link(make("summary", {}, [rule.name, times]), rule);
    byId("rules").append(make("details", {}, [summary, make("ul", {}, firings)]));
  }
  if (!data.rules.length) byId("rules").append("None.");
}

/** The layers of a helper all have the names of its variables, so those are told apart by the scope of their weights. */
function tellApart(items) {
  const scopeOf = (item) => item.weightsKey.replace(/[./][^./]*$/, "");
  const byName = groupBy(items, (item) => item.name);
  let scope = "";
  for (const item of items) {
    const namesakes = byName.get(item.name);
    if (item.weightsKey) scope = scopeOf(item);
    if (
      scope &&
      namesakes.some((other) => other.weightsKey !== namesakes[0].weightsKey || other.place?.[1] !== item.place?.[1])
    )
      item.name = item.weightsKey ? `${scope}: ${item.name}` : `${item.name} after ${scope}`;
  }
}

/** Works out what the sections share: each layer's name, kind and time, and the layers of each row of the graph. */
function prepare() {
  for (const step of data.steps) Object.assign(step, { cycles: 0, layers: [] });
  data.layers.forEach((layer, index) => {
    const step = data.steps[layer.step];
    const written = step?.operators.find((operator) => operator.isPrincipal);
    // A depthwise convolution is the same operator in the model, but uses the hardware very differently.
    const kind = written?.op === "nn.conv2d" && layer.op.includes("depthwise") ? "depthwise" : written?.op;
    Object.assign(layer, { number: index + 1, kind: kind ?? layer.op, start: Infinity, end: 0 });
    layer.name ||= step?.name || `layer ${layer.number}`;
    if (step) step.cycles += layer.cycles;
    step?.layers.push(layer);
  });
  tellApart(data.layers);
  tellApart(data.buffers);
  for (const step of data.steps.filter(({ layers }) => layers.length)) {
    step.members = step.layers;
    if (step.layers.length === 1) step.name = step.layers[0].name;
  }
  for (const [, index, start, end] of data.timeline) {
    const layer = data.layers[index];
    if (layer) Object.assign(layer, { start: Math.min(layer.start, start), end: Math.max(layer.end, end) });
  }
}

prepare();
if ("0" in data.sources) showSource("0");
drawFigures();
drawAdvice();
drawTimeline();
drawMemory();
drawChip();
drawKinds();
drawLayers();
drawGraph();
drawCpuOperators();
drawRuleEffects();
drawRules();
