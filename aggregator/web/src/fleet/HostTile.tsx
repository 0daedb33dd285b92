// The dense grid: a tile for each host, and a cell for each GPU.

import "./grid.css";

import type { VNode } from "preact";

import { GpuState, type Gpu, type Host } from "../api/types";
import { fleet } from "../state/fleet";
import { hostPath } from "../state/routes";
import { t } from "../text";
import { Icon } from "../ui/Icon";
import { useDerived, useRow } from "../ui/screen";
import { Age } from "../ui/words";
import { STATES, stateWord } from "./filter";
import { models, type Shown } from "./HostRow";
import { hostState, isOffline } from "./HostState";

/** In quarters, so that most readings change nothing on the page. */
function level({ state, reading }: Gpu): string {
  const load = reading?.utilizationPercent;
  return state === GpuState.BUSY && load !== undefined ? `level-${Math.round(load / 25)}` : "";
}

export function HostTile({ row, passes }: Shown): VNode {
  const [ref, host] = useRow<Host, HTMLAnchorElement>(row);
  const free = host.gpus.filter(({ state }) => state === GpuState.FREE).length;
  const about = [
    host.name,
    host.online && !host.paused ? t.chip(free, host.gpus.length) : hostState(host),
    models(host),
    host.users.map(({ name }) => name ?? t.unknownUser).join(", "),
  ];
  return (
    <a ref={ref} class="tile" href={hostPath(host.name)} title={about.filter(Boolean).join(" · ")}>
      <span class={isOffline(host) ? "name fault" : "name"}>
        {isOffline(host) && <Icon name="cross" />}
        <span class="clip-start">
          <bdi>{host.name}</bdi>
        </span>
      </span>
      <span class="cells">
        {host.online ? (
          host.gpus.map((gpu, at) => (
            <i
              class={`cell ${stateWord(gpu.state)} ${level(gpu)} ${passes[at] === "0" ? "out" : ""}`}
            />
          ))
        ) : host.readTime === undefined ? (
          hostState(host)
        ) : (
          <Age time={host.readTime} ago />
        )}
      </span>
    </a>
  );
}

export function GridLegend(): VNode {
  // A fleet with no Slurm has no need of a word for it.
  const absent = useDerived(() => {
    const { heldGpus, claimedGpus, allocatedGpus, prohibitedGpus } = fleet.summary.value ?? {};
    return [
      !heldGpus && GpuState.HELD,
      !claimedGpus && GpuState.CLAIMED,
      !allocatedGpus && GpuState.ALLOCATED,
      !prohibitedGpus && GpuState.PROHIBITED,
    ];
  });
  return (
    <p class="grid-legend muted">
      {STATES.filter((state) => !absent.includes(state)).map((state) => (
        <span>
          <i class={`cell ${stateWord(state)} ${state === GpuState.BUSY ? "level-3" : ""}`} />
          {t.gpuStates[state]}
        </span>
      ))}
    </p>
  );
}
