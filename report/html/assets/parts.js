// What the page's sections share. A job's text only ever becomes a text node or an attribute.
"use strict";

const job = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// `kind` is a tag with its classes, as in "p.note". Children that are false or empty are left out.
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, {}, children);
}

function withAttributes(node, attributes) {
  return fill(node, attributes, []);
}

function section(id, title, ...children) {
  return withAttributes(make("section", make("h2", title), children), { id });
}

// A box that may scroll sideways, which the keyboard must be able to reach.
function scroller(label, child) {
  return withAttributes(make("div.scroller", child), {
    tabindex: 0,
    role: "group",
    "aria-label": label,
  });
}

function plural(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

// Where room is short. The details have the whole path.
function shortSite(site) {
  return site.slice(site.lastIndexOf("/") + 1);
}

// A set of ranks is a list of runs, each [first, count, stride].
function countRanks(runs) {
  return runs.reduce((sum, [, count]) => sum + count, 0);
}

function hasRank(runs, rank) {
  return runs.some(([first, count, stride]) => {
    const index = (rank - first) / stride;
    return Number.isInteger(index) && index >= 0 && index < count;
  });
}

function joinRanks(sets) {
  const runs = [];
  for (const run of sets.flat().sort((left, right) => left[0] - right[0])) {
    const last = runs.at(-1);
    if (last && last[2] === 1 && run[2] === 1 && last[0] + last[1] === run[0]) last[1] += run[1];
    else runs.push([...run]);
  }
  return runs;
}

function nameRanks(runs, limit = 3) {
  const parts = runs.slice(0, limit).map(([first, count, stride]) => {
    const last = first + (count - 1) * stride;
    if (count === 1) return `${first}`;
    return stride === 1 ? `${first}–${last}` : `${first}, ${first + stride} … ${last}`;
  });
  const rest = countRanks(runs.slice(limit));
  const more = rest > 0 ? ` and ${rest.toLocaleString("en-US")} more` : "";
  return `${countRanks(runs) === 1 ? "rank" : "ranks"} ${parts.join(", ")}${more}`;
}

// The search looks through these.
const ranksOfNode = new Map();

function standsFor(runs, node) {
  ranksOfNode.set(node, runs);
  return node;
}

function rankLabel(runs, isCulprit) {
  const count = countRanks(runs);
  return make(
    "span.who",
    withAttributes(make("b", nameRanks(runs)), { title: nameRanks(runs, 100) }),
    count > 8 && [" ", make("span.count", plural(count, "rank"))],
    isCulprit && [" ", make("span.badge", "culprit")],
  );
}

function noteOnCut(list, noun) {
  if (list.more === 0) return null;
  const ranks = plural(list.more_ranks, "rank");
  return make("p.limit", `Left out: ${plural(list.more, noun)}, with ${ranks}.`);
}

// Lines of the text report: a frame is indented by two, and its source by four.
function codeBlock(lines) {
  const kindOf = (line) => {
    if (/^ +[~^]+$/.test(line)) return "carets";
    if (line.startsWith("    ")) return "source";
    if (line.startsWith("  ... ")) return "folded";
    const place = ` ${line.trim().split(" in ")[0]}`;
    const site = job.verdict.site;
    const isCause = site && (place.endsWith(` ${site}`) || place.endsWith(`/${site}`));
    return isCause ? "frame.cause" : "frame";
  };
  const shown = lines.map((line) =>
    make(`span.${kindOf(line)}`, line.replace(/^ {1,2}/, ""), "\n"),
  );
  return make("pre", shown);
}
