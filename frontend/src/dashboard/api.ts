import type { Finding, Report, RulePage } from "../report";
import type { Given, Refusal } from "./options";
import { apiKey, findRun } from "./storage";

export interface Job {
  id: string;
  state: "queued" | "running" | "done" | "failed" | "cancelled";
  error: string | null;
  /** Null for a job that an earlier release stored. */
  submission: (Given & { code: string | null; files: string[] }) | null;
  report: Report | null;
}

export class ApiError extends Error {
  constructor(
    message: string,
    /** Null if there was no answer. */
    readonly status: number | null,
    readonly refusal: Refusal = {},
  ) {
    super(message);
  }

  get mayPass() {
    return this.status === null || [502, 503, 504].includes(this.status);
  }
}

const jobPath = (id: string) => `/v1/jobs/${encodeURIComponent(id)}`;

export const isOpen = (job: Job) => job.state === "queued" || job.state === "running";

async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  if (apiKey()) headers.set("Authorization", `Bearer ${apiKey()}`);
  const response = await fetch(path, { ...init, headers }).catch(() => {
    throw new ApiError("The server does not answer. Check that it runs, and try again.", null);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  const detail = problem?.detail ?? `The server answered ${response.status}. Try again shortly.`;
  throw new ApiError(detail, response.status, problem ?? {});
}

function tokenOf(id?: string): Record<string, string> {
  const token = id && findRun(id)?.token;
  return token ? { "Job-Token": token } : {};
}

async function asOwner(id: string, method: string, path = "") {
  try {
    return await request(jobPath(id) + path, { method, headers: tokenOf(id) });
  } catch (error) {
    if ((error as ApiError).status !== 403) throw error;
    const what = method === "DELETE" ? "This report was not deleted" : "This run was not cancelled";
    throw new ApiError(
      `${what}. Only the browser or the API key that started it may do that.`,
      403,
    );
  }
}

export async function submit(body: { code: string; based_on?: string }) {
  const response = await request("/v1/jobs", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...tokenOf(body.based_on) },
    body: JSON.stringify(body),
  });
  return { job: (await response.json()) as Job, token: response.headers.get("Job-Token") ?? "" };
}

export const getJob = async (id: string, waitS: number, signal: AbortSignal): Promise<Job> =>
  (await request(`${jobPath(id)}?wait=${waitS}`, { signal })).json();

export const cancel = (id: string) => asOwner(id, "POST", "/cancel");
export const erase = (id: string) => asOwner(id, "DELETE");
export const savedPage = async (id: string) => (await request(`${jobPath(id)}/report.html`)).blob();
export const forumReply = async (id: string) => (await request(`${jobPath(id)}/report.md`)).text();
export const rulePages = async (): Promise<RulePage[]> => (await request("/rules.json")).json();

/** Tells what a job is doing, until `signal` says to stop. */
export function followProgress(
  id: string,
  say: (message: string, findings: Finding[]) => void,
  signal: AbortSignal,
) {
  const events = new EventSource(`${jobPath(id)}/events`);
  events.addEventListener("progress", (event) => {
    const { message, findings } = JSON.parse(event.data);
    say(message, findings ?? []);
  });
  signal.addEventListener("abort", () => events.close());
}
