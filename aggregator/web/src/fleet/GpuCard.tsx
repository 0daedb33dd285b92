import "./card.css";

import type { VNode } from "preact";

import { GpuState, type Gpu, type GpuReading } from "../api/types";
import { t } from "../text";
import { plain } from "../text/harmless";
import { jobName, modelName } from "../text/names";
import { celsius, DASH, gibibytes, percent, share, whole } from "../text/units";
import { Bar, Figure } from "../ui/Eased";
import type { IconName } from "../ui/Icon";
import { Tag, type Tone } from "../ui/words";
import { stateWord } from "./filter";
import { READINGS, sparkline } from "./sparkline";

export function GpuCard({ gpu }: { gpu: Gpu }): VNode {
  const { reading } = gpu;
  const { line, area } = sparkline(gpu.sparkline);
  const name = `GPU ${whole(reading?.index)}`;
  const job = gpu.allocation && jobName(gpu.allocation.id, gpu.allocation.name);
  const title = [name, reading?.name && modelName(reading.name), holders(gpu), job, reading?.fault];
  return (
    <li
      class={`card ${stateWord(gpu.state)}`}
      aria-label={name}
      title={title.filter(Boolean).join(" · ")}
    >
      <div>
        <span class="index">{whole(reading?.index)}</span>
        <strong>
          <Figure value={reading?.utilizationPercent} format={percent} />
        </strong>
        <span class="muted">
          <Figure value={reading?.temperatureCelsius} format={celsius} />
        </span>
      </div>
      <svg
        viewBox={`0 0 ${READINGS - 1} 100`}
        preserveAspectRatio="none"
        role="img"
        aria-label={t.sparkline}
      >
        <path class="area" d={area} />
        <path class="line" d={line} />
      </svg>
      <div class="memory">
        <Bar share={share(reading?.memoryUsedBytes, reading?.memoryTotalBytes)} />
        <Memory reading={reading} />
      </div>
      <div>
        <Holders gpu={gpu} />
        {reading?.migEnabled && <span class="muted">MIG</span>}
      </div>
    </li>
  );
}

function Memory({ reading }: { reading: GpuReading | undefined }): VNode {
  const shared = reading?.unifiedMemory ? t.unified : "";
  if (reading?.memoryTotalBytes === undefined) return <span>{shared || DASH}</span>;
  return (
    <span>
      {shared} <Figure value={reading.memoryUsedBytes} format={gibibytes} />/
      {gibibytes(reading.memoryTotalBytes)} GiB
    </span>
  );
}

/** Who has claimed it, or else whose processes it has, or else whom Slurm has given it to. */
function holders({ users, claim, allocation }: Gpu): string {
  const present = users.map(({ name = "?", processes }) => `${plain(name)}×${processes}`);
  return plain(claim?.user ?? "") || present.join(" ") || plain(allocation?.user ?? "");
}

const TAGS: Partial<Record<GpuState, { tone: Tone; icon?: IconName }>> = {
  [GpuState.FREE]: { tone: "good" },
  [GpuState.HELD]: { tone: "warning" },
  [GpuState.CLAIMED]: { tone: "busy" },
  [GpuState.ALLOCATED]: { tone: "busy" },
  [GpuState.PROHIBITED]: { tone: "warning" },
  [GpuState.BROKEN]: { tone: "fault", icon: "cross" },
};

/** A free GPU can still have a process on it, such as a desktop's. */
function Holders({ gpu }: { gpu: Gpu }): VNode {
  const state = t.gpuStates[gpu.state] ?? t.unknown;
  const [who, tag] = [holders(gpu), TAGS[gpu.state]];
  return (
    <span class="who clip">
      {tag && <Tag {...tag}>{state}</Tag>}
      {!tag && (gpu.state !== GpuState.BUSY || !who) && <span class="muted">{state}</span>}
      {who && ` ${who}`}
    </span>
  );
}
