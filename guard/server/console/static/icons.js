// Line icons, on a grid of 24.

import { svg } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  overview: "M4 20V11M10 20V4M16 20v-6M21 20H3",
  decisions: "M3 10h5v4H3zM16 4h5v4h-5zM16 16h5v4h-5zM8 12h4M16 6h-4v12h4",
  approvals: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  sessions: "M4 18a9 9 0 1 1 16 0zM12 14l4-5",
  policy: "M6 3h8l5 5v13H6zM14 3v5h5M9 13h7M9 17h5",
  history: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4l3 2",
  aliases: "M4 8h15l-4-4M20 16H5l4 4",
  allow: "M5 12.5l4.5 4.5L19 7.5",
  step_up: "M12 19V6M6.5 11.5L12 6l5.5 5.5",
  deny: "M6.5 6.5l11 11M17.5 6.5l-11 11",
  warning: "M12 4l9 16H3zM12 10v4M12 17v.2",
  info: `${RING}M12 11v5M12 8v.2`,
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l5 5",
  language: `${RING}M3 12h18M12 3c-4.5 5-4.5 13 0 18 4.5-5 4.5-13 0-18z`,
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  arrow: "M5 12h14M14 7l5 5-5 5",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
