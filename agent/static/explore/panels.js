// The ways to draw a slice. Each has a `name`, the `fields` that it reads, `suits`, and `draw`, which gives
// the `questions` behind it, its headline `figures`, its `chart` and its `table`.
import { chart } from "./chart.js";
import { histogram } from "./distribution.js";
import { map } from "./map.js";
import { percentiles } from "./percentiles.js";

export const PANELS = { chart, percentiles, histogram, map };
