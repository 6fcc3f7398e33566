// The parts that the report is drawn with: the source pane, tables and charts, and the selection that they share.
// Whatever comes from the model enters the page only as a text node.
"use strict";
/* exported data, ROWS_AT_ONCE, byId, make, count, percent, bytes, greatest, least, groupBy, tally, onChoose,
   showSource, selectionWatchers, membersOf, link, rowDrawer, sortableTable, chart, box */

/** @typedef {[string, number] | null} Place A source and a line. */
/** @typedef {{place: Place, members?: Item[]}} Item What an element stands for: a layer, a buffer and so on. */
/** @typedef {{title: string, value: (row: any) => any, show?: (value: any) => string, bar?: boolean}} Column */

const data = JSON.parse(byId("data").textContent);
const SVG_TAGS = ["svg", "rect", "line", "path", "circle", "title"];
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
/** @param {number[]} values */
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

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

/** Has a click, Enter or Space call `action`. Shapes in charts are too many to tab through: their rows serve. */
function onChoose(element, action) {
  element.addEventListener("click", action);
  if (element instanceof SVGElement) return element;
  element.tabIndex = 0;
  element.addEventListener("keydown", (event) => {
    const neighbour = { ArrowDown: element.nextElementSibling, ArrowUp: element.previousElementSibling }[event.key];
    if (event.target !== element) return;
    if (neighbour?.tabIndex === 0) neighbour.focus();
    else if (event.key === "Enter" || (event.key === " " && element.tagName !== "SUMMARY")) action();
    else return;
    if (element.tagName !== "SUMMARY") event.preventDefault();
  });
  return element;
}

// The source

const TOKENS = {
  comment: /#.*/,
  string: /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/,
  keyword: /@[\w.]+|\b(?:def|class|return|if|elif|else|for|while|in|with|as|from|import|assert|and|or|not|lambda)\b/,
  operator: /\b[RTI](?:\.\w+)+/,
  literal: /\b(?:\d[\d.]*(?:e[-+]?\d+)?|None|True|False)\b/,
};
const ANY_TOKEN = new RegExp(
  Object.values(TOKENS)
    .map((token) => `(${token.source})`)
    .join("|"),
  "g",
);

/** @param {string} line */
function highlight(line) {
  const pieces = [];
  let end = 0;
  for (const match of line.matchAll(ANY_TOKEN)) {
    const kind = Object.keys(TOKENS)[match.slice(1).findIndex(Boolean)];
    pieces.push(line.slice(end, match.index), make("span", { class: kind }, [match[0]]));
    end = match.index + match[0].length;
  }
  return [...pieces, line.slice(end)];
}

let shownSource = null;

/** A line that some layer came from can be chosen too. @param {string} key */
function showSource(key) {
  if (key === shownSource) return;
  shownSource = key;
  const { path, lines } = data.sources[key];
  const layersByLine = groupBy(data.layers, (layer) => (layer.place?.[0] === key ? layer.place[1] : 0));
  byId("source-path").textContent = path;
  const rows = lines.map((line, index) => {
    const row = make("div", { "data-line": index + 1 }, highlight(line));
    const members = layersByLine.get(index + 1);
    return members ? link(row, { place: [key, index + 1], members }) : row;
  });
  byId("source").replaceChildren(make("section", {}, rows));
}

// The selection

/** @type {WeakMap<Element, Item>} */
const itemOf = new WeakMap();
/** Each is told of the layers that have been chosen, before they are marked. @type {((layers: Set<Item>) => void)[]} */
const selectionWatchers = [];

/** @param {Item} item */
const membersOf = (item) => item.members ?? [item];

/** @param {Element} pane @param {HTMLElement} element */
function scrollWithin(pane, element) {
  const isHidden =
    element.offsetTop < pane.scrollTop + 24 || element.offsetTop > pane.scrollTop + pane.clientHeight - 24;
  if (isHidden) pane.scrollTop = element.offsetTop - pane.clientHeight / 3;
}

/** Marks all that stands for the same layers as `item`, and its line. @param {Item} item */
function select(item) {
  const chosen = new Set(membersOf(item));
  if (item.place) showSource(item.place[0]);
  for (const watcher of selectionWatchers) watcher(chosen);
  for (const element of document.querySelectorAll(".selected")) element.classList.remove("selected");
  for (const element of document.querySelectorAll("main .linked")) {
    const own = itemOf.get(element);
    if (own === item || membersOf(own).some((member) => chosen.has(member))) element.classList.add("selected");
  }
  if (item.place) byId("source").querySelector(`[data-line="${item.place[1]}"]`).classList.add("selected");
  for (const pane of document.querySelectorAll(".scroll, #source")) {
    const first = pane.querySelector(".selected");
    if (first) scrollWithin(pane, first);
  }
}

/** Makes `element` stand for `item`. @param {Element} element @param {Item} item */
function link(element, item) {
  if (!item?.place && !item?.members?.length) return element;
  element.classList.add("linked");
  itemOf.set(element, item);
  return onChoose(element, () => select(item));
}

// Tables

/** Returns what draws one row. Bars are to the scale of all `rows`. @param {Column[]} columns @param {any[]} rows */
function rowDrawer(columns, rows, attach = link) {
  const scales = columns.map((column) => (column.bar ? greatest(rows.map(column.value)) : 0));
  const cell = (row, column, index) => {
    const value = column.value(row);
    if (typeof value === "string") return make("td", { title: value }, [value]);
    const text = value ? (column.show ?? count)(value) : "";
    if (!scales[index]) return make("td", { class: "number" }, [text]);
    return make("td", { class: "number bar", style: `--share: ${percent(value / scales[index])}` }, [text]);
  };
  return (row) =>
    attach(
      make(
        "tr",
        {},
        columns.map((column, index) => cell(row, column, index)),
      ),
      row,
    );
}

/** Rows are drawn as they are scrolled to, and given to `attach`. @param {Column[]} columns @param {any[]} rows */
function sortableTable(columns, rows, attach = link) {
  const drawRow = rowDrawer(columns, rows, attach);
  const order = [...rows];
  const body = make("tbody");
  const drawMore = () => body.append(...order.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(drawRow));
  const headings = columns.map(({ title, value }) => {
    const isText = typeof value(rows[0]) === "string";
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const heading = make("th", { class: isText ? "" : "number" }, [title]);
    onChoose(heading, () => {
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
  // A row that is chosen elsewhere may not have been drawn yet.
  pane.drawUpTo = (isWanted) => {
    while (body.rows.length <= order.findIndex(isWanted)) drawMore();
  };
  return pane;
}

// Charts

/** Gives round numbers from 0 to `end`, about `wanted` of them. @param {number} end @param {number} wanted */
function roundTicks(end, wanted) {
  const rough = Math.max(end / wanted, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.ceil(end / step) }, (_, index) => index * step);
}

/**
 * Shapes in a space of `width` by `height` units, shown `pixels` high, under a caption with a control for zooming.
 * `labels` are written over the stretches that they name where those are wide enough, and with `hasScale` the units are
 * marked below. The result's `zoomTo` brings a stretch into view.
 * @param {{caption: (Node | string)[], axis: Element, shapes: Element[], width: number, height: number, pixels: number,
 *          labels?: {start: number, end: number, text: string}[], hasScale?: boolean}} parts
 */
function chart({ caption, axis, shapes, width, height, pixels, labels = [], hasScale = false }) {
  const MOST_DOUBLINGS = 8;
  const TICKS_IN_VIEW = 6;
  const NARROWEST_LABEL = 0.04; // of the view
  const viewBox = `0 0 ${width || 1} ${height || 1}`;
  const picture = make("svg", { viewBox, preserveAspectRatio: "none", width: "100%", height: pixels }, shapes);
  const [names, scale] = [make("div", { class: "ruler names" }), make("div", { class: "ruler scale" })];
  const sheet = make("div", {}, [...(labels.length ? [names] : []), picture, ...(hasScale ? [scale] : [])]);
  const plot = make("div", { class: "plot" }, [sheet]);
  const zoom = make("input", { type: "range", min: 0, max: MOST_DOUBLINGS, step: 0.25, value: 0 });
  const mark = (start, end, text) =>
    make("span", { title: text, style: `left: ${(100 * start) / width}%; width: ${(100 * (end - start)) / width}%` }, [
      text,
    ]);
  const rescale = (middle = (plot.scrollLeft + plot.clientWidth / 2) / plot.scrollWidth) => {
    const factor = 2 ** zoom.value;
    sheet.style.width = `${100 * factor}%`;
    // Outlines would hide shapes that are thinner than they are.
    picture.classList.toggle("dense", shapes.length > 400 * factor);
    const wide = labels.filter(({ start, end }) => (end - start) * factor > NARROWEST_LABEL * width);
    names.replaceChildren(...wide.map(({ start, end, text }) => mark(start, end, text)));
    const ticks = hasScale ? roundTicks(width, TICKS_IN_VIEW * factor) : [];
    scale.replaceChildren(...ticks.map((tick, index) => mark(tick, ticks[index + 1] ?? width, count(tick))));
    plot.scrollLeft = middle * plot.scrollWidth - plot.clientWidth / 2;
  };
  zoom.addEventListener("input", () => rescale());
  rescale();
  axis.style.height = `${pixels}px`;
  axis.classList.toggle("under-names", labels.length > 0);
  const whole = make("div", {}, [
    make("div", { class: "caption" }, [...caption, make("label", {}, ["zoom", zoom])]),
    make("div", { class: "chart" }, [axis, plot]),
  ]);
  whole.zoomTo = (start, end) => {
    zoom.value = Math.log2(width / Math.max(3 * (end - start), 1)); // It then fills a third of the view.
    rescale((start + end) / 2 / width);
  };
  return whole;
}

/** @param {Record<string, any>} geometry @param {string} tip @param {Item} item */
function box(geometry, tip, item) {
  return link(make("rect", geometry, [make("title", {}, [tip])]), item);
}
