// What a report as a whole allows us to say.
import type { Report } from "./report";
import { inPageWords, OUTCOMES } from "./wording";

export const EDIT_VERDICTS = {
  verified: "The edit is verified.",
  rejected: "The edit is rejected.",
  undecided: "The runs cannot tell whether the edit is right.",
};

export const problems = (report: Report) =>
  report.findings.filter((finding) => finding.severity !== "note");

export const ranThrough = ({ outcome }: Report) => outcome === "ok" || outcome === "stopped";

/** Only the verdict `clean` is green. A limit of ours is not the script's fault, so it is not red. */
export function toneOf({ verdict, outcome }: Report): "ok" | "warning" | "error" {
  if (verdict === "clean") return "ok";
  return outcome === "exception" || outcome === "crashed" ? "error" : "warning";
}

/** How the run ended, in one sentence. */
export function ending(report: Report): string {
  if (report.verdict === "clean") return "No problems found.";
  if (report.fit && !report.memory.timeline.length) return report.summary;
  if (ranThrough(report)) return "The checks found nothing in the part that they covered.";
  return report.summary || `${OUTCOMES[report.outcome]}.`;
}

/** The whole report in one sentence. */
export const headline = (report: Report) =>
  report.candidate
    ? EDIT_VERDICTS[report.candidate.verdict]
    : (problems(report)[0]?.title ?? ending(report));

/** What was not checked, and what to do about it. */
export const gaps = (report: Report) => report.coverage.map(inPageWords);
