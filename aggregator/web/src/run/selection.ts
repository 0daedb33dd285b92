// Which of a run's curves are fetched, as it may have thousands.

import type { LatestValue, Run } from "../api/types";
import { hasWords } from "../text/search";

export const MAX_DRAWN = 40;
/** The most that the server keeps of a curve. */
const STORED_POINTS = 20_000;
const GROUP_POINTS = 300_000;

/** The names of the curves that match, in the server's order. */
export function matching({ latest }: Run, query: string): string[] {
  return latest
    .filter(({ name }) => hasWords(query, [name]))
    .sort((a, b) => a.rank - b.rank)
    .map(({ name }) => name);
}

/** The names, in groups that are each small enough for one reply. */
export function groups(curves: LatestValue[]): string[][] {
  const all: string[][] = [];
  let room = -1;
  for (const { name, count } of curves) {
    const points = Math.min(Number(count), STORED_POINTS);
    if (points > room) {
      all.push([]);
      room = GROUP_POINTS;
    }
    all.at(-1)?.push(name);
    room -= points;
  }
  return all;
}
