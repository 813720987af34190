/** What stands above the panes: a notice, the script to copy, a comparison. */

import { button, count, div, el, span } from "./dom";
import type { Linker } from "./linking";
import { chip } from "./marks";
import type { NoticeBar, ShownComparison } from "./scene";

const dismiss = (linker: Linker) =>
  button("×", () => linker.send({ type: "dismiss" }), "wb-plain", "Dismiss");

export function notice({ text, fix }: NoticeBar, linker: Linker): HTMLElement {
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

export function comparison(shown: ShownComparison, linker: Linker): HTMLElement {
  const { verdict, facts, summary, current } = shown;
  const items = facts.map(([name, a, b]) =>
    div(
      "wb-fact",
      span("wb-detail", name),
      a === b ? span("", a) : span("wb-changed", `${a} → ${b}`),
    ),
  );
  const go = (number: number) => () => linker.send({ type: "difference", number });
  const steps = div(
    "wb-field",
    div(
      "wb-segments",
      button("‹", go((current ?? 0) + shown.count - 1), "", "Previous difference"),
      button("Next difference", go((current ?? -1) + 1)),
    ),
    current !== null && el("b", "", `${count(current + 1)} of ${count(shown.count)}`),
    span("wb-detail", summary),
  );
  const listed = div("wb-chips wb-hop-0", ...shown.differences.map((mark) => chip(mark, linker)));
  const element = div(
    "wb-comparison",
    div("", verdict),
    div("wb-facts", ...items),
    shown.count > 0 && div("wb-differences", steps, listed),
  );
  element.role = "region";
  element.ariaLabel = "Comparison";
  return element;
}
