/** Arrange the panes. The whole screen is redrawn on every update; it is small by design. */

import { comparison, notice, script } from "./banners";
import { diagramPane } from "./diagram";
import { button, div, span } from "./dom";
import { findingsPane } from "./findings";
import { inspectorPane } from "./inspector";
import { enableKeyboard, keepingFocus } from "./keyboard";
import { Linker } from "./linking";
import type { Message, Screen, Side } from "./scene";
import { densePane, sparsePane } from "./tables";
import { toolbar } from "./toolbar";

export function draw(root: HTMLElement, screen: Screen, send: (message: Message) => void): void {
  const linker = new Linker(screen.mode, send);
  const { sides } = screen;
  const scene = sides.findLast((side) => side.scene)?.scene;
  const content = div(
    `wb-screen ${sides.length > 1 ? "wb-two" : "wb-one"}`,
    screen.notice && notice(screen.notice, linker),
    screen.code && script(screen.code, linker),
    screen.comparison && comparison(screen.comparison),
    scene && toolbar(scene.toolbar, screen.missing ?? "", linker),
    div("wb-sides", ...sides.map((side, number) => sidePanes(side, number, linker))),
  );
  content.querySelector(".wb-toolbar > .wb-push")?.before(...alarms(sides.at(-1), content));
  for (const pane of content.querySelectorAll<HTMLElement>(".wb-pane")) enableKeyboard(pane);
  linker.light("pinned", scene?.inspector?.mark.lights ?? []);

  root.classList.add("wb-root", "mathjax_ignore");
  root.dataset.update = String(screen.update);
  const before = root.querySelector(".wb-graph > .wb-body");
  const [picture, scrolled] = [before?.textContent, before?.scrollTop ?? 0];
  keepingFocus(root, () => root.replaceChildren(content));
  const after = root.querySelector(".wb-graph > .wb-body");
  if (after && after.textContent === picture) after.scrollTop = scrolled;
}

/** The findings pane may be below the fold, so the toolbar names the worst finding. */
function alarms(side: Side | undefined, content: HTMLElement): HTMLElement[] {
  const [worst, ...others] = side?.findings.filter(({ severity }) => severity !== "note") ?? [];
  if (!worst || side?.stale) return [];
  const reveal = () =>
    [...content.querySelectorAll(".wb-findings")]
      .at(-1)
      ?.scrollIntoView({ block: "nearest", behavior: "smooth" });
  const label = `${worst.code}${others.length ? ` +${others.length}` : ""} ↓`;
  return [button(label, reveal, `wb-alarm wb-${worst.severity}-tone`, "Go to the findings")];
}

function sidePanes(side: Side, number: number, linker: Linker): HTMLElement {
  const { scene, stale, title } = side;
  const panes = scene
    ? [
        diagramPane(scene.diagram, linker),
        densePane(scene.rows, scene.dense, linker),
        sparsePane(scene.rows, scene.sparse, linker),
        inspectorPane(scene.inspector, linker),
      ]
    : [];
  if (stale) {
    for (const pane of panes) {
      pane.querySelector("header")?.append(span("wb-badge wb-error-tone wb-push", "stale"));
    }
  }
  const classes = `wb-side ${stale ? "wb-stale" : ""} ${scene ? "" : "wb-blank"}`;
  return div(
    classes,
    title && div("wb-title", title),
    ...panes,
    findingsPane(side, number, linker),
  );
}
