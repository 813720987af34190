import { LabIcon } from "@jupyterlab/ui-components";

/** A seed and two hops, in the colors of the screen. */
export const icon = new LabIcon({
  name: "sampling-workbench:icon",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path d="M4 12l8-5.5 8-3.5M12 6.5l8 4M4 12l8 5.5 8 2.5"
          fill="none" stroke="#8a93a1" stroke-width="1.3"/>
    <circle cx="4" cy="12" r="3.2" fill="#6f7988"/>
    <g fill="#0072b2"><circle cx="12" cy="6.5" r="2.7"/><circle cx="12" cy="17.5" r="2.7"/></g>
    <g fill="#d55e00">
      <circle cx="20" cy="3" r="2.3"/><circle cx="20" cy="10.5" r="2.3"/>
      <circle cx="20" cy="20" r="2.3"/>
    </g>
  </svg>`,
});
