import { useMemo, useState } from "preact/hooks";
import { counted, inertOutput, shorten } from "../wording";
import { terminalLines } from "./terminal";

// A browser takes seconds to lay out a megabyte of text, so long output starts with its ends.
const END_LINES = 50;
const MAX_LINE_CHARS = 1000;

interface Props {
  title: string;
  text: string;
  isFolded?: boolean;
}

export function Output({ title, text, isFolded }: Props) {
  const [showsAll, setShowsAll] = useState(false);
  const { all, ends, count } = useMemo(() => {
    const lines = terminalLines(text);
    const omitted = lines.length - 2 * END_LINES;
    const kept =
      omitted > 1 ? lines.toSpliced(END_LINES, omitted, `… ${counted(omitted, "line")} …`) : lines;
    const ends = kept.map((line) => shorten(line, MAX_LINE_CHARS)).join("\n");
    return { all: lines.join("\n"), ends, count: lines.length };
  }, [text]);
  if (!all) return null;
  return (
    <details class="section" aria-label={title} open={!isFolded}>
      <summary>{title}</summary>
      <pre class="output" tabIndex={0}>
        {inertOutput(showsAll ? all : ends)}
      </pre>
      {ends !== all && !showsAll && (
        <button class="link" onClick={() => setShowsAll(true)}>
          Show all of it ({counted(count, "line")})
        </button>
      )}
    </details>
  );
}
