/** Copies the course, which comes with the Python package, to where the file browser can see it. */

import { PathExt } from "@jupyterlab/coreutils";
import type { ServiceManager } from "@jupyterlab/services";
import { literal, pythonKernel } from "./python";

const FOLDER = "workbench-lessons";
const FIRST_LESSON = "01-tour.ipynb";

/** Add whichever lessons are missing, and return the path of the first. */
export async function copyLessons(
  services: ServiceManager.IManager,
  folder: string,
  solutions: boolean,
): Promise<string> {
  const parent = PathExt.basename(folder) === FOLDER ? PathExt.dirname(folder) : folder;
  const session = await services.sessions.startNew({
    path: PathExt.join(parent, `${FOLDER}-${Date.now()}`), // a kernel starts beside its path
    name: FOLDER,
    type: "task",
    kernel: { name: (await pythonKernel(services)).name },
  });
  try {
    await session.kernel?.info;
    const call = `copy_lessons(${literal(FOLDER)}, solutions=${solutions ? "True" : "False"})`;
    const code = `from workbench.course import copy_lessons; ${call}`;
    const reply = await session.kernel?.requestExecute({ code }).done;
    if (reply?.content.status === "error") {
      throw new Error(`${reply.content.ename}: ${reply.content.evalue}`);
    }
  } finally {
    await session.shutdown();
  }
  return PathExt.join(parent, FOLDER, FIRST_LESSON);
}
