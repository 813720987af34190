/** The marks that many panes share: a node, a chip, and the legend of node types. */

import { div, el, hopClass, span } from "./dom";
import type { Linker } from "./linking";
import type { Chip, NodeMark } from "./scene";

export function node(mark: NodeMark, linker: Linker): HTMLElement {
  const classes = `wb-spot wb-${mark.kind} wb-shape-${mark.shape % 5} ${hopClass(mark.hop)}`;
  return linker.bind(div(classes, span("wb-label", mark.label)), mark);
}

export function chip(mark: Chip, linker: Linker): HTMLElement {
  const { label, details, status } = mark;
  const barred = !["drawn", "not drawn", ""].includes(status);
  const kind = status === "drawn" ? "wb-chosen" : barred ? "wb-barred" : "";
  const parts = [span("wb-label", label), details && span("wb-detail", details)];
  return linker.bind(div(`wb-chip ${kind}`, ...parts, barred && el("i", "", status)), mark);
}

/** Each node type's name, in the shape that its nodes have. */
export function legend(nodeTypes: string[]): HTMLElement[] {
  return nodeTypes.map((name, i) => span(`wb-legend wb-shape-${i % 5}`, name));
}
