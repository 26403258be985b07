import type { GraphEdge, GraphPart, PartState, Place, Walkthrough } from "../report";
import { counted, formatBytes, placeName, whole } from "../wording";
import {
  charsWithin,
  fitted,
  middleOf,
  sizeOf,
  wrapped,
  type Arrow,
  type Frame,
  type Row,
} from "./sheet";

const GAP_PX = 22;
// On a phone, the boxes lose their code so that both iterations fit side by side.
const WIDE = { sidePx: 46, gutterPx: 56 };
const NARROW = { sidePx: 14, gutterPx: 24 };
const MAX_CHARS = 32;

/**
 * A column for each iteration, with its lines in the order that they ran. Every part keeps its
 * place through all the steps, so that only what changes draws the eye.
 */
export function layOutWalk(
  { parts, steps }: Walkthrough,
  code: (place: Place) => string,
  narrowWidth: number | null,
) {
  const { sidePx, gutterPx } = narrowWidth ? NARROW : WIDE;
  const first = steps[0]!.iteration;
  const hasIterations = steps.some((step) => step.iteration !== first);
  const room =
    narrowWidth &&
    (hasIterations ? (narrowWidth - gutterPx) / 2 - sidePx : narrowWidth - 2 * sidePx);
  const rowsOf = (part: GraphPart, state?: PartState, isGone = false) => {
    // A call or a backward can divide a line. Its code would not tell the pieces apart.
    const isDivided = parts.some(
      (it) => it !== part && it.iteration === part.iteration && rowName(it) === rowName(part),
    );
    const what = (part.kind === "line" && !isDivided && code(part).trim()) || part.name;
    const rows = [
      ...heading(part, narrowWidth && hasIterations ? "" : what, hasIterations),
      ...condition(part, state, isGone),
    ];
    if (!room) return fitted(rows, MAX_CHARS);
    const pieces = ({ text, kind }: Row) =>
      hasIterations && kind !== "holder" ? text.split(", ") : [text];
    const split = rows.flatMap((row) => pieces(row).map((text) => ({ ...row, text })));
    return wrapped(fitted(split, MAX_CHARS), charsWithin(room));
  };
  const states = steps.flatMap((step) => step.states);
  const sizes = parts.map((part) => {
    const own = states.filter((state) => state.part === part.id);
    return [undefined, ...own].map((state) => sizeOf(rowsOf(part, state)));
  });

  const columns = parts.map((part) => ((part.iteration ?? first) > first ? 1 : 0));
  const rows = gridRows(parts, columns);
  const width = Math.max(...sizes.flat().map((size) => size.width));
  const heights: number[] = [];
  sizes.forEach((looks, at) => {
    heights[rows[at]!] = Math.max(heights[rows[at]!] ?? 0, ...looks.map((size) => size.height));
  });
  const top = (row: number) => heights.slice(0, row).reduce((sum, it) => sum + it + GAP_PX, 12);
  const frames = parts.map((_, at): Frame => {
    const x = sidePx + columns[at]! * (width + gutterPx);
    return { x, y: top(rows[at]!), width, height: heights[rows[at]!]! };
  });
  const frameOf = (id: number) => frames[parts.findIndex((part) => part.id === id)]!;
  return {
    frames,
    rowsOf,
    hasIterations,
    arrow: (edge: GraphEdge) => route(edge, frameOf(edge.source), frameOf(edge.target), sidePx),
    width: Math.max(...frames.map((frame) => frame.x)) + width + sidePx,
    height: top(heights.length) - GAP_PX + 14,
  };
}

const rowName = (part: GraphPart) =>
  part.kind === "leaf" ? part.name : `${part.kind} ${placeName(part)}`;

/** Leaves come first, and a line has the same row in both iterations. */
function gridRows(parts: GraphPart[], columns: number[]): number[] {
  const keys = parts.map((part, at) => {
    const twins = parts
      .slice(0, at)
      .filter((it, i) => columns[i] === columns[at] && rowName(it) === rowName(part));
    return `${rowName(part)} ${twins.length}`;
  });
  const order = [...new Set(keys.filter((_, at) => parts[at]!.kind === "leaf"))];
  const leaves = order.length;
  for (const column of [0, 1]) {
    let next = leaves;
    for (const key of keys.filter(
      (_, at) => columns[at] === column && parts[at]!.kind !== "leaf",
    )) {
      if (!order.includes(key)) order.splice(next, 0, key);
      next = order.indexOf(key) + 1;
    }
  }
  return keys.map((key) => order.indexOf(key));
}

/** Straight to the box above, across the gutter, or else round the outer side of the column. */
function route(edge: GraphEdge, from: Frame, to: Frame, sidePx: number): Arrow {
  const [start, end] = [middleOf(from), middleOf(to)];
  const isGrad = edge.kind === "grad";
  if (from.x === to.x && from.y - to.y - to.height === GAP_PX && !isGrad) {
    return { edge, path: `M${start.x},${from.y} V${to.y + to.height}`, label: null };
  }
  // `.grad` takes the inner side, so that a cycle shows as a ring.
  const outward = from.x === sidePx ? -1 : 1;
  const leaving = from.x === to.x && !isGrad ? outward : -outward;
  const entering = from.x === to.x ? leaving : -leaving;
  const [x1, y1] = [start.x + (leaving * from.width) / 2, start.y - 6];
  const [x2, y2] = [end.x + (entering * to.width) / 2, end.y + 6];
  const bend = Math.min(18 + Math.abs(y2 - y1) / 12, sidePx + 4);
  const path = `M${x1},${y1} C${x1 + leaving * bend},${y1} ${x2 + entering * bend},${y2} ${x2},${y2}`;
  return { edge, path, label: null };
}

function heading(part: GraphPart, what: string, hasIterations: boolean): Row[] {
  const when =
    hasIterations && part.iteration !== null ? `, iteration ${whole(part.iteration)}` : "";
  if (part.kind === "leaf") return [{ text: `${part.name}, a leaf`, kind: "title" }];
  if (part.iteration === null) return [{ text: "from earlier", kind: "title" }];
  const title = (part.kind === "line" ? placeName(part) : "repeated lines") + when;
  const rows: Row[] = [{ text: title, kind: "title" }];
  return what ? [...rows, { text: what, kind: "source" }] : rows;
}

function condition(part: GraphPart, state: PartState | undefined, isGone: boolean): Row[] {
  if (part.kind === "leaf") {
    if (!state) return [{ text: "no graph in .grad", kind: "freed" }];
    const row: Row = { text: "a graph in .grad", kind: "source" };
    return state.is_stranded ? [row, { text: "leaked in a cycle", kind: "failing" }] : [row];
  }
  if (!state) return [{ text: isGone ? "released" : "not built yet", kind: "freed" }];
  const nodes = counted(state.nodes, "node");
  const rows: Row[] = [];
  if (state.saved_bytes) {
    rows.push({ text: `${nodes}, ${formatBytes(state.saved_bytes)} saved`, kind: "live" });
  } else {
    rows.push({ text: state.freed_nodes ? `${nodes}, saved tensors freed` : nodes, kind: "freed" });
  }
  if (state.held_by.length)
    rows.push({ text: `held by ${state.held_by.join(", ")}`, kind: "holder" });
  if (state.failing) rows.push({ text: "✗ backward fails", kind: "failing" });
  else if (state.is_overwritten)
    rows.push({ text: "a saved tensor, overwritten", kind: "failing" });
  else if (state.is_stranded) rows.push({ text: "leaked in a cycle", kind: "failing" });
  return rows;
}
