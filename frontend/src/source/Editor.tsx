import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import { indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorState } from "@codemirror/state";
import {
  EditorView,
  highlightSpecialChars,
  keymap,
  lineNumbers,
  placeholder,
} from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { decorations, lineAt, setFocus, setMarks } from "./decorations";
import { hangingIndent } from "./hanging";
import type { Mark } from "./marks";
import { theme } from "./theme";
import { highlighter } from "./tokens";

export interface Props {
  code: string;
  /** Absent where the script cannot be edited. */
  onChange?: (code: string) => void;
  /** Null keeps the marks that are there, which then move with their lines. */
  marks: Mark[] | null;
  /** The line to outline. */
  focus: number | null;
  /** The line to scroll to; a new object scrolls again. */
  reveal: { line: number } | null;
  onSelect: (line: number) => void;
  startsFocused: boolean;
}

export function Editor(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    // In a shadow root CodeMirror adopts its styles, where it would otherwise add a <style> that
    // the Content-Security-Policy forbids.
    const root = host.current!.attachShadow({ mode: "open" });
    view.current = new EditorView({ root, parent: root, extensions: extensions(latest) });
    // Ready for a paste. On a phone, that would cover the page with the keyboard.
    if (props.startsFocused && matchMedia("(pointer: fine)").matches) view.current.focus();
    return () => view.current!.destroy();
  }, []);

  useLayoutEffect(() => {
    const editor = view.current!;
    const text = editor.state.toText(props.code);
    if (!text.eq(editor.state.doc)) {
      // The first line that differs is where an applied edit is.
      const before = editor.state.doc.toJSON();
      const differing = text.toJSON().findIndex((line, index) => line !== before[index]);
      const { from } = text.line(Math.max(differing, 0) + 1);
      editor.dispatch({
        changes: { from: 0, to: editor.state.doc.length, insert: text },
        effects: setMarks(text, []),
      });
      editor.dispatch({
        selection: { anchor: from },
        effects: EditorView.scrollIntoView(from, SCROLL),
      });
    }
    if (props.marks) editor.dispatch({ effects: setMarks(text, props.marks) });
  }, [props.code, props.marks]);

  useLayoutEffect(() => {
    view.current!.dispatch({ effects: setFocus(view.current!.state.doc, props.focus) });
  }, [props.focus]);

  useLayoutEffect(() => {
    const line = lineAt(view.current!.state.doc, props.reveal?.line ?? null);
    if (line) view.current!.dispatch({ effects: EditorView.scrollIntoView(line.from, SCROLL) });
  }, [props.reveal]);

  return <div class="editor" ref={host} />;
}

const SCROLL = { y: "center" } as const;

function extensions(latest: { readonly current: Props }) {
  return [
    lineNumbers({
      domEventHandlers: {
        click(view, block) {
          latest.current.onSelect(view.state.doc.lineAt(block.from).number);
          return true;
        },
      },
    }),
    history(),
    highlightSpecialChars(),
    indentOnInput(),
    indentUnit.of("    "),
    pythonLanguage,
    syntaxHighlighting(highlighter),
    // Ctrl-Enter and dropped files belong to the page. Tab is left alone, so it moves the focus.
    keymap.of([...defaultKeymap.filter(({ key }) => key !== "Mod-Enter"), ...historyKeymap]),
    EditorView.domEventHandlers({ drop: (event) => Boolean(event.dataTransfer?.files.length) }),
    placeholder(
      "Paste a PyTorch script that fails, leaks memory, gives NaN or does not learn. " +
        "Or open a file, or choose an example.",
    ),
    EditorView.lineWrapping,
    hangingIndent,
    EditorView.contentAttributes.of({ "aria-label": "Script" }),
    EditorState.readOnly.of(!latest.current.onChange),
    EditorView.updateListener.of(({ docChanged, state, transactions }) => {
      if (docChanged && !state.doc.eq(state.toText(latest.current.code))) {
        latest.current.onChange?.(state.doc.toString());
      }
      if (transactions.some((transaction) => transaction.isUserEvent("select"))) {
        latest.current.onSelect(state.doc.lineAt(state.selection.main.head).number);
      }
    }),
    decorations,
    theme,
  ];
}
