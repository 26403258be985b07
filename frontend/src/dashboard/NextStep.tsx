import type { Report } from "../report";
import { inert, whole } from "../wording";
import type { Job } from "./api";
import { FilePicker } from "./FilePicker";
import { NUMBERS } from "./options";

export type Limit = "timeout_s" | "memory_mb" | "gpu_memory_mb";

// A script that needs more than this has to change, as a server is unlikely to have it.
const MAX_OFFER_MB = 64 * 1024;

interface Props {
  job: Job;
  report: Report;
  onRaise: (limit: Limit, from: number, to: number) => void;
  onSteps: (steps: number) => void;
  onAttach: (files: File[]) => void;
}

/** The files that the script asked for, under the names by which it would find them. */
export const wantedFiles = (report: Report | null) =>
  (report?.missing ?? [])
    .filter(({ kind }) => kind !== "name")
    .map(({ kind, name }) => (kind === "module" ? `${name.replaceAll(".", "/")}.py` : name))
    .map((name) => name.replace(/^(\.\/)+/, ""))
    .filter((name) => name.split("/").every((part) => !["", ".", ".."].includes(part)));

/** What gets a run further, where one of our limits or a missing file has stopped it. */
export function NextStep({ job, report, onRaise, onSteps, onAttach }: Props) {
  const raise = (limit: Limit, factor: number, least: number) => {
    const from = job.submission?.[limit] ?? Number(NUMBERS[limit].usual);
    const to = Math.max(Math.ceil(from * factor), least);
    return (
      <button class="button primary" onClick={() => onRaise(limit, from, to)}>
        Run again with {whole(to)} {NUMBERS[limit].unit}
      </button>
    );
  };
  // More of the host's memory does nothing for a script that filled its GPU.
  const filledGpu = report.memory.is_device_full;
  // With room for what is not a tensor, in whole GB.
  const neededMb = Math.ceil((1.2 * (report.memory.predicted_peak_bytes ?? 0)) / 2 ** 30) * 1024;
  const lackedMemory = report.outcome === "out-of-memory" && !filledGpu && neededMb <= MAX_OFFER_MB;
  const lackedTime =
    report.outcome === "timeout" || report.coverage?.some((it) => it.includes("`timeout_s`"));
  const steps = Number(report.coverage.join().match(/`--steps (\d+)`/)?.[1] ?? 0);
  const files = wantedFiles(report).filter((name) => !name.endsWith(".py"));
  const modules = report.missing.some(({ kind }) => kind === "module");
  return (
    <div class="next-step">
      {steps > 0 && (
        <button class="button primary" onClick={() => onSteps(steps)}>
          Check the first {steps} steps
        </button>
      )}
      {lackedTime && raise("timeout_s", 3, NUMBERS.timeout_s.usual)}
      {lackedMemory && raise("memory_mb", 2, Math.max(neededMb, 2048))}
      {filledGpu && job.submission?.gpu_memory_mb && raise("gpu_memory_mb", 2, neededMb)}
      {(files.length > 0 || modules) && (
        <FilePicker isMultiple isPrimary onFiles={onAttach}>
          Attach {files.length === 1 && !modules ? inert(files[0]!) : "your files"} and run again
        </FilePicker>
      )}
    </div>
  );
}
