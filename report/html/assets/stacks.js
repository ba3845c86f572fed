// The ranks' stacks as a tree: what they have in common is shown once.
"use strict";

const INNER_FRAMES = 5;

// A frame is its title and the source lines under it.
function splitFrames(lines) {
  const frames = [];
  for (const line of lines) {
    if (line.startsWith("    ") && frames.length > 0) frames.at(-1).push(line);
    else frames.push([line]);
  }
  return frames;
}

// The stacks are equal in their first `depth` frames.
function branchesOf(stacks, depth) {
  const branches = new Map();
  for (const stack of stacks) {
    const key = stack.frames[depth]?.join("\n") ?? stack;
    branches.set(key, [...(branches.get(key) ?? []), stack]);
  }
  return [...branches.values()].map((branch) => stackBranch(branch, depth));
}

function stackEnd({ headings }) {
  const isOfAll = headings.shown.length === 1;
  const lines = headings.shown.map((heading) => {
    const text = heading.text || "outside any operation";
    return make("p.end", isOfAll ? text : `${nameRanks(heading.ranks)}: ${text}`);
  });
  return [lines, noteOnCut(headings, "more operation")];
}

function framesBlock(frames) {
  const outer = frames.length > 2 * INNER_FRAMES ? frames.slice(0, -INNER_FRAMES) : [];
  return [
    outer.length > 0 &&
      make(
        "details",
        make("summary.remark", plural(outer.length, "outer frame")),
        codeBlock(outer.flat()),
      ),
    codeBlock(frames.slice(outer.length).flat()),
  ];
}

function stackBranch(stacks, depth) {
  const [first] = stacks;
  const isShared = (index) =>
    stacks.every((stack) => stack.frames[index]?.join() === first.frames[index].join());
  let end = depth;
  while (end < first.frames.length && isShared(end)) ++end;
  const ranks = joinRanks(stacks.map((stack) => stack.ranks));
  const isCulprit = stacks.every((stack) => stack.is_culprit);
  const branch = make(
    `details.branch.${isCulprit ? "culprit" : ""}`,
    standsFor(ranks, make("summary", rankLabel(ranks, isCulprit))),
    end > depth && framesBlock(first.frames.slice(depth, end)),
    stacks.length === 1 ? stackEnd(first) : branchesOf(stacks, end),
  );
  branch.open = true;
  return branch;
}

// It is open if it has frames that the tree lacks: of an earlier call, or of an error's cause.
function witnessReport() {
  const { report, witness } = job.verdict;
  if (report.length === 0) return null;
  const known = new Set(job.stacks.shown.find((stack) => hasRank(stack.ranks, witness))?.lines);
  const block = make(
    "details.report",
    make("summary", `The report of rank ${witness}`),
    codeBlock(report),
  );
  block.open = report.some((line) => /:\d+ in |^ +the error only surfaced here/.test(line) && !known.has(line));
  return block;
}

function stacksSection() {
  const stacks = job.stacks.shown.map((stack) => ({ ...stack, frames: splitFrames(stack.lines) }));
  return section(
    "stacks",
    "Stacks",
    witnessReport(),
    make(
      "p.remark",
      "Where each rank was last seen, outermost frame first. Frames that ranks share are shown once.",
    ),
    branchesOf(stacks, 0),
    noteOnCut(job.stacks, "more stack"),
  );
}
