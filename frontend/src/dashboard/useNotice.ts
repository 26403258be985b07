import { useState } from "preact/hooks";
import type { ApiError } from "./api";

export interface Notice {
  text: string;
  isError?: boolean;
  undo?: () => void;
}

/** What the page has to say about the user's last action. */
export function useNotice() {
  const [notice, say] = useState<Notice | null>(null);
  const [awaitingKey, setAwaitingKey] = useState<{ retry: () => void } | null>(null);

  /** Does something that can fail. If it needs a key, it is done again once there is one. */
  const attempt = async (action: () => Promise<unknown>) => {
    say(null);
    setAwaitingKey(null);
    try {
      await action();
    } catch (error) {
      if ((error as ApiError).status === 401) setAwaitingKey({ retry: () => attempt(action) });
      else say({ text: (error as Error).message, isError: true });
    }
  };
  return { notice, say, attempt, awaitingKey, dismissKey: () => setAwaitingKey(null) };
}
