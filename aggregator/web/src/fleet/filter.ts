// Which hosts and GPUs a filter lets through.

import { GpuState, type Gpu, type Host, type Run } from "../api/types";
import { byName } from "../state/fleet";
import { hasWords } from "../text/search";

/** As in the address. What is empty does not filter. */
export type Filter = Record<"q" | "user" | "label" | "model" | "state", string>;

export const NO_FILTER: Filter = { q: "", user: "", label: "", model: "", state: "" };

export const STATES = [
  GpuState.FREE,
  GpuState.BUSY,
  GpuState.HELD,
  GpuState.CLAIMED,
  GpuState.ALLOCATED,
  GpuState.PROHIBITED,
  GpuState.BROKEN,
  GpuState.UNKNOWN,
];

export const stateWord = (state: GpuState): string =>
  (GpuState[state] as string | undefined)?.toLowerCase() ?? "unknown";

/**
 * A character for each GPU, "1" if it passes, or `undefined` if the host is not to be shown.
 * Text is also looked for in the commands of `runs`, which are the host's live ones.
 */
export function match(host: Host, runs: Run[], filter: Filter): string | undefined {
  const { q, user, label, model, state } = filter;
  if (label && !host.labels.includes(label)) return undefined;
  const ofHost = [host.name, ...host.labels];
  if (host.gpus.length === 0) {
    return !user && !model && !state && hasWords(q, ofHost) ? "" : undefined;
  }
  const texts = (gpu: Gpu) => [
    ...ofHost,
    gpu.reading?.name,
    ...people(gpu),
    ...runs.filter((run) => run.gpus.includes(gpu.reading?.index ?? -1)).map((run) => run.command),
  ];
  const passes = host.gpus.map(
    (gpu) =>
      (!user || people(gpu).includes(user)) &&
      (!model || gpu.reading?.name === model) &&
      (!state || stateWord(gpu.state) === state) &&
      (!q || hasWords(q, texts(gpu))),
  );
  return passes.includes(true) ? passes.map(Number).join("") : undefined;
}

function people({ users, claim, allocation }: Gpu): (string | undefined)[] {
  return [...users.map(({ name }) => name), claim?.user, allocation?.user];
}

export function distinct(values: (string | undefined)[]): string[] {
  return [...new Set(values)].filter((value) => value !== undefined).sort(byName);
}
