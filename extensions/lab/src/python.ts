/** The Python that the plugin writes and runs. */

import type { ServiceManager } from "@jupyterlab/services";

/** Quote any text as a Python string that stays on one line and hides no character. */
export function literal(text: string): string {
  return JSON.stringify(text).replace(
    /[\p{C}\p{Zl}\p{Zp}]/gu,
    (character) => `\\U${character.codePointAt(0)?.toString(16).padStart(8, "0")}`,
  );
}

/** The cell that shows a workbench, on a file beside the notebook if one is named. */
export function starterCode(file?: string): string {
  const source = file === undefined ? "" : literal(`./${file}`);
  return `import workbench as wb\n\nbench = wb.Workbench(${source})\nbench`;
}

export async function pythonKernel(services: ServiceManager.IManager) {
  await services.kernelspecs.ready;
  const specs = services.kernelspecs.specs;
  const all = specs?.kernelspecs ?? {};
  const spec = [all[specs?.default ?? ""], ...Object.values(all)].find(
    (candidate) => candidate?.language === "python",
  );
  if (!spec) throw new Error("This Jupyter has no Python kernel.");
  return { name: spec.name, display_name: spec.display_name, language: spec.language };
}
