import { inert } from "../wording";
import { describeInputs, type Draft } from "./draft";
import { FilePicker } from "./FilePicker";

const INPUTS_LOST =
  "This run was stored without its files and options. If it had any, give them again.";

interface Props {
  draft: Draft;
  /** The job is from a release that did not store its files and options. */
  areInputsLost: boolean;
  isBusy: boolean;
  onRun: () => void;
  onJudge: (() => void) | null;
  onExample: (code: string) => void;
  onFile: (file: File) => void;
  onOptions: () => void;
}

export function Toolbar(props: Props) {
  const { draft, areInputsLost, isBusy, onRun, onJudge, onExample, onFile, onOptions } = props;
  const inputs = describeInputs(draft).join(", ");
  return (
    <>
      <div class="toolbar">
        <button
          class="button primary"
          aria-keyshortcuts="Control+Enter"
          aria-disabled={isBusy}
          onClick={onRun}
        >
          Run <kbd aria-hidden="true">Ctrl-Enter</kbd>
        </button>
        {onJudge && (
          <button
            class="button"
            title="Compare it with the script of this report"
            onClick={onJudge}
          >
            Check my edit
          </button>
        )}
        <select
          aria-label="Examples"
          value=""
          onChange={({ currentTarget: menu }) => {
            onExample(EXAMPLES[Number(menu.value)]!.code);
            menu.value = "";
          }}
        >
          <option value="" disabled>
            Examples
          </option>
          {EXAMPLES.map(({ title }, index) => (
            <option value={index}>{title}</option>
          ))}
        </select>
        <FilePicker onFiles={([file]) => onFile(file!)}>Open file</FilePicker>
        <button class="button takes-files" onClick={onOptions}>
          Options
        </button>
      </div>
      {(inputs || areInputsLost) && (
        <p class="inputs small takes-files">
          <span>{inputs ? `Runs with ${inert(inputs)}.` : INPUTS_LOST}</span>
          <button class="link" onClick={onOptions}>
            Change
          </button>
        </p>
      )}
    </>
  );
}
