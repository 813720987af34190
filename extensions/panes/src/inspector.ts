/** The pinned node: its candidates, and its draw one step at a time. */

import { button, div, el, hopClass, pane, span } from "./dom";
import type { Linker } from "./linking";
import type { Inspector } from "./scene";

export function inspectorPane(inspector: Inspector | null, linker: Linker): HTMLElement {
  if (!inspector) {
    return pane(
      "Inspector",
      [el("b", "", "Inspector")],
      div("wb-empty", "Click a node to inspect it."),
    );
  }
  const { pin } = inspector.mark;
  const chips = inspector.candidates.map((candidate) => {
    const { label, details, status } = candidate;
    const barred = status !== "drawn" && status !== "not drawn";
    const kind = status === "drawn" ? "wb-chosen" : barred ? "wb-barred" : "";
    const chip = div(
      `wb-chip ${kind}`,
      span("wb-label", label),
      span("wb-detail", details),
      barred && el("i", "", status),
    );
    return linker.bind(chip, candidate);
  });
  const heading = [
    el("b", "wb-label", inspector.title),
    span("wb-detail", inspector.facts.join(" · ")),
    linker.mode === "edit" &&
      inspector.canSeed &&
      pin &&
      button("Make it a seed", () => linker.send({ type: "seed", pin }), "wb-push"),
  ];
  const body = div(
    hopClass(inspector.hop ?? 0),
    div("wb-summary", inspector.summary),
    stepper(inspector.steps, linker),
    div("wb-chips", ...chips, inspector.more && span("wb-detail", inspector.more)),
  );
  return pane("Inspector", heading, body);
}

/** Step through the draw. Picks still to come are dimmed in every pane. */
function stepper(steps: Inspector["steps"], linker: Linker): HTMLElement | null {
  if (!steps.length) return null;
  const text = span("wb-step");
  text.ariaLive = "polite";
  let position = 0;
  const move = (by: number) => {
    position = (position + by + steps.length + 1) % (steps.length + 1);
    const step = steps[position - 1];
    const done = new Set(steps.slice(0, position).map(({ picked }) => picked));
    const waiting = steps.map(({ picked }) => picked).filter((key) => !done.has(key));
    linker.light("picked", step ? [step.picked] : []);
    linker.light("rolled", step && step.rolled !== step.picked ? [step.rolled] : []);
    linker.light("waiting", step ? waiting : []);
    text.replaceChildren(
      step ? el("b", "", `Step ${position} of ${steps.length}. `) : "",
      step?.text ?? "Step through the draw",
    );
  };
  move(0);
  const back = button("‹", () => move(-1), "", "Previous step");
  return div(
    "wb-stepper",
    div(
      "wb-segments",
      back,
      button("›", () => move(1), "", "Next step"),
    ),
    text,
  );
}
