import type { Finding } from "../report";
import { Paragraphs, Prose } from "../view/parts";
import { inert, inPageWords } from "../wording";

interface Props {
  progress: string;
  findings: Finding[];
  onCancel?: () => void;
}

/** What a running job is doing, and what it has found so far. */
export function Waiting({ progress, findings, onCancel }: Props) {
  return (
    <>
      <div class={findings.length ? "progress with-findings" : "progress"}>
        <span class="spinner" />
        <Prose text={`${progress}…`} />
        {onCancel && (
          <button class="button" onClick={onCancel}>
            Cancel
          </button>
        )}
      </div>
      {findings.length > 0 && (
        <section class="so-far" aria-label="Found so far" aria-live="polite">
          <p class="small">Found so far. The report may still change this.</p>
          {findings.map((finding) => (
            <section class={`card ${finding.severity}`}>
              <div class="card-top">
                <span class="badge">{finding.severity}</span>
                <span class="small">{placeOf(finding)}</span>
              </div>
              <h2>
                <Prose text={finding.title} />
              </h2>
              <Paragraphs text={inPageWords(finding.explanation)} />
            </section>
          ))}
        </section>
      )}
    </>
  );
}

const placeOf = ({ line, file }: Finding) =>
  line ? `Line ${line}${file ? ` of ${inert(file)}` : ""}` : "";
