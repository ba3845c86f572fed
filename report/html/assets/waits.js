// The graph of waits. Boxes lie in layers, and arrows run in the gaps between them.
"use strict";

const BOX_WIDTH = 236;
const LAYER_GAP = 64;
const BOX_GAP = 14;
const LANE_GAP = 14;

function makeSvg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function reaches(from, to, edges = job.waits.edges) {
  const seen = new Set([from]);
  for (const node of seen) {
    for (const edge of edges) if (edge.from === node) seen.add(edge.to);
  }
  return seen.has(to);
}

function isCycleEdge({ from, to }) {
  return job.waits.nodes[from].is_in_cycle && job.waits.nodes[to].is_in_cycle && reaches(to, from);
}

// Outside cycles, an arrow that follows from a chain of others would only clutter the picture.
function isImplied(edge) {
  const others = job.waits.edges.filter(
    (other) => other !== edge && other.is_certain && !reaches(other.to, other.from),
  );
  return !reaches(edge.to, edge.from) && reaches(edge.from, edge.to, others);
}

const drawnEdges = job.waits.edges.filter((edge) => !isImplied(edge));

// A box lies one layer before the furthest that it waits for. A cycle is cut at its first box.
function findLayers() {
  const { nodes, edges } = job.waits;
  const order = [];
  const seen = new Set();
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const edge of edges) if (edge.to === node) visit(edge.from);
    order.unshift(node);
  };
  for (const node of nodes.keys()) visit(node);
  const depths = new Map();
  for (const node of order) {
    const awaited = edges.filter((edge) => edge.from === node && depths.has(edge.to));
    depths.set(node, Math.max(0, ...awaited.map((edge) => depths.get(edge.to) + 1)));
  }
  const deepest = Math.max(...depths.values());
  return nodes.map((_, node) => deepest - depths.get(node));
}

// Places are "along" the arrows and "across" them, so one layout serves wide and narrow windows.
function placeBoxes(boxes, layerOf, isWide) {
  const places = boxes.map((box) => {
    const [length, breadth] = isWide
      ? [box.offsetWidth, box.offsetHeight]
      : [box.offsetHeight, box.offsetWidth];
    return { length, breadth };
  });
  const layers = [];
  places.forEach((place, node) => (layers[layerOf[node]] ??= []).push(place));
  const breadthOf = (layer) =>
    layer.reduce((sum, place) => sum + place.breadth + BOX_GAP, -BOX_GAP);
  const breadth = Math.max(...layers.map(breadthOf));
  let along = LAYER_GAP / 2;
  for (const layer of layers) {
    let across = 4 + (breadth - breadthOf(layer)) / 2;
    const layerEnd = along + Math.max(...layer.map((place) => place.length));
    for (const place of layer) {
      Object.assign(place, { along, across, layerEnd, middle: across + place.breadth / 2 });
      across += place.breadth + BOX_GAP;
    }
    along = layerEnd + LAYER_GAP;
  }
  return { places, length: along - LAYER_GAP / 2, breadth: breadth + 8 };
}

// An arrow to any but the next layer goes round the boxes, in a lane of its own.
function routeOf(from, to, lane, point) {
  const start = point(from.along + from.length, from.middle);
  const end = point(to.along - 2, to.middle);
  if (lane === null) {
    const half = from.layerEnd + LAYER_GAP / 2 - 8;
    return `M${start} C${point(half, from.middle)} ${point(half, to.middle)} ${point(to.along - 14, to.middle)} L${end}`;
  }
  const [out, back] = [from.layerEnd + 12, to.along - 24];
  const corners = [
    [out, from.middle],
    [out, lane],
    [back, lane],
    [back, to.middle],
  ];
  return `M${start} ${corners.map((corner) => `L${point(...corner)}`).join(" ")} L${end}`;
}

function arrowhead(id) {
  const attributes = {
    id,
    viewBox: "0 0 10 10",
    refX: 9,
    refY: 5,
    markerWidth: 11,
    markerHeight: 11,
  };
  return makeSvg(
    "marker",
    { ...attributes, markerUnits: "userSpaceOnUse", orient: "auto" },
    makeSvg("path", { d: "M0 0 L10 5 L0 10 z" }),
  );
}

function drawWaits() {
  const graph = document.querySelector(".graph");
  if (!graph) return;
  const boxes = [...graph.querySelectorAll(".node")];
  const layerOf = findLayers();
  const isWide =
    (Math.max(...layerOf) + 1) * (BOX_WIDTH + LAYER_GAP) <= graph.parentElement.clientWidth;
  const point = (along, across) => (isWide ? [along, across] : [across, along]);
  const { places, length, breadth } = placeBoxes(boxes, layerOf, isWide);
  places.forEach((place, node) => {
    const [left, top] = point(place.along, place.across);
    Object.assign(boxes[node].style, { left: `${left}px`, top: `${top}px` });
  });

  let lastLane = breadth;
  const arrows = drawnEdges.map((edge) => {
    const lane = layerOf[edge.to] === layerOf[edge.from] + 1 ? null : (lastLane += LANE_GAP);
    const [from, to] = [edge.from, edge.to].map((node) => nameNode(job.waits.nodes[node]));
    const attributes = {
      d: routeOf(places[edge.from], places[edge.to], lane, point),
      class: `edge ${isCycleEdge(edge) ? "cycle" : ""} ${edge.is_certain ? "" : "uncertain"}`,
      "marker-end": `url(#${isCycleEdge(edge) ? "cycle-head" : "head"})`,
    };
    return makeSvg("path", attributes, makeSvg("title", {}, `${from} → ${to}`));
  });
  const [width, height] = point(length, lastLane + 4);
  Object.assign(graph.style, { width: `${width}px`, height: `${height}px` });
  graph.querySelector("svg")?.remove();
  graph.prepend(
    makeSvg("svg", { width, height }, arrowhead("head"), arrowhead("cycle-head"), arrows),
  );
}

function nameNode(node) {
  return node.ranks.length === 0 ? "unknown ranks" : nameRanks(node.ranks);
}

function waitBox(node) {
  const box = make(
    `div.node.${node.is_culprit ? "culprit" : node.is_waiting ? "waiting" : ""}`,
    node.ranks.length === 0 ? make("b", nameNode(node)) : rankLabel(node.ranks, node.is_culprit),
    make("span.text", node.text),
    node.site && withAttributes(make("span.small", shortSite(node.site)), { title: node.site }),
  );
  box.style.width = `${BOX_WIDTH}px`;
  return standsFor(node.ranks, box);
}

function waitsSection() {
  const { nodes, edges, is_exact: isExact, ranks_left_out: leftOut } = job.waits;
  if (edges.length === 0) {
    const isDisputed = job.verdict.kind === "mismatch";
    const remark = isDisputed
      ? "No rank is known to wait for one that has yet to come: the calls themselves disagree."
      : "When the records end, no rank is known to wait for another.";
    return section("waits", "Waits", make("p.remark", remark));
  }
  const remarks = [
    "An arrow points at the ranks that are waited for.",
    edges.some(isCycleEdge) && "Thick arrows form the cycle.",
    drawnEdges.some((edge) => !edge.is_certain) &&
      "A dashed arrow is a wait that may be for other ranks.",
    drawnEdges.length < edges.length && "Arrows that follow from others are left out.",
    !isExact && "Ranks are folded: an arrow says that some in one box wait for some in the other.",
  ];
  return section(
    "waits",
    "Waits",
    make("p.remark", remarks.filter(Boolean).join(" ")),
    scroller("The graph of waits", make("div.graph", nodes.map(waitBox))),
    leftOut > 0 && make("p.limit", `Left out: ${plural(leftOut, "rank")} further from the cause.`),
  );
}
