// The columns of `aggregator curves --csv`, after the run's id.

import type { Curve, Point } from "../api/types";
import { textCell, timeCell } from "../text/cells";

export const HEADINGS = "run,name,index,step,epoch,time,value\n";

export function rows(run: string, { name, points }: Curve): string {
  const start = `${textCell(run)},${textCell(name)}`;
  const row = ({ index, step, epoch, time, value }: Point) => {
    const number = String(value).toLowerCase().replace("infinity", "inf");
    return `${[start, index, step, epoch, timeCell(time), number].join(",")}\n`;
  };
  return points.map(row).join("");
}
