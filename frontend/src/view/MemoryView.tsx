import { useContext, useState } from "preact/hooks";
import { keyOf, placeOf } from "../places";
import type { Memory, Prediction } from "../report";
import { counted, formatBytes, whole, inert } from "../wording";
import { SelectionContext, useLink } from "./link";
import { LineCode, PlaceLink, Prose, Section } from "./parts";
import { Timeline } from "./Timeline";

const FIRST_ROWS = 8;

/** Another run of the script, on the other side of a fix. */
export interface Comparison {
  when: "before" | "after";
  memory: Memory;
  /** Otherwise the second curve would only hide the first, and starts switched off. */
  isAboutMemory: boolean;
}

export function MemoryView({ memory, comparison }: { memory: Memory; comparison?: Comparison }) {
  const other = comparison?.memory;
  const isDrawable = (it?: Memory) => it && it.timeline.length > 1;
  return (
    <Section title="Memory">
      <p>
        {memory.is_cut_short ? "Until recording stopped, tensors" : "Tensors"} peaked at{" "}
        <strong>{formatBytes(memory.peak_bytes)}</strong>
        {memory.peak_line !== null && (
          <>
            {" on "}
            <PlaceLink place={{ line: memory.peak_line, file: memory.peak_file }} />
          </>
        )}
        {memory.is_cut_short ? "." : `, and held ${formatBytes(memory.final_bytes)} at the end.`}
        {gpuSentence(memory)}
        {memory.predicted_peak_bytes !== null &&
          ` To finish, the script would need ${
            memory.prediction?.is_lower_bound ? "at least" : "about"
          } ${formatBytes(memory.predicted_peak_bytes)}.`}
        {other &&
          ` ${comparison.when === "after" ? "After" : "Before"} the fix, tensors peaked at ` +
            `${formatBytes(other.peak_bytes)}, and held ${formatBytes(other.final_bytes)} at the end.`}
      </p>
      {memory.prediction && <PredictionView prediction={memory.prediction} />}
      {isDrawable(memory) && (
        <Timeline
          timeline={memory.timeline}
          other={isDrawable(other) ? other!.timeline : undefined}
          otherIs={comparison?.when}
          startsCompared={comparison?.isAboutMemory ?? false}
          deviceBytes={memory.device_bytes ?? null}
        />
      )}
      <SelectedLine memory={memory} />
      <LineTable memory={memory} />
      {memory.caveats.map((caveat) => (
        <p class="small">
          <Prose text={caveat} />
        </p>
      ))}
    </Section>
  );
}

function gpuSentence({ peak_reserved_bytes: reserved, device_bytes: available }: Memory) {
  if (!reserved) return available ? ` The GPU had ${formatBytes(available)} available.` : "";
  const share = available ? ` of the ${formatBytes(available)} that the GPU had available` : "";
  return ` The caching allocator reserved up to ${formatBytes(reserved)}${share}.`;
}

function PredictionView({ prediction }: { prediction: Prediction }) {
  return (
    <>
      <p>
        <Prose text={prediction.explanation} />
        {prediction.line !== null && (
          <>
            {" The largest part comes from "}
            <PlaceLink place={prediction} />
            {prediction.line_bytes ? ` (${formatBytes(prediction.line_bytes)}).` : "."}
          </>
        )}
      </p>
      {prediction.cards.length > 0 && (
        <ul class="places" aria-label="When a GPU would fill">
          {prediction.cards.map((card) => (
            <li>
              {formatBytes(card.card_bytes)} GPU: {card.fills ? "full " : "large enough"}
              {card.iteration !== null && `at iteration ${whole(card.iteration)} of the loop `}
              {card.fills && (
                <>
                  on <PlaceLink place={card} />
                </>
              )}
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

function SelectedLine({ memory }: { memory: Memory }) {
  const line = useContext(SelectionContext);
  const own = memory.lines.find((entry) => keyOf(entry) === line);
  const totals = memory.timeline.filter((it) => keyOf(it) === line).map((it) => it.bytes);
  let text = "Click a line of the script, or a point of the plot, to see that line's memory.";
  if (line !== null) {
    const { line: number, file } = placeOf(line);
    const name = file ? `${number} of ${inert(file)}` : number;
    text = own
      ? `Line ${name} allocated ${formatBytes(own.peak_bytes)} of the peak, ` +
        `and ${formatBytes(own.final_bytes)} of what was left at the end.`
      : `Nothing that line ${name} allocated was alive at the peak or at the end.`;
    if (memory.lines.some((entry) => entry.line === null)) {
      text += " Some of the unattributed bytes may be this line's too.";
    }
    if (totals.length) {
      text += ` While it ran (the dots), tensors held up to ${formatBytes(Math.max(...totals))}.`;
    }
  }
  return (
    <p class="selected-line small" role="status">
      {text}
    </p>
  );
}

function LineTable({ memory }: { memory: Memory }) {
  const link = useLink();
  const selected = useContext(SelectionContext);
  const [showsAll, setShowsAll] = useState(false);
  if (!memory.lines.length) return null;
  const rows =
    showsAll || memory.lines.length <= FIRST_ROWS + 2
      ? memory.lines
      : memory.lines.slice(0, FIRST_ROWS);
  return (
    <>
      <table class="by-line" aria-label="Bytes by line">
        <thead>
          <tr>
            <th colSpan={2}>Allocated on</th>
            <th class="size">At the peak</th>
            <th class="size">At the end</th>
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr aria-current={selected !== null && keyOf(row) === selected}>
              <td>{row.line === null ? "unattributed" : <PlaceLink place={row} />}</td>
              <td class="source">
                <LineCode text={link.code(row)} />
              </td>
              <td class="size bar" style={{ "--share": row.peak_bytes / (memory.peak_bytes || 1) }}>
                {formatBytes(row.peak_bytes)}
              </td>
              <td class="size">{formatBytes(row.final_bytes)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length < memory.lines.length && (
        <button class="link" onClick={() => setShowsAll(true)}>
          Show all {counted(memory.lines.length, "line")}
        </button>
      )}
    </>
  );
}
