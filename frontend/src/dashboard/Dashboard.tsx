import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Logo } from "../view/Logo";
import { Prose } from "../view/parts";
import { ReportView } from "../view/ReportView";
import { Workbench } from "../view/Workbench";
import { headline } from "../verdict";
import { Actions } from "./Actions";
import type { Job } from "./api";
import { ClashDialog, DeleteDialog, ExplainDialog, KeyDialog, RecentDialog } from "./dialogs";
import { scriptNameOf, textsOf } from "./draft";
import { NextStep } from "./NextStep";
import { NoticeBar } from "./NoticeBar";
import { OptionsDialog } from "./OptionsDialog";
import { Toolbar } from "./Toolbar";
import { useCommands } from "./useCommands";
import { useNotice } from "./useNotice";
import { usePageEvents } from "./usePageEvents";
import { useRuns } from "./useRuns";
import { Waiting } from "./Waiting";
import { Welcome } from "./Welcome";

export function Dashboard() {
  const runs = useRuns();
  const notices = useNotice();
  const commands = useCommands(runs, notices);
  const { id, job, draft, progress } = runs;
  const { notice, say, attempt, awaitingKey } = notices;
  const { pane, setPane, dialog, setDialog } = commands;
  const report = job?.report ?? null;
  const onClose = () => setDialog(null);
  // For handlers that outlive the render in which they were made.
  const latest = useRef(commands);
  latest.current = commands;

  usePageEvents({
    onRunKey: commands.run,
    onDrop: commands.drop,
    onDropFolder: commands.dropFolder,
  });

  useLayoutEffect(() => {
    document.title = report ? `${headline(report).replaceAll("`", "")} · gradclinic` : "gradclinic";
  }, [report]);

  useEffect(() => {
    const onPop = () => {
      say(null);
      onClose();
      if (location.pathname === "/") setPane("script");
    };
    addEventListener("popstate", onPop);
    return () => removeEventListener("popstate", onPop);
  }, []);

  // The same element each time, so that typing does not draw the report again.
  const view = useMemo(
    () =>
      report && (
        <ReportView
          key={id}
          report={report}
          before={runs.before}
          nextStep={
            <NextStep
              job={job!}
              report={report}
              onRaise={(...limit) => latest.current.raise(...limit)}
              onSteps={(steps) => latest.current.setSteps(steps)}
              onAttach={(files) => latest.current.attachAndRun(files)}
            />
          }
          actions={
            <Actions
              {...{ id: id!, report, attempt }}
              onDelete={() => setDialog({ kind: "delete" })}
            />
          }
          onApply={(finding, fix) => latest.current.apply(finding, fix)}
          onExplain={(code) => setDialog({ kind: "rule", code })}
        />
      ),
    [report, runs.before],
  );

  const toolbar = (
    <Toolbar
      draft={draft}
      areInputsLost={job?.submission === null}
      isBusy={Boolean(progress)}
      onRun={commands.run}
      onJudge={commands.judge}
      onExample={commands.loadExample}
      onFile={commands.openFile}
      onOptions={() => setDialog({ kind: "options" })}
    />
  );
  const openRun = (next: string) => {
    runs.open(next);
    say(null);
    setPane("report");
    onClose();
  };
  const erase = () => {
    onClose();
    attempt(() => runs.erase().then(() => say({ text: "The report was deleted." })));
  };
  const trouble = runs.error?.message ?? endingWithoutReport(job);

  return (
    <>
      <header class="masthead">
        <a class="brand" href="/">
          <Logo />
        </a>
        <span class="tagline">finds the line that breaks a PyTorch script</span>
        <button class="button" onClick={() => setDialog({ kind: "recent" })}>
          Recent runs
        </button>
      </header>
      {notice && <NoticeBar notice={notice} onClose={() => say(null)} />}
      <Workbench
        {...{ code: draft.script.code, report, pane, toolbar }}
        scriptName={scriptNameOf(draft)}
        files={textsOf(draft.files)}
        onChange={commands.edit}
        onEntry={commands.chooseEntry}
        onPane={setPane}
      >
        <div class="visually-hidden" role="status">
          {progress ?? (report && headline(report))}
        </div>
        {progress ? (
          <Waiting
            progress={progress}
            findings={runs.foundSoFar}
            onCancel={runs.cancel ? () => attempt(runs.cancel!) : undefined}
          />
        ) : trouble ? (
          <div class="progress">
            <p class="error" role="alert">
              <Prose text={trouble} />
            </p>
            {draft.script.code && (
              <button class="button primary" onClick={commands.run}>
                Run again
              </button>
            )}
          </div>
        ) : (
          (view ?? <Welcome onTry={commands.runExample} />)
        )}
      </Workbench>
      {dialog?.kind === "options" && (
        <OptionsDialog
          {...{ draft, onClose }}
          refusals={dialog.refusals ?? {}}
          onChange={commands.changeOptions}
          onAttach={commands.attachInOptions}
          onFolder={commands.pickFolder}
          onRun={commands.run}
        />
      )}
      {dialog?.kind === "recent" && <RecentDialog shown={id} onOpen={openRun} onClose={onClose} />}
      {dialog?.kind === "delete" && <DeleteDialog onDelete={erase} onClose={onClose} />}
      {dialog?.kind === "clash" && <ClashDialog onReplace={dialog.onReplace} onClose={onClose} />}
      {dialog?.kind === "rule" && (
        <ExplainDialog code={dialog.code} onTry={commands.runExample} onClose={onClose} />
      )}
      {awaitingKey && <KeyDialog onKey={awaitingKey.retry} onClose={notices.dismissKey} />}
    </>
  );
}

function endingWithoutReport(job?: Job): string | null {
  if (job?.state === "cancelled") return "The run was cancelled.";
  if (job?.state !== "failed") return null;
  return `The service failed, not your script. ${job.error} Run it again, or tell the operator.`;
}
