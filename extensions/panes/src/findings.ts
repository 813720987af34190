/** The findings pane. Hovering a finding lights its evidence, and clicking goes there. */

import { button, div, el, pane, span } from "./dom";
import type { Linker } from "./linking";
import type { FindingCard, ShownSide } from "./scene";

export function findingsPane(side: ShownSide, number: number, linker: Linker): HTMLElement {
  const counts = ["error", "warning", "note"].map((severity) => {
    const count = side.findings.filter((finding) => finding.severity === severity).length;
    return (
      count > 0 &&
      span(`wb-badge wb-${severity}-tone`, `${count} ${severity}${count > 1 ? "s" : ""}`)
    );
  });
  const cards = side.findings.map((finding, position) => {
    const lights = [finding.key];
    const element = linker.bind(card(finding, linker), { keys: lights, lights, flags: [] });
    if (finding.key && linker.mode !== "page") {
      element.addEventListener("click", () => {
        if (getSelection()?.isCollapsed)
          linker.send({ type: "evidence", side: number, finding: position });
      });
    }
    return element;
  });
  const body = div(
    "",
    cards.length > 0 && side.has_coverage && div("wb-scope", side.verdict),
    ...(cards.length ? cards : [div("wb-empty", side.verdict)]),
    side.scope.length > 0 && scope(side.scope),
  );
  return pane("Findings", [el("b", "", "Findings"), ...counts], body);
}

/** A long list of what was checked is folded, so that it leaves the room to the findings. */
function scope(lines: string[]): HTMLElement {
  const parts = lines.map((line) => div("wb-scope", line));
  if (lines.join().length < 160) return div("", ...parts);
  const unchecked = lines.some((line) => line.startsWith("Not checked"));
  const title = unchecked ? "What was checked, and what was not" : "What was checked";
  return el("details", "", el("summary", "wb-scope", title), ...parts);
}

function card(finding: FindingCard, linker: Linker): HTMLElement {
  const { code, quote, source } = finding;
  const fixes = finding.fixes.flatMap(({ label, applies, code: line }, i) => [
    applies
      ? button(label, () => linker.send({ type: "fix", code, label }), i ? "" : "wb-primary")
      : span("wb-detail", label),
    (applies || line) && el("code", "", line),
  ]);
  return div(
    `wb-finding wb-${finding.severity}-tone`,
    div("wb-code", `${finding.severity} · ${code}`),
    div("wb-message", finding.message),
    source && div("wb-quote", span("wb-detail", source[0]), el("code", "", source[1])),
    finding.cause && div("wb-detail", finding.cause),
    quote && div("wb-quote", span("wb-detail", `${quote[0]} says`), el("code", "", quote[1])),
    fixes.length > 0 && div("wb-fixes", ...fixes),
  );
}
