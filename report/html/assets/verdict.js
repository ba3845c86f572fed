// The verdict, and who was where.
"use strict";

function describeBystanders(group) {
  if (!group.operation) return "outside any operation";
  if (group.is_victim) return `waited for ${nameRanks(job.verdict.culprits)} in ${group.operation}`;
  return `${group.is_open ? "in" : "last seen in"} ${group.operation}`;
}

function partiesTable({ sides, bystanders, culprits }) {
  const row = (party, text, isCulprit) => {
    const badge = party.is_victim && [" ", make("span.badge.victim", "victim")];
    const head = withAttributes(make("th", rankLabel(party.ranks, isCulprit), badge), {
      scope: "row",
    });
    return standsFor(party.ranks, make("tr", head, make("td", text), make("td.site", party.site)));
  };
  const areCulprits = (runs) =>
    runs.every(([first, count, stride]) =>
      Array.from({ length: count }).every((_, index) => hasRank(culprits, first + index * stride)),
    );
  const blamed = sides.shown.filter((side) => areCulprits(side.ranks));
  const rows = [
    ...blamed.map((side) => row(side, side.text, true)),
    ...sides.shown
      .filter((side) => !blamed.includes(side))
      .map((side) => row(side, side.text, false)),
    ...bystanders.shown.map((group) => row(group, describeBystanders(group), false)),
  ];
  if (rows.length === 0) return null;
  const table = make("table.parties", make("tbody", rows));
  const folded = make("details", make("summary", `Who was where: ${rows.length} places`));
  return rows.length <= 6 ? table : fill(folded, {}, [table]);
}

function messageBlock(lines) {
  const shownLines = 8;
  if (lines.length === 0) return null;
  const rest = lines.slice(shownLines);
  return [
    make("pre.message", lines.slice(0, shownLines).join("\n")),
    rest.length > 0 &&
      make(
        "details",
        make("summary", plural(rest.length, "more line")),
        make("pre.message", rest.join("\n")),
      ),
  ];
}

function verdictSection() {
  const verdict = job.verdict;
  const hasCulprit = verdict.culprits.length > 0;
  const tone = verdict.kind === "healthy" ? "healthy" : hasCulprit ? "blamed" : "open";
  const hostsOf = (rank) => job.hosts.find((host) => hasRank(host.ranks, rank))?.text;
  const host = countRanks(verdict.culprits) === 1 && hostsOf(verdict.culprits[0][0]);
  const notes = [
    ...verdict.notes,
    job.unreadable > 0 && `${plural(job.unreadable, "file")} could not be read`,
    job.earlier_jobs > 0 && `this is the latest attempt; the records hold ${job.earlier_jobs} more`,
  ].filter(Boolean);
  const card = make(
    `section.${tone}`,
    make(
      "p.facts",
      make("span.kind", verdict.kind.replace("_", " ")),
      verdict.step && make("span", `step ${BigInt(verdict.step).toLocaleString("en-US")}`),
      host && make("span", `on ${host}`),
      tone === "open" && make("span", "no rank is blamed"),
    ),
    make("h1", verdict.summary),
    messageBlock(verdict.message),
    verdict.source.length > 0 && codeBlock(verdict.source),
    partiesTable(verdict),
    noteOnCut(verdict.sides, "more side"),
    noteOnCut(verdict.bystanders, "more place"),
    notes.length > 0 &&
      make(
        "ul.notes",
        notes.map((note) => make("li", note)),
      ),
  );
  return withAttributes(card, { id: "verdict" });
}
