import { useEffect, useState } from "preact/hooks";
import type { RulePage } from "../report";
import { Dialog } from "../view/Dialog";
import { Prose } from "../view/parts";
import { RuleDialog } from "../view/RuleDialog";
import { inert } from "../wording";
import { rulePages } from "./api";
import { apiKey, recentRuns, setApiKey } from "./storage";

interface Closable {
  onClose: () => void;
}

export function ExplainDialog(props: Closable & { code: string; onTry: (code: string) => void }) {
  const [pages, setPages] = useState<RulePage[] | string>("Loading…");
  useEffect(() => {
    rulePages().then(setPages, (error) =>
      setPages(`${error.message} \`gradclinic explain ${props.code}\` shows it too.`),
    );
  }, [props.code]);
  return <RuleDialog pages={pages} {...props} />;
}

interface RecentProps extends Closable {
  shown: string | null;
  onOpen: (id: string) => void;
}

export function RecentDialog({ shown, onOpen, onClose }: RecentProps) {
  const runs = recentRuns();
  const when = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const follow = (event: MouseEvent, id: string) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    onOpen(id);
  };
  return (
    <Dialog title="Recent runs" onClose={onClose}>
      <p class="small">
        {runs.length ? "Only this browser has this list." : "This browser has run nothing yet."}
      </p>
      <ul class="recent">
        {runs.map(({ id, title, startedAt, name, change, inputs }) => (
          <li aria-current={id === shown}>
            {name && <code>{inert(name)}</code>}
            <a href={`/jobs/${id}`} onClick={(event) => follow(event, id)}>
              <Prose text={title} />
            </a>
            {change && <code class="small">{inert(change)}</code>}
            <span class="small">
              {when.format(startedAt)}
              {inputs && `, with ${inert(inputs)}`}
            </span>
          </li>
        ))}
      </ul>
    </Dialog>
  );
}

export function KeyDialog({ onKey, onClose }: Closable & { onKey: () => void }) {
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    setApiKey(String(new FormData(event.target as HTMLFormElement).get("key")).trim());
    onKey();
  };
  return (
    <Dialog title="This server needs an API key" onClose={onClose}>
      <form onSubmit={onSubmit}>
        <p>
          {apiKey() && <strong class="error">It did not accept the last one. </strong>}
          Its operator can give you one. This tab keeps it until you close it.
        </p>
        <label class="field">
          API key
          <input name="key" type="password" required pattern="[ -~]+" autofocus />
        </label>
        <button class="button primary">Continue</button>
      </form>
    </Dialog>
  );
}

export const DeleteDialog = ({ onDelete, onClose }: Closable & { onDelete: () => void }) => (
  <Dialog title="Delete this report?" onClose={onClose}>
    <p>The server erases the script, its files and its report, and the link stops working.</p>
    <button class="button danger" onClick={onDelete}>
      Delete for good
    </button>
  </Dialog>
);

export const ClashDialog = ({ onReplace, onClose }: Closable & { onReplace: () => void }) => (
  <Dialog title="You have edited the same lines" onClose={onClose}>
    <p>
      This change was made for the script as it ran, and your edits touch the same place. You can
      keep your edits and make the change by hand, or give up all your edits since that run.
    </p>
    <div class="actions">
      <button class="button primary" autofocus onClick={onClose}>
        Keep my edits
      </button>
      <button class="button danger" onClick={onReplace}>
        Discard my edits
      </button>
    </div>
  </Dialog>
);
