// What tells one run from another in the list of recent runs.
import { shorten, splitLines } from "../wording";
import { describeInputs, type Draft } from "./draft";

const MAX_CHARS = 80;

const filledLines = (code: string) =>
  splitLines(code)
    .map((line) => line.trim())
    .filter(Boolean);

/** The file's name, its opening comment, its first class or function, or else its first line of its own. */
function scriptName({ code, fileName }: Draft["script"]): string {
  const lines = filledLines(code).filter((line) => !/^(import |from |#!|```|["']{3}$)/.test(line));
  const heading = lines[0]?.match(/^#\W*(\w.*)/)?.[1];
  return fileName ?? heading ?? lines.find((it) => /^(class|def) /.test(it)) ?? lines[0] ?? "";
}

/** The first line that differs from the run before, if this is an edit of that script. */
function firstChange(code: string, earlier: string): string {
  const [now, before] = [new Set(filledLines(code)), new Set(filledLines(earlier))];
  const added = [...now].filter((line) => !before.has(line));
  if (added.length === now.size || added.length > Math.max(now.size / 2, 3)) return "";
  const removed = [...before].find((line) => !now.has(line));
  return added[0] ? `+ ${added[0]}` : removed ? `− ${removed}` : "";
}

export const labelsOf = (draft: Draft, earlierCode: string) => ({
  name: shorten(scriptName(draft.script), MAX_CHARS),
  change: shorten(firstChange(draft.script.code, earlierCode), MAX_CHARS),
  inputs: shorten(describeInputs(draft).join(", "), 2 * MAX_CHARS),
});
