import type { Fit, FitOption } from "../report";
import { formatBytes, whole } from "../wording";
import { Checks, Diff } from "./FindingCard";
import { useLink } from "./link";
import { LineCode, PlaceLink, Prose, Section } from "./parts";

const MAX_LINES = 5;
// Each category's name, and its colour among those of the memory chart.
const CATEGORIES = {
  parameters: ["parameters", "--parameters"],
  optimizer_state: ["optimizer state", "--optimizer_state"],
  gradients: ["gradients", "--gradients"],
  activations: ["activations", "--saved_for_backward"],
  temporary: ["temporary tensors", "--temporary"],
  other: ["inputs and other tensors", "--other"],
} as const;

const tone = (fits: boolean | null) => (fits ? "ok" : fits === null ? "warning" : "error");
const verdict = (fits: boolean | null) =>
  fits ? "Fits" : fits === null ? "May not fit" : "Does not fit";
const need = (it: Fit | FitOption) =>
  `${it.is_complete ? "about" : "at least"} ${formatBytes(it.needs_bytes)}`;

export function FitView({ fit }: { fit: Fit }) {
  const sentences = (texts: string[], style?: string) =>
    texts.map((text) => (
      <p class={style}>
        <Prose text={text} />
      </p>
    ));
  if (!fit.needs_bytes) {
    return (
      <Section title="Will it fit?">{sentences(["There is no estimate.", ...fit.gaps])}</Section>
    );
  }
  return (
    <Section title="Will it fit?">
      <p>
        <span class={`badge ${tone(fit.fits)}`}>{verdict(fit.fits)}</span> The script needs{" "}
        <strong>{need(fit)}</strong> of GPU memory, and the GPU has {formatBytes(fit.card_bytes)}.
        The caching allocator would reserve up to {formatBytes(fit.reserved_bytes)}.
        {fit.largest_batch !== null &&
          ` The largest batch that fits is ${whole(fit.largest_batch)}.`}
        {fit.is_too_large_for_any_batch && " Not even a batch of 1 fits."}
      </p>
      {sentences(fit.gaps)}
      <Bars fit={fit} />
      <Lines fit={fit} />
      <ul class="gpus" aria-label="Common GPUs">
        {fit.cards.map((card) => (
          <li class={`badge ${tone(card.fits)}`}>
            <Prose text={card.name} />: {verdict(card.fits).toLowerCase()}
          </li>
        ))}
      </ul>
      {fit.options.map((option, index) => (
        <Option option={option} isOpen={index === 0 && !fit.fits} />
      ))}
      {sentences([...fit.assumptions, fit.accuracy], "small")}
    </Section>
  );
}

function Bars({ fit }: { fit: Fit }) {
  const parts = [
    ...Object.entries(CATEGORIES).map(([key, [name, colour]]) => ({
      name,
      colour,
      bytes: fit.by_category[key as keyof typeof CATEGORIES],
    })),
    { name: "CUDA context", colour: "--nodes", bytes: fit.context_bytes },
  ].filter((it) => it.bytes > 0);
  const totalBytes = fit.needs_bytes + fit.context_bytes;
  const width = (bytes: number) => `${(100 * bytes) / Math.max(totalBytes, fit.card_bytes)}%`;
  return (
    <figure class="fit-bars">
      <span>Need: {formatBytes(totalBytes)}</span>
      <div role="img" aria-label="The need, stacked by category">
        {parts.map(({ name, colour, bytes }) => (
          <span title={name} style={{ width: width(bytes), background: `var(${colour})` }} />
        ))}
      </div>
      <span>GPU: {formatBytes(fit.card_bytes)}</span>
      <div>
        <span class="capacity" style={{ width: width(fit.card_bytes) }} />
      </div>
      <figcaption class="legend">
        {parts.map(({ name, colour, bytes }) => (
          <span>
            <span class="swatch" style={{ background: `var(${colour})` }} /> {name}{" "}
            {formatBytes(bytes)}
          </span>
        ))}
      </figcaption>
    </figure>
  );
}

function Lines({ fit }: { fit: Fit }) {
  const link = useLink();
  const rows = fit.lines.filter((it) => it.line !== null).slice(0, MAX_LINES);
  return (
    <table class="by-line" aria-label="The estimated peak by line">
      <tbody>
        {rows.map((row) => (
          <tr>
            <td>
              <PlaceLink place={row} />
            </td>
            <td class="source">
              <LineCode text={link.code(row)} />
            </td>
            <td class="size bar" style={{ "--share": row.bytes / fit.needs_bytes }}>
              {formatBytes(row.bytes)}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Option({ option, isOpen }: { option: FitOption; isOpen: boolean }) {
  const results = option.changes_results
    ? "It changes the results."
    : option.verified
      ? "A scaled-down run gave the same results."
      : "It should keep the results, but no run proved that.";
  return (
    <details class="fit-option" open={isOpen}>
      <summary>
        <span class={`badge ${tone(option.fits)}`}>{verdict(option.fits)}</span>{" "}
        <Prose text={option.summary} />: {need(option)}. {results}
      </summary>
      <p>
        <Prose text={option.cost} />
      </p>
      <Diff diff={option.diff} namesFiles={Object.keys(option.files).length > 0} />
      <Checks checks={option.checks} />
    </details>
  );
}
