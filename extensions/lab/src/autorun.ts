/**
 * Runs the cell that shows a workbench as soon as its notebook opens.
 *
 * A notebook cannot ask for this itself, or a downloaded one could run code. The request comes from
 * the `workbench` command or from this plugin, and names the exact code that may run.
 */

import { PageConfig } from "@jupyterlab/coreutils";
import { NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import type { Kernel } from "@jupyterlab/services";

interface Starter {
  path: string;
  code: string;
}

const storageKey = (path: string) => `sampling-workbench:run:${path}`;

/** The request goes through storage, because Notebook 7 opens each notebook in its own tab. */
export function runWhenOpened({ path, code }: Starter): void {
  localStorage.setItem(storageKey(path), code);
}

export async function runIfRequested(panel: NotebookPanel): Promise<void> {
  const { content, context, sessionContext } = panel;
  await Promise.all([context.ready, panel.revealed, sessionContext.ready]);
  if (panel.isDisposed) return; // Notebook 7 makes one in the tab of its file browser, too
  const code = takeRequest(context.path);
  const cell = content.widgets.find(
    ({ model }) => model.type === "code" && model.sharedModel.getSource() === code,
  );
  const kernel = sessionContext.session?.kernel;
  if (cell && kernel && (await isFresh(kernel))) {
    await NotebookActions.runCells(content, [cell], sessionContext);
  }
}

function takeRequest(path: string): string | null {
  const stored = localStorage.getItem(storageKey(path));
  localStorage.removeItem(storageKey(path));
  const launched: Starter | null = JSON.parse(PageConfig.getOption("workbenchStarter") || "null");
  return stored ?? (launched?.path === path ? launched.code : null);
}

/** After a reload the kernel still holds the workbench, and running again would reset it. */
async function isFresh(kernel: Kernel.IKernelConnection): Promise<boolean> {
  const reply = await kernel.requestExecute({ code: "", silent: true }).done;
  return !reply.content.execution_count;
}
