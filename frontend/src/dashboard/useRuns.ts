import { useEffect, useReducer, useRef, useState } from "preact/hooks";
import type { Report } from "../report";
import * as api from "./api";
import { editsOf, withEdits } from "./attachments";
import * as drafts from "./draft";
import type { Draft } from "./draft";
import { labelsOf } from "./labels";
import { addRun, forgetRun } from "./storage";
import { useJob } from "./useJob";

const idInAddress = () => location.pathname.match(/^\/jobs\/([^/]+)/)?.[1] ?? null;

/** The job that the address names, the draft of the next run, and the requests that change them. */
export function useRuns() {
  const [id, setId] = useState(idInAddress);
  const [isSending, setSending] = useState(false);
  /** What this page sent last, and the run that it fixes, if it is a fix. */
  const [sent, setSent] = useState<{ id: string; draft: Draft; before?: Report } | null>(null);
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const { job, progress, foundSoFar, error } = useJob(id);

  const own = sent?.id === id ? sent : null;
  const given = job ? drafts.draftOf(job) : (own?.draft ?? drafts.EMPTY);
  // The server knows neither the file's name nor the notebook, once it has read it.
  if (own?.draft.script.code === given.script.code) given.script = own.draft.script;
  // Nor does it give back the text of every file.
  if (own) given.files = own.draft.files;
  const draft = { ...given, ...drafts.changesAt(id) };
  const lastCode = useRef("");
  if (job) lastCode.current = given.script.code;

  useEffect(() => {
    const stop = new AbortController();
    const onLeave = (event: Event) => drafts.hasUnsavedChanges() && event.preventDefault();
    addEventListener("popstate", () => setId(idInAddress()), { signal: stop.signal });
    addEventListener("beforeunload", onLeave, { signal: stop.signal });
    return () => stop.abort();
  }, []);

  const open = (next: string | null) => {
    if (next !== idInAddress()) history.pushState(null, "", next ? `/jobs/${next}` : "/");
    setId(next);
  };

  const change = (part: Partial<Draft>, at = id) => {
    drafts.changeAt(at, part);
    redraw();
  };

  const run = async (next: Draft, before?: Report) => {
    const changesBefore = drafts.changesAt(id);
    setSending(true);
    const { job, token } = await api
      .submit(drafts.requestFor(next))
      .finally(() => setSending(false));
    const labels = labelsOf(next, lastCode.current);
    addRun({
      id: job.id,
      token,
      title: "A run whose result you have not seen",
      startedAt: Date.now(),
      ...labels,
    });

    const isJudged = next.original !== undefined;
    const asRun = isJudged ? next.files.map(({ edited: _, ...file }) => file) : next.files;
    const files = drafts.filesOf(job.id, job.submission!.files, drafts.textsOf(asRun));
    const { script } = drafts.changesAt(id);
    // Until it has a report, the job shows only the script before the edit.
    if (isJudged) {
      const edited = withEdits(files.files, editsOf(next.files));
      drafts.changeAt(job.id, { script: next.script, files: edited });
    }
    // What was typed while the request was on its way goes along.
    if (script && script !== changesBefore.script && script !== next.script) {
      drafts.changeAt(job.id, { script });
    }
    // Going back to a report shows the script that it is about, unless that would lose an edit.
    const hasRun = before !== undefined || next.script.code === draft.script.code;
    if (hasRun && id) drafts.forgetChangesAt(id);
    else if (hasRun) drafts.changeAt(null, files);
    setSent({ id: job.id, draft: { ...next, ...files, original: undefined }, before });
    open(job.id);
  };

  const erase = async () => {
    await api.erase(id!);
    const edited = drafts.changesAt(id).script;
    forgetRun(id!);
    drafts.forgetChangesAt(id);
    if (drafts.changesAt(null).script?.code === given.script.code) drafts.forgetChangesAt(null);
    if (edited && !drafts.changesAt(null).script?.code) drafts.changeAt(null, { script: edited });
    history.replaceState(null, "", "/");
    setId(null);
  };

  return {
    id,
    job,
    draft,
    before: own?.before,
    progress: isSending ? "Sending" : progress,
    foundSoFar: (!isSending && foundSoFar) || [],
    error,
    cancel: id && !isSending ? () => api.cancel(id) : null,
    open,
    change,
    run,
    erase,
  };
}
