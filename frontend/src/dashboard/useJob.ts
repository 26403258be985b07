import { useEffect, useState } from "preact/hooks";
import type { Finding } from "../report";
import { headline } from "../verdict";
import { shorten } from "../wording";
import { ApiError, followProgress, getJob, isOpen, type Job } from "./api";
import { forgetRun, nameRun } from "./storage";

// Below the 60 s after which many proxies give up on a request.
const WAIT_S = 25;
const RETRY_PAUSE_MS = 1000;
const MAX_TITLE_CHARS = 160;
const UNREPORTED: Record<string, string> = {
  cancelled: "The run was cancelled.",
  failed: "The service failed.",
};

interface Watch {
  id: string | null;
  job?: Job;
  /** Set until the job has ended. */
  progress?: string;
  foundSoFar?: Finding[];
  error?: Error;
}

/** Follows one job to its end, through a restart of the server if need be. */
export function useJob(id: string | null): Watch {
  const [watch, setWatch] = useState<Watch>({ id: null });
  useEffect(() => {
    if (id === null) return;
    const stop = new AbortController();
    const update = (change: Omit<Watch, "id">) =>
      stop.signal.aborted || setWatch({ id, ...change });
    untilEnd(id, update, stop.signal)
      .then((job) => {
        nameRun(
          id,
          shorten(job.report ? headline(job.report) : UNREPORTED[job.state]!, MAX_TITLE_CHARS),
        );
        update({ job });
      })
      .catch((error) => {
        if (error.status === 404) forgetRun(id);
        update({ error });
      })
      .finally(() => stop.abort());
    return () => stop.abort();
  }, [id]);
  return watch.id === id ? watch : { id, progress: id === null ? undefined : "Loading" };
}

async function untilEnd(
  id: string,
  update: (watch: Omit<Watch, "id">) => void,
  signal: AbortSignal,
) {
  let job: Job | undefined;
  let [progress, foundSoFar] = ["", [] as Finding[]];
  const say = (message: string, findings: Finding[] = []) => {
    // The message that brings findings only repeats the first of them.
    if (findings.length) foundSoFar = findings;
    else progress = message;
    update({ job, progress, foundSoFar });
  };
  for (;;) {
    try {
      const isFollowing = job !== undefined;
      job = await getJob(id, isFollowing ? WAIT_S : 0, signal);
      if (!isOpen(job)) return job;
      if (!isFollowing) {
        say(job.state === "queued" ? "Waiting for a worker" : "Running");
        followProgress(id, say, signal);
      }
    } catch (error) {
      if (signal.aborted || !(error instanceof ApiError && error.mayPass)) throw error;
      say("The server does not answer. Trying again");
      await new Promise((resolve) => setTimeout(resolve, RETRY_PAUSE_MS));
    }
  }
}
