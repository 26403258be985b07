// What the pictures of a graph are made of.
import type { GraphEdge } from "../report";
import { inert, shorten } from "../wording";

export const ROW_PX = 17;
export const PADDING_PX = 8;
export const MAX_ROW_CHARS = 36;
// The text is monospaced, so its width is known without measuring it.
export const CHAR_PX = 7.25;

export interface Point {
  x: number;
  y: number;
}

export interface Frame extends Point {
  width: number;
  height: number;
}

export interface Row {
  text: string;
  kind: "title" | "source" | "holder" | "leaf" | "failing" | "live" | "freed" | "overwritten";
}

export interface Arrow {
  edge: GraphEdge;
  path: string;
  label: (Point & { text: string }) | null;
}

export const fitted = (rows: Row[], maxChars = MAX_ROW_CHARS) =>
  rows.map((row) => ({ ...row, text: shorten(inert(row.text), maxChars) }));

/** Each row broken into rows that fit, between words where it can be. */
export function wrapped(rows: Row[], maxChars: number): Row[] {
  const piece = new RegExp(`\\S.{0,${maxChars - 1}}(?= |$)|\\S{${maxChars}}`, "gu");
  return rows.flatMap((row) => (row.text.match(piece) ?? [""]).map((text) => ({ ...row, text })));
}

/** How long a row can be in a box of this width. */
export const charsWithin = (widthPx: number) =>
  Math.max(Math.floor((widthPx - 3 * PADDING_PX) / CHAR_PX), 8);

/** The room that these rows need. */
export const sizeOf = (rows: Row[]) => ({
  width: Math.max(...rows.map((row) => row.text.length)) * CHAR_PX + 3 * PADDING_PX,
  height: rows.length * ROW_PX + 1.5 * PADDING_PX,
});

export const middleOf = ({ x, y, width, height }: Frame): Point => ({
  x: x + width / 2,
  y: y + height / 2,
});
