/** Arrange the panes. The whole screen is redrawn on every update; it is small by design. */

import { comparison, notice, script } from "./banners";
import { diagramPane } from "./diagram";
import { div, span } from "./dom";
import { findingsPane } from "./findings";
import { inspectorPane } from "./inspector";
import { enableKeyboard, keepingFocus } from "./keyboard";
import { Linker } from "./linking";
import { linksPane } from "./links";
import { overviewPane } from "./overview";
import type { Message, Scene, Screen, ShownSide } from "./scene";
import { strip } from "./strip";
import { densePane, sparsePane } from "./tables";
import { segments, toolbar } from "./toolbar";
import { treePane } from "./tree";
import { spell } from "./values";
import { walksPane } from "./walks";

export function draw(root: HTMLElement, screen: Screen, send: (message: Message) => void): void {
  const linker = new Linker(screen.mode, send);
  const { sides } = screen;
  const scene = sides.findLast((side) => side.scene)?.scene;
  const content = div(
    `wb-screen ${sides.length > 1 ? "wb-two" : "wb-one"}`,
    screen.strip && strip(screen.strip, linker),
    screen.notice && notice(screen.notice, linker),
    screen.code && script(screen.code, linker),
    screen.comparison && comparison(screen.comparison, linker),
    scene && toolbar(scene.toolbar, screen, linker),
    div("wb-sides", ...sides.map((side, number) => sidePanes(side, number, linker))),
  );
  for (const pane of content.querySelectorAll<HTMLElement>(".wb-pane, .wb-comparison"))
    enableKeyboard(pane);
  linker.light("pinned", scene?.inspector?.mark.lights ?? []);

  root.classList.add("wb-root", "mathjax_ignore");
  root.dataset.update = String(screen.update);
  const bodies = () => [...root.querySelectorAll<HTMLElement>(".wb-body")];
  const opening = (body: HTMLElement) => body.querySelector(".wb-mark")?.textContent;
  const before = bodies().map((body) => [opening(body), body.scrollTop] as const);
  keepingFocus(root, () => root.replaceChildren(content));
  for (const [number, body] of bodies().entries()) {
    const [first, scrolled = 0] = before[number] ?? [];
    if (scrolled && first === opening(body)) body.scrollTop = scrolled;
  }
}

/** The findings come first, so that Tab reaches them before the panes. */
function sidePanes(side: ShownSide, number: number, linker: Linker): HTMLElement {
  const { scene, stale, title } = side;
  const heading = title && div("wb-title", title);
  const findings = findingsPane(side, number, linker);
  if (!scene)
    return div("wb-side wb-blank", heading, findings, side.absent && div("wb-absent", side.absent));
  const panes = [
    overviewPane(scene.overview, number, linker),
    graphPane(scene, linker),
    densePane(scene.rows, scene.dense, linker),
    sparsePane(scene.rows, scene.sparse, linker),
    scene.links && linksPane(scene.links, linker),
  ];
  const inspector = inspectorPane(scene.inspector, linker);
  for (const pane of stale ? [...panes.slice(1), inspector] : []) {
    pane?.querySelector("header")?.append(span("wb-badge wb-error-tone wb-push", "stale"));
  }
  const classes = ["wb-side", stale && "wb-stale", isWide(scene) && "wb-wide-table"];
  return div(
    classes.filter(Boolean).join(" "),
    heading,
    findings,
    div("wb-main", ...panes),
    inspector,
  );
}

/** Whether the dense table needs the room that the graph would take beside it. */
function isWide({ dense, rows }: Scene): boolean {
  const longest = Math.max(3, ...spell(dense.values).map((value) => value.length));
  return rows.columns.length * (Math.min(longest, 23) + 1.5) > 30;
}

function graphPane(scene: Scene, linker: Linker): HTMLElement {
  if (scene.walks) return walksPane(scene.walks, linker);
  const options: [string, string][] = [
    ["rows", "rows in view"],
    ["tree", "one seed"],
  ];
  const choose = (pane: string) => linker.send({ type: "view", changes: { pane } });
  const tabs = linker.mode !== "page" && segments("", options, scene.toolbar.pane, choose);
  if (tabs) tabs.classList.add("wb-push", "wb-hop-0");
  return scene.tree ? treePane(scene.tree, tabs, linker) : diagramPane(scene.diagram, tabs, linker);
}
