/**
 * Saves the present picture of each workbench with its notebook.
 *
 * The picture is put in as the notebook is serialized. Changing the output itself would draw the
 * widget anew, under the hands of the person who is using it.
 */

import type { NotebookPanel } from "@jupyterlab/notebook";

export interface Still {
  picture: string;
  text: string;
}

type Bundle = Record<string, unknown>;
type Drawn = CustomEvent<{ output: string; still(): Promise<Still> }>;

const OWN_OUTPUT = "application/vnd.sampling-workbench+json";
const WIDGET = "application/vnd.jupyter.widget-view+json";
const IDLE_MS = 2500;
const PATIENCE_MS = 4000; // a busy kernel must not hold up a save for longer

const stills = new Map<string, Still>();
const outdated = new Map<string, () => Promise<Still>>();
const pending = new Set<Promise<unknown>>();

/** Return the id of the widget in one of the workbench's outputs. */
export function widgetIn(data: Bundle | undefined): string | undefined {
  return data?.[OWN_OUTPUT] ? (data[WIDGET] as { model_id?: string })?.model_id : undefined;
}

export function pictureIn(data: Bundle): string | undefined {
  const stored = data["image/png"] as string | string[] | undefined;
  return stills.get(widgetIn(data) ?? "")?.picture ?? (stored && [stored].flat().join(""));
}

/** A picture is asked for once its screen has been left alone, so a restart finds it here. */
export function followScreens(): void {
  let timer: number | undefined;
  document.addEventListener("sampling-workbench:drawn", (event) => {
    const { output, still } = (event as Drawn).detail;
    if (output) outdated.set(output, still);
    clearTimeout(timer);
    timer = setTimeout(fetchStills, IDLE_MS);
  });
}

function fetchStills(): Promise<unknown> {
  for (const [output, still] of outdated) {
    const fetched = still().then((found) => stills.set(output, found));
    const limited = Promise.race([fetched, new Promise((end) => setTimeout(end, PATIENCE_MS))]);
    pending.add(limited);
    void limited.finally(() => pending.delete(limited));
  }
  outdated.clear();
  return Promise.allSettled(pending);
}

export function savePresentPictures({ context }: NotebookPanel): void {
  const { model } = context;
  const [save, toJSON] = [context.save.bind(context), model.toJSON.bind(model)];
  context.save = () => fetchStills().then(save);
  model.toJSON = () => {
    const notebook = toJSON() as { cells: { outputs?: { data?: Bundle }[] }[] };
    for (const output of notebook.cells.flatMap((cell) => cell.outputs ?? [])) {
      const still = stills.get(widgetIn(output.data) ?? "");
      if (still)
        output.data = { ...output.data, "image/png": still.picture, "text/plain": still.text };
    }
    return notebook as ReturnType<typeof toJSON>;
  };
}
