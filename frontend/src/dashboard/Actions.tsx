import { useState } from "preact/hooks";
import type { Report } from "../report";
import { forumReply, savedPage } from "./api";
import { Dialog } from "../view/Dialog";

interface Props {
  id: string;
  report: Report;
  attempt: (action: () => Promise<unknown>) => void;
  onDelete: () => void;
}

/** What can be done with a finished report. */
export function Actions({ id, report, attempt, onDelete }: Props) {
  const [said, say] = useState("");
  const [uncopied, setUncopied] = useState("");
  const fileName = `gradclinic-${id.slice(0, 8)}`;

  const copy = async (what: string, text: string) => {
    try {
      await navigator.clipboard.writeText(text);
      say(`Copied the ${what}.`);
    } catch {
      // A page that came over plain HTTP has no clipboard, unless it is on this machine.
      setUncopied(text);
    }
  };
  const copyReply = () => attempt(async () => copy("reply", await forumReply(id)));
  const saveHtml = () => attempt(async () => download(await savedPage(id), "html"));
  const saveJson = () =>
    download(new Blob([JSON.stringify(report, null, 2)], { type: "application/json" }), "json");
  const download = (blob: Blob, extension: string) => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(blob);
    link.download = `${fileName}.${extension}`;
    link.click();
    URL.revokeObjectURL(link.href);
  };

  return (
    <div class="actions">
      <button class="button" onClick={() => copy("link", location.href)}>
        Copy link
      </button>
      <button class="button" onClick={copyReply}>
        Copy as a forum reply
      </button>
      <button class="button" onClick={saveHtml}>
        Save HTML
      </button>
      <button class="button" onClick={saveJson}>
        Save JSON
      </button>
      <button class="button danger" onClick={onDelete}>
        Delete
      </button>
      <span class="small" role="status">
        {said}
      </span>
      {uncopied && (
        <Dialog title="Copy this text" onClose={() => setUncopied("")}>
          <textarea
            aria-label="Text to copy"
            readOnly
            autofocus
            rows={10}
            value={uncopied}
            onFocus={(event) => event.currentTarget.select()}
          />
        </Dialog>
      )}
    </div>
  );
}
