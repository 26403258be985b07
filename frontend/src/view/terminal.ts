// What a terminal would end up showing of a script's output, without its colours.

const PIECES =
  /\x1b\[(?<numbers>[0-?]*)[ -/]*(?<command>[@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b(?:[()][0-~]|[78=>c])|[\n\r\b\x07]|(?<text>[^\x1b\n\r\b\x07]+|\x1b)/g;
// How far the cursor may move right of a line's end. Without it, a few bytes could fill the page.
const MAX_COLUMNS = 200;

/** A progress bar goes back and writes over itself, so only its last state is left. */
export function terminalLines(output: string): string[] {
  const rows: string[][] = [[]];
  let [row, column] = [0, 0];
  for (const { 0: piece, groups } of output.matchAll(PIECES)) {
    const { numbers, command, text } = groups!;
    const cells = rows[row]!;
    const count = parseInt(numbers ?? "") || 0;
    const steps = count || 1;
    if (text) {
      while (cells.length < column) cells.push(" ");
      for (const character of text) cells[column++] = character;
    } else if (piece === "\n") {
      rows[++row] ??= [];
      column = 0;
    } else if (piece === "\r") {
      column = 0;
    } else if (piece === "\b" || command === "D") {
      column = Math.max(column - steps, 0);
    } else if (command === "C" || command === "G") {
      const wanted = command === "C" ? column + steps : steps - 1;
      column = Math.min(wanted, Math.max(cells.length, MAX_COLUMNS));
    } else if (command && "ABEF".includes(command)) {
      row = "AF".includes(command)
        ? Math.max(row - steps, 0)
        : Math.min(row + steps, rows.length - 1);
      column = "EF".includes(command) ? 0 : Math.min(column, MAX_COLUMNS);
    } else if (command === "K") {
      if (count === 1) cells.fill(" ", 0, Math.min(column + 1, MAX_COLUMNS));
      else cells.splice(count ? 0 : column);
    } else if (command === "J" && !count) {
      // Clearing the whole screen erases nothing here: a terminal keeps those lines above it.
      cells.splice(column);
      rows.length = row + 1;
    }
  }
  const lines = rows.map((cells) => cells.join("").trimEnd());
  return lines.slice(0, lines.findLastIndex(Boolean) + 1);
}

/** For a message, which may be coloured as output is. */
export const terminalText = (text: string) =>
  text.includes("\x1b") || text.includes("\r") ? terminalLines(text).join("\n") : text;
