/** The findings pane. Hovering a finding lights its evidence, and clicking goes there. */

import { button, div, el, pane, span } from "./dom";
import type { Linker } from "./linking";
import type { Finding, Side } from "./scene";

export function findingsPane(side: Side, number: number, linker: Linker): HTMLElement {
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
    ...(cards.length ? cards : [div("wb-empty", side.verdict)]),
    ...side.scope.map((line) => div("wb-scope", line)),
  );
  return pane("Findings", [el("b", "", "Findings"), ...counts], body);
}

function card(finding: Finding, linker: Linker): HTMLElement {
  const { code, quote } = finding;
  const fixes = finding.fixes.flatMap(({ label, applies, code: line }, i) => [
    applies
      ? button(label, () => linker.send({ type: "fix", code, label }), i ? "" : "wb-primary")
      : span(line ? "wb-detail" : "wb-detail wb-advice", label),
    (applies || line) && el("code", "", line),
  ]);
  return div(
    `wb-finding wb-${finding.severity}-tone`,
    div("wb-code", `${finding.severity} · ${code}`),
    div("wb-message", finding.message),
    finding.cause && div("wb-detail", finding.cause),
    quote && div("wb-quote", span("wb-detail", `${quote[0]} says`), el("code", "", quote[1])),
    fixes.length > 0 && div("wb-fixes", ...fixes),
  );
}
