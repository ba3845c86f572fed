// Where the time went: the losses, and a heat map of ranks by steps.
"use strict";

function nameColumn({ start, end, first_step: first, last_step: last }) {
  if (last === 0) return `${start.toFixed(1)} to ${end.toFixed(1)} s`;
  return first === last ? `step ${last}` : `steps ${first} to ${last}`;
}

function heatFigure({ columns, rows }) {
  const detail = withAttributes(make("p.detail", "Choose a cell for its details."), {
    "aria-live": "polite",
  });
  const body = rows.map((row) => {
    const cells = row.busy.map((busy, index) => {
      const description = `${nameRanks(row.ranks, 12)}, ${nameColumn(columns[index])}: worked ${busy}% of the time`;
      // The height says the same as the colour.
      const level = make("span.level");
      level.style.height = `${busy}%`;
      level.style.opacity = 0.15 + (0.85 * busy) / 100;
      const button = withAttributes(make("button.heat", level), {
        title: description,
        "aria-label": description,
        tabindex: -1,
      });
      for (const type of ["focus", "click"])
        button.addEventListener(type, () => detail.replaceChildren(description));
      return make("td", button);
    });
    const head = withAttributes(make("th", rankLabel(row.ranks, row.is_culprit)), { scope: "row" });
    return standsFor(row.ranks, make("tr", head, cells));
  });
  const ends = make(
    "div.ends",
    [columns[0], columns.at(-1)].map((column) => make("span", nameColumn(column))),
  );
  const axis = make("tr", make("td"), withAttributes(make("td", ends), { colspan: columns.length }));
  const table = make("table.heat-map", make("tbody", body), make("tfoot", axis));
  addArrowKeys(table);
  const remark = "A full, dark cell is a rank that works while the others wait for it.";
  return make(
    "figure",
    make("figcaption", make("b", "Ranks by steps"), " · ", make("span.remark", remark)),
    scroller("Ranks by steps", table),
    detail,
  );
}

function timeSection() {
  const time = job.time;
  if (!time) return null;
  const losses = time.losses.map((loss) =>
    make(
      "li",
      make("b", `${loss.seconds.toFixed(1)} s (${Math.round(100 * loss.share)}%)`),
      ` were lost to ${loss.text}`,
      loss.site && ` (${loss.site})`,
    ),
  );
  return section(
    "time",
    "Where the time went",
    make("p", time.headline),
    losses.length > 0 && make("ul", losses),
    time.columns.length > 0 && heatFigure(time),
  );
}
