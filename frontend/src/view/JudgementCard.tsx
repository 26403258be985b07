import type { Judgement } from "../report";
import { EDIT_VERDICTS } from "../verdict";
import { inPageWords } from "../wording";
import { Checks, Diff } from "./FindingCard";
import { Prose } from "./parts";

const TONES = { verified: "ok", rejected: "error", undecided: "warning" };

/** What the checks say about the user's own edit. */
export function JudgementCard({ judgement }: { judgement: Judgement }) {
  const problems = judgement.findings.filter((it) => it.severity !== "note");
  return (
    <section class={`card ${TONES[judgement.verdict]}`} aria-label="Your edit">
      <div class="card-top">
        <span class="badge">Your edit</span>
      </div>
      <h1>{EDIT_VERDICTS[judgement.verdict]}</h1>
      <p>
        <Prose text={inPageWords(judgement.summary)} />
      </p>
      {judgement.diff && <Diff diff={judgement.diff} />}
      <Checks checks={judgement.checks} />
      {problems.map(({ line, file, title }) => (
        <p>
          {line ? `Line ${line} of ${file ?? "the edited script"}: ` : ""}
          <Prose text={title} />
        </p>
      ))}
    </section>
  );
}
