// Ranks by operations.
"use strict";

// A sign and a meaning for each state, so that none is told by colour alone.
const STATES = {
  completed: ["✓", "completed"],
  unfinished: ["…", "unfinished"],
  failed: ["✕", "failed"],
  unseen: ["→", "end not recorded"],
  absent: ["∅", "not called"],
  forgotten: ["‹", "older than the history read"],
  unknown: ["?", "no record"],
};

function nameDuration(nanoseconds) {
  const [unit, size] = [
    ["s", 1e9],
    ["ms", 1e6],
    ["µs", 1e3],
  ].find(([, each]) => nanoseconds >= each) ?? ["ns", 1];
  const value = nanoseconds / size;
  return `${value.toFixed(value < 10 ? 1 : 0)} ${unit}`;
}

function nameDurations({ shortest, longest }) {
  if (longest < 0) return "";
  const [low, high] = [nameDuration(shortest), nameDuration(longest)];
  return low === high ? low : `${low} to ${high}`;
}

function describeCell(cell, row, column) {
  return [
    `${nameRanks(row.ranks, 12)}: ${[cell.name, column?.sequence && `#${column.sequence}`].filter(Boolean).join(" ")}`,
    STATES[cell.state][1],
    cell.mark,
    cell.arguments,
    cell.site,
    cell.step && `step ${cell.step}`,
    cell.longest >= 0 && `took ${nameDurations(cell)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

// `longest` is the duration of a full bar, or 0 for no bars.
function cellButton(cell, description, isDetailed, longest) {
  const [sign, meaning] = STATES[cell.state];
  const bar = longest > 0 && cell.longest >= 0 && make("span.bar");
  if (bar) bar.style.width = `${Math.max((100 * cell.longest) / longest, 1)}%`;
  const button = make(
    `button.cell.${cell.state}.${cell.mark && "marked"}`,
    make("span.name", make("span.sign", sign), " ", cell.name || meaning),
    cell.mark && make("span.mark", cell.mark),
    isDetailed &&
      [cell.arguments, shortSite(cell.site)].map((text) => text && make("span.small", text)),
    bar && [bar, make("span.small", nameDuration(cell.longest))],
  );
  return withAttributes(button, { title: description, "aria-label": description, tabindex: -1 });
}

// One stop for the Tab key; the arrow keys move between the cells.
function addArrowKeys(table) {
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  (table.querySelector(".marked") ?? table.querySelector("button"))?.setAttribute("tabindex", 0);
  table.addEventListener("keydown", (event) => {
    const [move, from] = [moves[event.key], event.target.closest("td")];
    if (!move || !from) return;
    const row = table.rows[from.parentElement.rowIndex + move[0]];
    const next = row?.cells[from.cellIndex + move[1]]?.querySelector("button");
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

// `columns` is null where the rows are not aligned.
function mapFigure(title, remark, rows, columns) {
  const cells = rows.shown.flatMap((row) => row.cells);
  const showsTimes = columns && job.verdict.kind === "straggler";
  const longest = showsTimes ? Math.max(...cells.map((cell) => cell.longest)) : 0;
  const detail = withAttributes(make("p.detail", "Choose a cell for its details."), {
    "aria-live": "polite",
  });
  const width = rows.shown[0].cells.length;
  const isUsed = (index) => rows.shown.some((row) => row.cells[index].state !== "blank");
  const indices = [...Array(width).keys()].filter(isUsed);
  const classesOf = (index) => {
    const followsGap =
      columns && index > 0 && columns[index].sequence > columns[index - 1].sequence + 1;
    return `${columns?.[index].mark ? "focus" : ""}.${followsGap ? "gap" : ""}`;
  };

  const heads = indices.map((index) => {
    const steps = new Set(rows.shown.map((row) => row.cells[index].step).filter(Boolean));
    const head = make(
      `th.${classesOf(index)}`,
      columns ? `#${columns[index].sequence}` : index === width - 1 && "latest",
      columns && steps.size === 1 && make("span.small", `step ${[...steps][0]}`),
      columns?.[index].mark && make("span.pointer", `▼ ${columns[index].mark}`),
    );
    return withAttributes(head, { scope: "col" });
  });
  const body = rows.shown.map((row) => {
    const data = indices.map((index) => {
      const cell = row.cells[index];
      if (cell.state === "blank") return make("td");
      const description = describeCell(cell, row, columns?.[index]);
      const isDetailed = cell.mark || columns?.[index].mark || cell.state !== "completed";
      const button = cellButton(cell, description, isDetailed && !showsTimes, longest);
      for (const type of ["focus", "click"])
        button.addEventListener(type, () => detail.replaceChildren(description));
      return make(`td.${classesOf(index)}`, button);
    });
    const fate = row.fate !== "running" && make("span.small", row.fate);
    const head = withAttributes(make("th", rankLabel(row.ranks, row.is_culprit), fate), {
      scope: "row",
    });
    return standsFor(row.ranks, make(`tr.${row.is_culprit ? "culprit" : ""}`, head, data));
  });
  const table = make(
    "table.map",
    make("thead", make("tr", make("td"), heads)),
    make("tbody", body),
  );
  addArrowKeys(table);
  return make(
    `figure.${columns ? "group" : "last-calls"}`,
    make("figcaption", make("b", title), " · ", make("span.remark", remark)),
    scroller(title, table),
    detail,
    noteOnCut(rows, "more row"),
  );
}

function groupFigure(map) {
  const what = map.is_of_setups ? "the calls that make groups" : "its collectives";
  const bars =
    job.verdict.kind === "straggler"
      ? " A bar is the longest time in the call: who comes last waits least."
      : "";
  return mapFigure(
    map.title,
    `${plural(map.size, "rank")}; ${what} by sequence number.${bars}`,
    map.rows,
    map.columns,
  );
}

function mapsSection() {
  const maps = job.maps;
  const rows = [maps.last_calls, ...maps.groups.map((map) => map.rows)].flatMap(
    (list) => list.shown,
  );
  const states = new Set(rows.flatMap((row) => row.cells.map((cell) => cell.state)));
  const legend = Object.entries(STATES)
    .filter(([state]) => states.has(state))
    .map(([state, [sign, meaning]]) =>
      make("li", make(`span.cell.${state}`, make("span.sign", sign)), meaning),
    );
  if (legend.length === 0)
    return section("operations", "Operations", make("p.remark", "No operation is recorded."));

  const figures = maps.groups.map(groupFigure);
  if (maps.last_calls.shown.length > 0) {
    const isRelative = maps.last_calls.shown.some((row) =>
      row.cells.some((cell) => / rank [+-]/.test(cell.name)),
    );
    const remark = `in each rank's own order; columns are not aligned.${isRelative ? " “rank +1” is the next rank." : ""}`;
    figures.splice(
      maps.leads_with_last_calls ? 0 : 1,
      0,
      mapFigure("Last calls", remark, maps.last_calls, null),
    );
  }
  const others = figures.splice(job.world_size > 16 ? 1 : 2);
  const unmapped = maps.group_count - maps.groups.length;
  return section(
    "operations",
    "Operations",
    make("ul.legend", legend),
    figures,
    others.length > 0 &&
      make("details", make("summary", plural(others.length, "more map")), others),
    unmapped > 0 && make("p.limit", `Left out: ${plural(unmapped, "more group")}.`),
  );
}

// In a narrow window, the place where the ranks part must not be scrolled out of sight.
function scrollMapsToFocus() {
  for (const box of document.querySelectorAll("#operations .scroller")) {
    const focus = box.querySelector("th.focus") ?? box.querySelector("thead th:last-child");
    if (focus) box.scrollLeft = focus.offsetLeft + focus.offsetWidth + 8 - box.clientWidth;
  }
}
