import { merge } from "node-diff3";
import type { Finding, Fix } from "../report";
import { splitLines } from "../wording";

/** `edited` with the changes that lead from `base` to `target`. Null if they touch its own. */
function merged(edited: string, base: string, target: string): string | null {
  const lines = (text: string) => splitLines(text.trimEnd());
  const { conflict, result } = merge(lines(edited), lines(base), lines(target));
  return conflict ? null : `${result.join("\n")}\n`;
}

/** The editor's text with the fix in it, or null if the user has edited the same lines. */
export function withFix(code: string, source: string, finding: Finding, fix: Fix): string | null {
  if (code === source) return fix.code;
  // Only one of a finding's alternatives can be right, so the next one replaces the last.
  const isApplied = (it: Fix) => merged(code, source, it.code)?.trimEnd() === code.trimEnd();
  const applied = finding.alternatives?.find(isApplied);
  return merged(code, applied?.code ?? source, fix.code);
}
