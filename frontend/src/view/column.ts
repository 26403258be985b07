// A graph for a phone: one box below the other, with the longer arrows in lanes at the side.
import type { GraphEdge } from "../report";
import { charsWithin, sizeOf, wrapped, type Arrow, type Frame, type Row } from "./sheet";

const MARGIN_PX = 8;
const GAP_PX = 20;
const LANE_PX = 8;
const MAX_LANES_PX = 40;
// Between the boxes and the nearest lane, for the head of an arrow.
const HEAD_PX = 12;

export function arrangeInColumn(
  boxes: { id: number; rows: Row[] }[],
  edges: GraphEdge[],
  width: number,
) {
  const order = backwardOrder(
    boxes.map((box) => box.id),
    edges,
  );
  const span = ({ source, target }: GraphEdge): Span => [
    order.indexOf(source),
    order.indexOf(target),
  ];
  const isStraight = (edge: GraphEdge) => span(edge)[1] === span(edge)[0] + 1;
  const sideways = edges.filter((edge) => !isStraight(edge));
  const lanes = assignLanes(sideways.map(span));
  const laneCount = Math.max(-1, ...lanes) + 1;
  const lanePx = Math.min(LANE_PX, MAX_LANES_PX / laneCount);
  const x = MARGIN_PX + (laneCount && (laneCount - 1) * lanePx + HEAD_PX);
  const boxWidth = width - x - MARGIN_PX;

  const rows = boxes.map((box) => wrapped(box.rows, charsWithin(boxWidth)));
  const frames: Frame[] = [];
  const indexOf = (id: number) => boxes.findIndex((box) => box.id === id);
  let y = MARGIN_PX;
  for (const index of order.map(indexOf)) {
    const { height } = sizeOf(rows[index]!);
    frames[index] = { x, y, width: boxWidth, height };
    y += height + GAP_PX;
  }

  const arrows = edges.map((edge): Arrow => {
    const [from, to] = [frames[indexOf(edge.source)]!, frames[indexOf(edge.target)]!];
    const bottom = from.y + from.height;
    if (isStraight(edge)) {
      return { edge, path: `M${x + boxWidth / 2},${bottom} V${to.y}`, label: null };
    }
    const laneX = x - HEAD_PX - lanes[sideways.indexOf(edge)]! * lanePx;
    return { edge, path: `M${x},${bottom - 10} H${laneX} V${to.y + 12} H${x}`, label: null };
  });
  return { rows, frames, arrows, width, height: y - GAP_PX + 2 * MARGIN_PX };
}

/** Each node before those that it leads to, and a variable just above the node that it holds. */
function backwardOrder(ids: number[], edges: GraphEdge[]): number[] {
  const holds = edges.filter((edge) => edge.kind === "holds");
  const order: number[] = [];
  const seen = new Set<number>();
  const visit = (id: number) => {
    if (seen.has(id)) return;
    seen.add(id);
    for (const edge of edges) if (edge.source === id && edge.kind === "next") visit(edge.target);
    order.unshift(id);
  };
  const isRoot = (id: number) => !edges.some((it) => it.target === id && it.kind === "next");
  const nodes = ids.filter((id) => !holds.some((edge) => edge.source === id));
  [...nodes.filter(isRoot).toReversed(), ...nodes].forEach(visit);
  for (const { source, target } of holds) {
    if (!order.includes(source)) order.splice(Math.max(order.indexOf(target), 0), 0, source);
  }
  return order;
}

/** The places in the column of an arrow's start and its end. */
type Span = [number, number];

/** Short arrows go nearest to the boxes. Arrows overlap only if they lead to the same box. */
function assignLanes(spans: Span[]): number[] {
  const length = ([from, to]: Span) => Math.abs(to - from);
  const clash = (one: Span, other: Span) =>
    one[1] !== other[1] &&
    Math.min(...one) <= Math.max(...other) &&
    Math.min(...other) <= Math.max(...one);
  const lanes: Span[][] = [];
  for (const span of spans.toSorted((one, other) => length(one) - length(other))) {
    const free = lanes.find((lane) => !lane.some((other) => clash(span, other)));
    if (free) free.push(span);
    else lanes.push([span]);
  }
  return spans.map((span) => lanes.findIndex((lane) => lane.includes(span)));
}
