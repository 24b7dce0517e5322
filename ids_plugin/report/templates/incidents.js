"use strict";
// Only the rows in view become elements, and data reaches them as text nodes, never as markup.
const PAGE = 100;
const OPENED_ON_PAPER = 20;
const SEVERITIES = { 1: "high", 2: "medium", 3: "low" };
const LARGEST_FIRST = ["packets", "seconds"];

const rows = JSON.parse(document.getElementById("rows").textContent);
const table = document.getElementById("incidents");
const form = document.getElementById("filters");
const more = document.getElementById("more");
const opened = new Set();
let ordered = rows;
let limit = PAGE;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function grid([head, ...body]) {
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", line("th", head), ...body.map((cells) => line("td", cells)));
}

function part(title, ...content) {
  return element("div", "", element("h3", "", title), ...content);
}

function snippet(title, className, text, ...notes) {
  const code = element("pre", className, text);
  const copy = element("button", "copy", "Copy");
  copy.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Press Ctrl+C";
    }
  };
  return element("div", "", element("h3", "", title, copy), code, ...notes);
}

function details(row) {
  const facts = Object.entries(row.facts).flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]);
  const parts = element(
    "div", "parts",
    part("Votes", grid(row.votes)),
    part("Sample flows", grid([["start", "protocol", "from", "to", "sent", "replies"], ...row.samples])),
    snippet("Wireshark filter", "filter", row.filter),
    snippet("Allow-list entry, if this is harmless", "allow", row.allow, element("p", "muted", row.hides)),
  );
  const cell = element("td", "", element("p", "reason", row.reason), element("dl", "", ...facts), parts);
  cell.colSpan = table.tHead.rows[0].cells.length;
  return element("tr", "details", cell);
}

function lines(row, forceOpen) {
  const severity = SEVERITIES[row.severity];
  const toggle = element("button", "toggle", row.title);
  const cells = [element("span", `badge ${severity}`, severity), toggle, row.start, row.lasted, row.source, row.target, row.subscriber];
  const line = element(
    "tr", "incident",
    ...cells.map((cell) => element("td", "", cell)),
    element("td", "number", row.packets.toLocaleString("en")),
  );
  line.onclick = (event) => {
    if (event.target !== toggle && !getSelection().isCollapsed && line.contains(getSelection().anchorNode)) return;
    if (opened.delete(row)) {
      line.nextSibling.remove();
    } else {
      opened.add(row);
      line.after(details(row));
    }
    toggle.ariaExpanded = opened.has(row);
  };
  toggle.ariaExpanded = forceOpen || opened.has(row);
  return forceOpen || opened.has(row) ? [line, details(row)] : [line];
}

// A whole name matches only itself, so that 10.45.0.7 does not bring up 10.45.0.78.
function search(found, typed, namesOf) {
  const wanted = typed.trim().toLowerCase();
  if (!wanted) return found;
  const names = (row) => namesOf(row).map((name) => name.toLowerCase());
  const whole = /^(\d+\.){3}\d+$/.test(wanted) || rows.some((row) => names(row).includes(wanted));
  return found.filter((row) => names(row).some((name) => (whole ? name === wanted : name.includes(wanted))));
}

function hostsOf(row) {
  const sampled = row.samples.flatMap((flow) => flow.slice(2, 4)).map((end) => end.replace(/^\[(.*)\]:\d+$|^([\d.]+):\d+$/, "$1$2"));
  return [row.source.split(" ")[0], row.target.split(" ")[0], row.facts.Sensor ?? "", ...sampled];
}

function subscribersOf(row) {
  const pairs = row.facts.Subscriber?.split(", ") ?? [];
  return [row.subscriber, ...pairs, ...pairs.map((pair) => pair.slice(pair.indexOf(" ") + 1))];
}

function draw(onPaper = false) {
  const { kind, severity, host, subscriber } = Object.fromEntries(new FormData(form));
  let found = ordered.filter((row) => (!kind || row.kind === kind) && (!severity || row.severity === +severity));
  found = search(search(found, host, hostsOf), subscriber, subscribersOf);
  const shown = found.slice(0, limit);
  table.tBodies[0].replaceChildren(...shown.flatMap((row) => lines(row, onPaper && found.length <= OPENED_ON_PAPER)));
  const count = (list) => list.length.toLocaleString("en");
  const filters = [kind, SEVERITIES[severity], host, subscriber].filter(Boolean).join(", ");
  document.getElementById("shown").textContent =
    `Showing ${count(shown)} of ${count(found)}` + (filters ? ` that match ${filters} (${count(rows)} in all).` : ".");
  more.hidden = shown.length === found.length;
}

function refilter() {
  limit = PAGE;
  draw();
}

function sortBy(heading) {
  const key = heading.dataset.key;
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : LARGEST_FIRST.includes(key);
  const compare = typeof rows[0][key] === "number" ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  ordered = [...rows].sort((a, b) => (descending ? -1 : 1) * compare(a[key], b[key]));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  refilter();
}

if (table) {
  for (const [kind, title] of new Map(rows.map((row) => [row.kind, row.title]))) form.elements.kind.add(new Option(title, kind));
  for (const heading of table.tHead.rows[0].cells) heading.onclick = () => sortBy(heading);
  table.tHead.rows[0].cells[0].ariaSort = "ascending";
  for (const name of ["kind", "host", "subscriber"]) {
    for (const shortcut of document.querySelectorAll(`[data-${name}]`)) {
      shortcut.onclick = () => {
        form.reset();
        form.elements[name].value = shortcut.dataset[name];
        form.scrollIntoView({ block: "nearest" });
      };
    }
  }
  form.oninput = refilter;
  form.onreset = () => setTimeout(refilter); // the fields are cleared only after this event
  form.onsubmit = (event) => event.preventDefault();
  form.hidden = false;
  more.onclick = () => {
    limit *= 3;
    draw();
  };
  addEventListener("beforeprint", () => draw(true));
  addEventListener("afterprint", () => draw());
  draw();
}
