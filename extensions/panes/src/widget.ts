/** The anywidget entry point. */

import { shieldKeys } from "./keyboard";
import type { Message, Screen } from "./scene";
import { draw } from "./screen";

interface Model {
  get(name: "screen"): Screen;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
  send(message: Message): void;
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const redraw = () => {
    const screen = model.get("screen");
    if (screen.sides) draw(el, screen, (message) => model.send(message));
  };
  model.on("change:screen", redraw);
  redraw();
  // The controls are ipywidgets' own elements, which may not be in the page yet.
  const shield = (event: Event) => shieldKeys(event);
  document.addEventListener("focusin", shield);
  return () => {
    model.off("change:screen", redraw);
    document.removeEventListener("focusin", shield);
  };
}

export default { render };
