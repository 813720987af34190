/** What stands above the panes: a notice, the script to copy, a comparison. */

import { button, div, el, span } from "./dom";
import type { Linker } from "./linking";
import type { Comparison, Screen } from "./scene";

const dismiss = (linker: Linker) =>
  button("×", () => linker.send({ type: "dismiss" }), "wb-plain", "Dismiss");

export function notice({ text, fix }: NonNullable<Screen["notice"]>, linker: Linker): HTMLElement {
  const apply = fix && button(fix, () => linker.send({ type: "notice" }));
  return div("wb-notice", span("wb-grow", text), apply, dismiss(linker));
}

export function script(code: string, linker: Linker): HTMLElement {
  const status = span("wb-detail wb-grow", "Select the script to copy it.");
  // There is no clipboard over plain http, and a browser may refuse it; the text can be selected.
  const copy = () =>
    navigator.clipboard?.writeText(code).then(
      () => status.replaceChildren("Copied to the clipboard."),
      () => undefined,
    );
  copy();
  const heading = div(
    "wb-field",
    el("b", "", "Script"),
    status,
    button("Copy", copy),
    dismiss(linker),
  );
  return div("wb-script", heading, el("pre", "", code));
}

export function comparison({ verdict, facts }: Comparison): HTMLElement {
  const items = facts.map(([name, a, b]) =>
    div(
      "wb-fact",
      span("wb-detail", name),
      a === b ? span("", a) : span("wb-changed", `${a} → ${b}`),
    ),
  );
  const key = span("wb-detail", " A dot marks an edge that the other side lacks.");
  return div("wb-comparison", div("", verdict, key), div("wb-facts", ...items));
}
