import { Prose } from "../view/parts";
import type { Notice } from "./useNotice";

/** It stands above both panes, so it is in view wherever they are scrolled to. */
export const NoticeBar = ({ notice, onClose }: { notice: Notice; onClose: () => void }) => (
  <div class={`notice-bar ${notice.isError ? "error" : "note"}`}>
    <p role={notice.isError ? "alert" : "status"}>
      <Prose text={notice.text} />
    </p>
    {notice.undo && (
      <button class="button" onClick={() => (notice.undo!(), onClose())}>
        Undo
      </button>
    )}
    <button class="button" onClick={onClose}>
      Dismiss
    </button>
  </div>
);
