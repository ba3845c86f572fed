// Puts the page together, and finds a rank in it.
"use strict";

function describeRank(rank) {
  if (rank >= job.world_size) return `This job has ranks 0 to ${job.world_size - 1}.`;
  if (hasRank(job.missing, rank)) return `rank ${rank}: no record`;
  const find = (sets) => sets.find((set) => hasRank(set.ranks, rank));
  const [host, side, group] = [
    job.hosts,
    job.verdict.sides.shown,
    job.verdict.bystanders.shown,
  ].map(find);
  const facts = [
    hasRank(job.verdict.culprits, rank) && "culprit",
    find(job.fates)?.text.replace("running", "running when recorded"),
    side?.text ?? (group && describeBystanders(group)),
    (side ?? group)?.site,
  ];
  return `rank ${rank}${host?.text ? ` on ${host.text}` : ""}: ${facts.filter(Boolean).join(" · ")}`;
}

function findRank(text, answer) {
  const rank = /^\s*\d+\s*$/.test(text) ? Number(text) : null;
  for (const [node, ranks] of ranksOfNode)
    node.classList.toggle("found", rank !== null && hasRank(ranks, rank));
  answer.textContent = rank !== null ? describeRank(rank) : text.trim() && "Type a rank's number.";
}

function pageHeader() {
  const hosts = job.hosts.filter((host) => host.text).length;
  const answer = withAttributes(make("output"), { id: "answer", for: "search" });
  const search = withAttributes(make("input"), {
    id: "search",
    type: "search",
    inputmode: "numeric",
    placeholder: "Find a rank",
    "aria-label": "Find a rank",
  });
  search.addEventListener("input", () => findRank(search.value, answer));
  const size = plural(job.world_size, "rank") + (hosts > 0 ? ` on ${plural(hosts, "host")}` : "");
  return make("header", make("b", "ranktrace"), make("span.remark", size), search, answer);
}

function sections() {
  const details = [mapsSection(), waitsSection(), stacksSection()];
  const isAboutTime = ["straggler", "healthy"].includes(job.verdict.kind);
  return [verdictSection(), isAboutTime ? [timeSection(), details] : [details, timeSection()]];
}

function layOut() {
  drawWaits();
  scrollMapsToFocus();
}

// The text report stays if any of this fails.
document.getElementById("plain").replaceWith(pageHeader(), make("main", sections()));
layOut();
window.addEventListener("resize", layOut);
document.querySelector("#operations > details")?.addEventListener("toggle", scrollMapsToFocus);
