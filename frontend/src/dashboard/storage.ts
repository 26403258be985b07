// What this browser remembers. The server lists nobody's runs.

const MAX_RUNS = 30;

export interface Run {
  id: string;
  /** Proves to a shared server that the job is ours to cancel or delete. */
  token: string;
  title: string;
  startedAt: number;
  // See labels.ts. An entry that an earlier release wrote has none of these.
  name?: string;
  change?: string;
  inputs?: string;
}

// Storage can be switched off, full or damaged, and the page works without it.
export function read(area: "localStorage" | "sessionStorage", key: string): unknown {
  try {
    return JSON.parse(window[area].getItem(`gradclinic.${key}`) ?? "null");
  } catch {
    return null;
  }
}

/** Null erases the entry. Returns whether it worked. */
export function write(area: "localStorage" | "sessionStorage", key: string, value: unknown) {
  try {
    if (value === null) window[area].removeItem(`gradclinic.${key}`);
    else window[area].setItem(`gradclinic.${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function recentRuns(): Run[] {
  const runs = read("localStorage", "runs");
  return Array.isArray(runs) ? runs : [];
}

const saveRuns = (runs: Run[]) => write("localStorage", "runs", runs.slice(0, MAX_RUNS));

export const findRun = (id: string) => recentRuns().find((run) => run.id === id);
export const addRun = (run: Run) => saveRuns([run, ...recentRuns()]);
export const forgetRun = (id: string) => saveRuns(recentRuns().filter((run) => run.id !== id));
export const nameRun = (id: string, title: string) =>
  saveRuns(recentRuns().map((run) => (run.id === id ? { ...run, title } : run)));

/** The key lasts as long as the tab, since the computer may be a shared one. */
let key = String(read("sessionStorage", "key") ?? "");

export const apiKey = () => key;

export function setApiKey(value: string) {
  key = value;
  write("sessionStorage", "key", value);
}
