import type { Graph, GraphEdge, GraphNode, Place } from "../report";
import { formatBytes, placeName, shorten, whole } from "../wording";
import { arrange } from "./arrange";
import { arrangeInColumn } from "./column";
import { fitted, MAX_ROW_CHARS, middleOf, type Row } from "./sheet";

const MAX_SAVED_ROWS = 4;
// Layout time grows faster than the graph, and a larger picture explains nothing.
const MAX_NODES = 120;
const MAX_LEAF_ROWS = 3;
const MAX_NODES_WITH_LEAVES = 20;
const APART = {
  constant: ["a constant: it has no graph,", "so backward does not reach it"],
  unreached: ["not part of this graph,", "so backward does not reach it"],
};

/** The picture of a graph, node by node. Within a `narrowWidth`, it is one column. */
export function layOut(full: Graph, code: (place: Place) => string, narrowWidth: number | null) {
  const { graph, leavesOf } = withLeavesFolded(full, narrowWidth ? 0 : MAX_NODES_WITH_LEAVES);
  const nodes = graph.nodes.slice(0, MAX_NODES);
  const ids = new Set(nodes.map((node) => node.id));
  const drawn = graph.edges.filter((edge) => ids.has(edge.source) && ids.has(edge.target));
  // Folded iterations point at themselves. dagre cannot route that, so the node says it in words.
  const edges = drawn.filter((edge) => edge.source !== edge.target);
  const chained = new Set(drawn.filter((it) => it.source === it.target).map((it) => it.source));
  const cycle = edges.filter((edge) => edge.in_cycle);
  const leak = cycle.find((edge) => edge.kind !== "next") ?? cycle[0];
  // Many nodes share a line. Its code on each of them would make the picture far wider.
  const showsCode = (node: GraphNode) =>
    node.failing || node === nodes.find((it) => it.line === node.line && it.file === node.file);
  const rows = nodes.map((node) =>
    nodeRows(node, showsCode(node) ? code(node).trim() : "", chained.has(node.id), leavesOf(node)),
  );
  const sizes = nodes.map(({ id }, index) => ({ id, rows: rows[index]! }));
  const labelOf = (edge: GraphEdge) => edgeLabel(edge, edge === leak);
  // A lane has no room for a label, so the box that the arrow leaves has it.
  const withLabels = ({ id, rows }: (typeof sizes)[number]) => {
    const own = edges.filter((it) => it.source === id && (it.kind === "grad" || it === leak));
    const labels = own.map((it): Row => ({
      text: labelOf(it),
      kind: it.in_cycle ? "failing" : "source",
    }));
    return { id, rows: [...rows, ...labels] };
  };
  const {
    frames,
    rows: shown,
    ...sheet
  } = narrowWidth
    ? arrangeInColumn(sizes.map(withLabels), edges, narrowWidth)
    : { rows, ...arrange(sizes, edges, labelOf) };

  const boxes = nodes.map((node, index) => ({
    node,
    rows: shown[index]!,
    frame: frames[index]!,
    inCycle: cycle.some((edge) => edge.source === node.id),
  }));
  const box =
    boxes.find((it) => it.node.failing || it.node.apart) ??
    boxes.find((it) => it.node.id === leak?.source) ??
    boxes[0]!;
  const centre = sheet.arrows.find((it) => it.edge === leak)?.label ?? middleOf(box.frame);
  const omitted = graph.omitted_nodes + graph.nodes.length - nodes.length;
  return { ...sheet, boxes, centre, omitted };
}

/** In a large graph, the arrows to shared weights would cross everything. Their nodes name them. */
function withLeavesFolded(graph: Graph, maxNodes: number) {
  const targets = (id: number) =>
    graph.edges.filter((it) => it.source === id).map((it) => it.target);
  const isPlain = ({ id, failing }: GraphNode) =>
    !failing &&
    graph.edges.some((it) => it.target === id) &&
    graph.edges.every(
      (it) => (it.source !== id && it.target !== id) || (it.kind === "next" && !it.in_cycle),
    );
  const plain = graph.nodes.length > maxNodes ? graph.nodes.filter(isPlain) : [];
  const names = new Map(plain.filter((it) => it.kind === "leaf").map((it) => [it.id, it.name]));
  // A linear layer reaches its weight through a transpose.
  for (const { id } of plain.filter((it) => it.name === "TBackward0")) {
    const [target, ...others] = targets(id);
    if (!others.length && names.has(target!)) names.set(id, names.get(target!)!);
  }
  return {
    graph: { ...graph, nodes: graph.nodes.filter((it) => !names.has(it.id)) },
    leavesOf: (node: GraphNode) => [
      ...new Set(targets(node.id).flatMap((id) => names.get(id) ?? [])),
    ],
  };
}

function edgeLabel(edge: GraphEdge, namesLeak: boolean): string {
  const name = { next: "", holds: "holds", grad: ".grad" }[edge.kind];
  return namesLeak ? [name, "cycle, a memory leak"].filter(Boolean).join(": ") : name;
}

function nodeRows(node: GraphNode, code: string, isChain: boolean, leaves: string[]): Row[] {
  const repeats = node.repeats > 1 ? ` ×${whole(node.repeats)}` : "";
  const rows: Row[] = [{ text: shorten(node.name, 30) + repeats, kind: "title" }];
  if (node.line !== null) {
    rows.push({ text: placeName(node) + (code && `: ${code}`), kind: "source" });
  }
  if (isChain) rows.push({ text: "linked in a chain", kind: "source" });
  for (const text of node.apart ? APART[node.apart] : []) rows.push({ text, kind: "failing" });
  for (const saved of node.saved.slice(0, MAX_SAVED_ROWS)) {
    const shape = saved.shape ? ` [${saved.shape.join(", ")}]` : "";
    const size = saved.bytes ? formatBytes(saved.bytes) : "";
    const state = saved.state === "live" ? size : saved.state;
    const what = shorten(`saved ${saved.name}${shape}`, MAX_ROW_CHARS - state.length - 2);
    rows.push({ text: state ? `${what}: ${state}` : what, kind: saved.state });
  }
  if (node.saved.length > MAX_SAVED_ROWS) {
    rows.push({ text: `and ${node.saved.length - MAX_SAVED_ROWS} more`, kind: "live" });
  }
  const more = leaves.length > MAX_LEAF_ROWS ? [`${leaves.length - MAX_LEAF_ROWS} more`] : [];
  for (const name of [...leaves.slice(0, MAX_LEAF_ROWS), ...more]) {
    rows.push({ text: `→ ${name}`, kind: "leaf" });
  }
  if (node.failing) rows.push({ text: "✗ the problem shows here", kind: "failing" });
  return fitted(rows);
}
