"use strict";

const PAGE_ROWS = 25;
const SHADES = 10;
const MOST_NAMED_NODES = 30;
const MOST_LARGE_NODES = 600;
const PLOT = { width: 260, height: 104, left: 40, right: 6, top: 8, bottom: 20, mostBarWidth: 18, mostDots: 20 };

/** @type {{key: keyof Figures, title: string, meaning: string}[]} */
const FIGURES = [
  { key: "utilizationSpread", title: "Utilization spread", meaning: "Points from the emptiest to the fullest node" },
  { key: "duplicates", title: "Duplicates", meaning: "Pods beyond their workload's even share of the nodes" },
  { key: "skew", title: "Skew beyond maxSkew", meaning: "Added up over all topology spread constraints" },
  { key: "nodesInUse", title: "Nodes in use", meaning: "Nodes with a pod that is neither static nor a DaemonSet's" },
  { key: "podsWithoutNode", title: "Pods without a node", meaning: "Pods that wait to be scheduled" },
];

/** @type {{key: keyof Counts, title: string}[]} */
const COUNTS = [
  { key: "evictions", title: "Evictions" },
  { key: "futile", title: "Futile evictions" },
  { key: "held", title: "Held pods" },
];

/** @type {SimulationReport} */
const { source, runs } = JSON.parse(byId("data").textContent ?? "");
const isPlan = runs[0].settles === null;
const compares = runs.length > 1;
const { format } = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

/** What both lists are narrowed to. */
const scope = { run: runs[0], node: /** @type {string | null} */ (null) };

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Strings become text nodes, so that nothing from the cluster is ever parsed as markup.
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {Child[]} children
 */
function html(tag, attributes = {}, children = []) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes = {}, children = []) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} className @param {Child[]} children */
function span(className, ...children) {
  return html("span", { class: className }, children);
}

/** @param {number} number @param {string} noun */
function count(number, noun) {
  return `${format(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * The groups come in the order of their keys.
 * @template T
 * @param {T[]} items @param {(item: T) => string} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const group = groups.get(keyOf(item)) ?? [];
    group.push(item);
    groups.set(keyOf(item), group);
  }
  return [...groups].sort(([one], [other]) => one.localeCompare(other));
}

/** @param {Run} run */
function policyLabel(run) {
  return span(`policy series-${runs.indexOf(run)}`, run.policy);
}

// The headline

function drawHeadline() {
  const kind = isPlan ? "Plan" : "Simulation";
  const zones = new Set(runs[0].nodes.flatMap((node) => node.zone ?? []));
  document.title = byId("title").textContent = `${kind} for ${source}`;
  byId("extent").append(count(runs[0].nodes.length, "node"), zones.size ? ` in ${count(zones.size, "zone")}` : "");
  byId("summaries").append(...runs.map(summary));
}

/** @param {Run} run */
function summary(run) {
  const status = run.settles ? "Converges" : run.fighting.length ? "Never converges" : "Unfinished";
  const badge = isPlan ? [] : [span(`badge ${run.settles ? "good" : "bad"}`, status)];
  const warnings = run.warnings.map((warning) => html("li", {}, [html("b", {}, ["Warning: "]), warning]));
  const changes = FIGURES.map(({ key, title, meaning }) => changeTile(title, meaning, run.before[key], run.after[key]));
  return html("section", { class: "card summary" }, [
    html("div", { class: "heading" }, [policyLabel(run), ...badge]),
    html("h2", { class: "verdict" }, [run.verdict]),
    html("dl", { class: "figures" }, [evictionsTile(run), ...buildSavingsTiles(run), ...changes]),
    ...buildKeptNodeList(run),
    html("ul", { class: "warnings" }, warnings),
  ]);
}

/** @param {string} title @param {string} meaning @param {Child[]} value @param {string} note */
function tile(title, meaning, value, note) {
  const parts = [html("dt", {}, [title]), html("dd", { class: "value" }, value), html("dd", { class: "note" }, [note])];
  return html("div", { title: meaning }, parts);
}

/** @param {Run} run */
function evictionsTile(run) {
  const futile = run.cycles.reduce((sum, cycle) => sum + cycle.futile, 0);
  const evictions = run.cycles.reduce((sum, cycle) => sum + cycle.evictions, 0);
  const meaning = "An eviction is futile if the pod comes back to its node, or finds none";
  return tile("Evictions", meaning, [format(evictions)], `${format(futile)} futile`);
}

/** @param {string} title @param {string} meaning @param {number} before @param {number} after */
function changeTile(title, meaning, before, after) {
  const change = `${after < before ? "down" : "up"} by ${format(Math.abs(after - before))}`;
  const value = [span("before", `${format(before)} → `), format(after)];
  return tile(title, meaning, value, after === before ? "unchanged" : change);
}

// The charts: a small one for each measure, because their scales have nothing in common

function drawCharts() {
  const lastCycle = Math.max(...runs.map((run) => run.cycles.length));
  byId("cycles").hidden = isPlan || lastCycle === 0;
  if (byId("cycles").hidden) return;
  /** @param {Run} run @param {keyof Cycle} key */
  const points = (run, key) => run.cycles.map((it) => ({ cycle: it.cycle, value: it[key] }));
  for (const { key, title } of COUNTS) {
    byId("charts").append(chart(title, runs.map((run) => points(run, key)), [1, lastCycle], bars));
  }
  for (const { key, title } of FIGURES) {
    const series = runs.map((run) => [{ cycle: 0, value: run.before[key] }, ...points(run, key)]);
    byId("charts").append(chart(title, series, [0, lastCycle], line));
  }
  if (compares) byId("series").append(...runs.map(policyLabel));
}

/** @param {string} title @param {Point[][]} series @param {[number, number]} cycles @param {typeof bars} draw */
function chart(title, series, [first, last], draw) {
  const peak = series.flat().reduce((most, point) => Math.max(most, Math.ceil(point.value)), 0);
  const step = (PLOT.width - PLOT.left - PLOT.right) / (last - first + 1);
  /** @type {Scale} */
  const scale = {
    x: (cycle) => PLOT.left + (cycle - first + 0.5) * step,
    y: (value) => PLOT.top + (1 - value / (peak || 1)) * (PLOT.height - PLOT.top - PLOT.bottom),
    step,
  };
  const marks = series.map((points, run) => svg("g", { class: `series-${run}` }, draw(points, scale, run)));
  const none = { class: "tick", x: scale.x((first + last) / 2), y: PLOT.height / 2, "text-anchor": "middle" };
  const top = peak ? valueTick(peak, scale) : svg("text", none, ["none"]);
  const axes = [valueTick(0, scale), top, ...cycleTicks(first, last, scale)];
  const plot = svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}` }, [...axes, ...marks]);
  return html("figure", {}, [html("figcaption", {}, [title]), plot]);
}

/** @param {number} value @param {Scale} scale */
function valueTick(value, scale) {
  const y = scale.y(value);
  return svg("g", { class: "tick" }, [
    svg("line", { x1: PLOT.left, x2: PLOT.width - PLOT.right, y1: y, y2: y }),
    svg("text", { x: PLOT.left - 5, y: y + 3, "text-anchor": "end" }, [format(value)]),
  ]);
}

/** @param {number} first @param {number} last @param {Scale} scale */
function cycleTicks(first, last, scale) {
  const stride = Math.ceil(last / 5);
  return Array.from({ length: Math.floor((last - first) / stride) + 1 }, (_, at) => {
    const cycle = first + at * stride;
    const place = { class: "tick", x: scale.x(cycle), y: PLOT.height - 4, "text-anchor": "middle" };
    return svg("text", place, [cycle ? format(cycle) : "before"]);
  });
}

/** @param {string} shape @param {Attributes} geometry @param {Point} point */
function mark(shape, geometry, { cycle, value }) {
  const description = `${cycle ? `Cycle ${cycle}` : "Before"}: ${format(value)}`;
  return svg(shape, { class: "mark", role: "img", ...geometry }, [svg("title", {}, [description])]);
}

/** @param {Point[]} points @param {Scale} scale @param {number} run */
function bars(points, { x, y, step }, run) {
  const width = Math.min(PLOT.mostBarWidth, (0.75 * step) / runs.length);
  return points.map((point) => {
    const left = x(point.cycle) + (run - runs.length / 2) * width;
    return mark("rect", { x: left, y: y(point.value), width, height: y(0) - y(point.value) }, point);
  });
}

/** @param {Point[]} points @param {Scale} scale */
function line(points, { x, y }) {
  const r = points.length > PLOT.mostDots ? 1 : 2.5;
  return [
    svg("polyline", { points: points.map(({ cycle, value }) => `${x(cycle)},${y(value)}`).join(" ") }),
    ...points.map((point) => mark("circle", { cx: x(point.cycle), cy: y(point.value), r }, point)),
  ];
}

// The map

/** @type {View[]} */
const views = [
  { title: "Before", use: (node) => runs[0].nodes[node].before },
  ...runs.map((run) => ({
    title: compares ? `After ${run.policy}` : "After",
    use: (/** @type {number} */ node) => run.nodes[node].after,
  })),
];

/** @param {NodeUse} use */
function fullness(use) {
  return Math.max(use.cpu, use.memory);
}

function drawMap() {
  const { nodes } = runs[0];
  // With the fullest first, thousands of nodes read as a gradient and not as noise.
  const order = [...nodes.keys()].sort((one, other) => fullness(nodes[other].before) - fullness(nodes[one].before));
  const zones = groupBy(order, (node) => nodes[node].zone ?? "no zone");
  const size = nodes.length <= MOST_NAMED_NODES ? "named" : nodes.length <= MOST_LARGE_NODES ? "large" : "small";
  fill(byId("map"), { class: size }, views.map((view) => mapView(view, zones, size === "named")));
  byId("scale").append(...Array.from({ length: SHADES }, (_, shade) => span(`swatch shade shade-${shade}`)));
}

/** @param {View} view @param {[string, number[]][]} zones @param {boolean} named */
function mapView(view, zones, named) {
  const blocks = zones.flatMap(([zone, nodes]) => [
    html("h4", {}, [zone, span("note", ` · ${count(nodes.length, "node")}`)]),
    html("div", { class: "zone" }, nodes.map((node) => nodeCell(node, view.use(node), named))),
  ]);
  const element = html("div", { class: "view" }, [html("h3", {}, [view.title]), html("div", {}, blocks)]);
  const cells = [...element.querySelectorAll("button")];
  // Tab stops once in a view, and the arrow keys go on from there.
  cells[0]?.setAttribute("tabindex", "0");
  element.addEventListener("keydown", (event) => moveFocus(event, cells));
  element.addEventListener("click", (event) => toggleNode(cellOf(event)));
  element.addEventListener("pointerover", (event) => showTooltip(cellOf(event)));
  element.addEventListener("focusin", (event) => showTooltip(cellOf(event)));
  element.addEventListener("pointerleave", () => showTooltip(null));
  element.addEventListener("focusout", () => showTooltip(null));
  return element;
}

/** @param {number} node @param {NodeUse} use @param {boolean} named */
function nodeCell(node, use, named) {
  const { name } = runs[0].nodes[node];
  const percent = `${Math.round(fullness(use))}%`;
  const shade = Math.min(SHADES - 1, Math.floor((fullness(use) * SHADES) / 100));
  const attributes = {
    class: `node shade shade-${shade}${use.closed ? " closed" : ""}`,
    value: node,
    tabindex: -1,
    "aria-label": `${name}, ${percent}${use.closed ? ", closed" : ""}`,
  };
  return html("button", attributes, named ? [span("name", name), html("b", {}, [percent])] : []);
}

/** @param {Event} event */
function cellOf(event) {
  return /** @type {Element} */ (event.target).closest("button");
}

/** @param {KeyboardEvent} event @param {HTMLButtonElement[]} cells */
function moveFocus(event, cells) {
  if (event.key === "Escape") showTooltip(null);
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const at = cells.findIndex((cell) => cell === event.target);
  cells[at + step]?.focus();
}

/** @param {HTMLButtonElement | null} cell */
function showTooltip(cell) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !cell;
  if (!cell) return;
  tooltip.replaceChildren(...nodeDetails(Number(cell.value)));
  const { left, top, bottom } = cell.getBoundingClientRect();
  const gap = 8;
  const fitsBelow = bottom + gap + tooltip.offsetHeight <= innerHeight;
  const rightmost = document.documentElement.clientWidth - tooltip.offsetWidth - gap;
  tooltip.style.left = `${Math.max(gap, Math.min(left, rightmost))}px`;
  tooltip.style.top = `${scrollY + (fitsBelow ? bottom + gap : top - gap - tooltip.offsetHeight)}px`;
}

/** @param {number} node */
function nodeDetails(node) {
  const rows = views.map(({ title, use }) => {
    const { cpu, memory, pods, closed } = use(node);
    const state = closed ? `${title} (${closed})` : title;
    return tableRow("td", [state, `${format(cpu)}%`, `${format(memory)}%`, format(pods)]);
  });
  const table = html("table", {}, [tableRow("th", ["", "CPU", "Memory", "Pods"]), ...rows]);
  return [html("b", {}, [runs[0].nodes[node].name]), table];
}

/** @param {HTMLButtonElement | null} cell */
function toggleNode(cell) {
  if (!cell) return;
  const node = Number(cell.value);
  chooseNode(scope.node === runs[0].nodes[node].name ? null : node);
}

/** @param {number | null} node */
function chooseNode(node) {
  scope.node = node === null ? null : runs[0].nodes[node].name;
  for (const cell of document.querySelectorAll(".node[aria-pressed]")) cell.removeAttribute("aria-pressed");
  for (const cell of document.querySelectorAll(`.node[value="${node}"]`)) cell.setAttribute("aria-pressed", "true");
  byId("chosen-node").hidden = node === null;
  byId("chosen-node").textContent = `Only node ${scope.node} ×`;
  for (const list of lists) list.filter();
}

// The lists

/** @param {"td" | "th"} tag @param {Child[]} cells */
function tableRow(tag, cells) {
  return html("tr", {}, cells.map((cell) => html(tag, {}, [cell])));
}

/**
 * A table with a search, filters and pages. Only the current page is in the document.
 * @template {Subject} Row
 */
class PodList {
  /** @type {Row[]} */
  matches = [];
  page = 0;
  search = html("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  body = html("tbody");
  status = html("span", { class: "note", role: "status" });
  previous = html("button", {}, ["Previous"]);
  next = html("button", {}, ["Next"]);

  /** @param {HTMLElement} section @param {ListKind<Row>} kind */
  constructor(section, kind) {
    this.kind = kind;
    this.filters = Object.entries(kind.filters).map(([title, keyOf]) => {
      return { title, keyOf, select: html("select", { "aria-label": title }) };
    });
    const controls = html("div", { class: "controls" }, [this.search, ...this.filters.map((it) => it.select)]);
    const head = html("thead", {}, [tableRow("th", Object.keys(kind.columns))]);
    section.append(
      html("div", { class: "heading" }, [html("h2", {}, [kind.title]), controls]),
      html("table", { class: "list" }, [head, this.body]),
      html("div", { class: "pager" }, [this.status, this.previous, this.next]),
    );
    controls.addEventListener("input", () => this.filter());
    this.previous.addEventListener("click", () => this.show(this.page - 1));
    this.next.addEventListener("click", () => this.show(this.page + 1));
  }

  /** Offers the values that occur in the chosen run, and keeps each choice that is among them. */
  load() {
    for (const { title, keyOf, select } of this.filters) {
      const chosen = select.value;
      const options = groupBy(this.kind.rows(scope.run), keyOf).map(([key, rows]) => {
        return new Option(`${key} (${format(rows.length)})`, key, false, key === chosen);
      });
      select.replaceChildren();
      fill(select, {}, [new Option(`Any ${title.toLowerCase()}`, ""), ...options]);
    }
    this.filter();
  }

  filter() {
    const words = this.search.value.toLowerCase().match(/\S+/g) ?? [];
    const chosen = this.filters.map(({ keyOf, select }) => ({ keyOf, key: select.value })).filter((it) => it.key);
    this.matches = this.kind
      .rows(scope.run)
      .filter((row) => scope.node === null || this.kind.nodes(row).includes(scope.node))
      .filter((row) => chosen.every(({ keyOf, key }) => keyOf(row) === key))
      .filter((row) => words.every((word) => searchText(row).includes(word)));
    this.show(0);
  }

  /** @param {number} page */
  show(page) {
    const start = page * PAGE_ROWS;
    const rows = this.matches.slice(start, start + PAGE_ROWS);
    const range = `${format(start + 1)}–${format(start + rows.length)} of ${format(this.matches.length)}`;
    const nothing = this.kind.rows(scope.run).length ? "No pod matches." : "There are none.";
    this.page = page;
    this.body.replaceChildren(...rows.map((row) => this.row(row)));
    this.status.textContent = rows.length ? range : nothing;
    this.previous.disabled = page === 0;
    this.next.disabled = start + rows.length === this.matches.length;
    this.previous.hidden = this.next.hidden = this.matches.length <= PAGE_ROWS;
  }

  /** @param {Row} row */
  row(row) {
    const columns = Object.entries(this.kind.columns);
    return html("tr", {}, columns.map(([title, cell]) => html("td", { "data-title": title }, [cell(row)])));
  }
}

/** @param {Subject} row */
function searchText(row) {
  return `${row.namespace}/${row.pod} ${Object.values(row).join(" ")}`.toLowerCase();
}

/** @param {Subject} row */
function podCell(row) {
  return span("pod", span("note", `${row.namespace}/`), row.pod);
}

/** @param {Subject} row */
function whyCell(row) {
  const downtime = row.downtime ? " · causes downtime" : "";
  const origin = html("div", { class: "note" }, [`${row.strategy} · ${row.profile}${downtime}`]);
  return html("div", {}, [row.reason, origin]);
}

/** @param {Move} move */
function outcomeCell({ outcome }) {
  return span(["returned", "stranded", "reverted"].includes(outcome) ? "badge bad" : "badge", outcome);
}

/** @type {ListKind<Subject>["filters"]} */
const SUBJECT_FILTERS = { Strategy: (row) => row.strategy, Namespace: (row) => row.namespace };

/** @type {ListKind<Move>} */
const MOVES = {
  title: "Moves",
  rows: (run) => run.moves,
  nodes: (move) => [move.node, move.to],
  filters: { ...SUBJECT_FILTERS, Method: (move) => move.method, Outcome: (move) => move.outcome },
  columns: {
    ...(isPlan ? {} : { Cycle: (move) => format(move.cycle) }),
    Pod: podCell,
    From: (move) => move.node ?? "–",
    To: (move) => move.to ?? "–",
    Method: (move) => move.method,
    Outcome: outcomeCell,
    Why: whyCell,
  },
};

/** @type {ListKind<Hold>} */
const HELD = {
  title: "Held pods",
  rows: (run) => run.held,
  nodes: (hold) => [hold.node],
  filters: { ...SUBJECT_FILTERS, Reason: (hold) => hold.code },
  columns: { Pod: podCell, Node: (hold) => hold.node ?? "–", Reason: (hold) => span("badge", hold.code), Why: whyCell },
};

const lists = [new PodList(byId("moves"), MOVES), new PodList(byId("held"), HELD)];

function drawLists() {
  if (compares) byId("policies").append(...runs.map(policyButton));
  byId("chosen-node").addEventListener("click", () => chooseNode(null));
  chooseRun(runs[0]);
}

/** @param {Run} run */
function policyButton(run) {
  const button = html("button", {}, [policyLabel(run)]);
  button.addEventListener("click", () => chooseRun(run));
  return button;
}

/** @param {Run} run */
function chooseRun(run) {
  scope.run = run;
  [...byId("policies").children].forEach((button, at) => button.setAttribute("aria-pressed", `${runs[at] === run}`));
  for (const list of lists) list.load();
}

drawHeadline();
drawCharts();
drawMap();
drawLists();
