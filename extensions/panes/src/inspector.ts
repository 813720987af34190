/** The pinned node: its candidates, and its draw one step at a time. */

import { button, div, el, hopClass, pane, span, textBox } from "./dom";
import type { Linker } from "./linking";
import { chip } from "./marks";
import type { Inspector } from "./scene";
import { arrows } from "./toolbar";

export function inspectorPane(inspector: Inspector | null, linker: Linker): HTMLElement {
  if (!inspector) {
    return pane(
      "Inspector",
      [el("b", "", "Inspector")],
      div("wb-empty", "Click a node to inspect it."),
    );
  }
  const { pin } = inspector.mark;
  const chips = inspector.candidates.map((candidate) => chip(candidate, linker));
  const ask = (asked: string) => linker.send({ type: "view", changes: { asked } });
  const question = textBox("Why not this neighbor?", "Why not…? Type a node", inspector.asked, ask);
  const heading = [
    el("b", "wb-label", inspector.title),
    linker.mode === "edit" &&
      inspector.canSeed &&
      pin &&
      button("Make it a seed", () => linker.send({ type: "seed", pin }), "wb-push"),
  ];
  const body = div(
    hopClass(inspector.hop),
    div("wb-detail wb-facts-line", inspector.facts.join(" · ")),
    div("wb-summary", inspector.summary),
    inspector.canAsk && linker.mode !== "page" && question,
    inspector.answer.length > 0 &&
      div("wb-answer", ...inspector.answer.map((text) => div("", text))),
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
  return div(
    "wb-stepper",
    arrows(
      "step",
      () => move(-1),
      () => move(1),
    ),
    text,
  );
}
