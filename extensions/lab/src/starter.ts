/** Makes a notebook that shows a workbench. */

import { PathExt } from "@jupyterlab/coreutils";
import type { ServiceManager } from "@jupyterlab/services";
import { runWhenOpened } from "./autorun";
import { pythonKernel, starterCode } from "./python";

/** Write a new notebook in `folder`, under a name that is free, and return its path. */
export async function createStarter(
  services: ServiceManager.IManager,
  folder: string,
  file?: string,
): Promise<string> {
  const { contents } = services;
  const kernelspec = await pythonKernel(services);
  const code = starterCode(file);
  const cell = { cell_type: "code", execution_count: null, metadata: {}, outputs: [] };
  const content = {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: { kernelspec },
    cells: [{ ...cell, id: "workbench", source: code }],
  };

  // The server picks the first name and refuses to rename onto a file, so nothing is overwritten.
  const name = await freeName(services, folder, file);
  const untitled = await contents.newUntitled({ path: folder, type: "notebook" });
  await contents.save(untitled.path, { type: "notebook", format: "json", content });
  const { path } = await contents.rename(untitled.path, PathExt.join(folder, name));
  runWhenOpened({ path, code });
  return path;
}

async function freeName(services: ServiceManager.IManager, folder: string, file = "") {
  const entries: { name: string }[] = (await services.contents.get(folder)).content;
  const taken = new Set(entries.map((entry) => entry.name.toLowerCase()));
  const words = file.split(".")[0]?.match(/[A-Za-z0-9_]+/g) ?? [];
  const stem = ["workbench", ...words].join("-").slice(0, 60);
  for (let number = 1; ; number++) {
    const name = `${stem}${number > 1 ? `-${number}` : ""}.ipynb`;
    if (!taken.has(name.toLowerCase())) return name;
  }
}
