/** Offer names under the Seeds box, which is ipywidgets' own and sends only finished text. */

import { el } from "./dom";

export class Completer {
  private readonly list = el("datalist", "");

  constructor(
    private readonly root: HTMLElement,
    private readonly ask: (text: string) => void,
  ) {
    this.list.id = `wb-names-${Math.random().toString(36).slice(2)}`;
  }

  readonly onInput = ({ target }: Event): void => {
    if (!(target instanceof HTMLInputElement && target.closest(".wb-seeds"))) return;
    if (!target.closest(".wb-bench")?.contains(this.root)) return;
    if (!this.list.isConnected) target.after(this.list);
    target.setAttribute("list", this.list.id);
    this.ask(target.value);
  };

  readonly offer = ({ completions }: { completions?: string[] }): void => {
    if (completions) this.list.replaceChildren(...completions.map((text) => new Option("", text)));
  };
}
