import type { ReadonlySignal } from "@preact/signals";
import type { VNode } from "preact";
import { useState } from "preact/hooks";

import type { Run } from "../api/types";
import { fleet } from "../state/fleet";
import { hostPath, runPath } from "../state/routes";
import { t } from "../text";
import { plain } from "../text/harmless";
import { runArguments, runName } from "../text/names";
import { DASH, indexes } from "../text/units";
import { Cells, PAGE, ShowMore, Table, type Column } from "../ui/blocks";
import { useRow } from "../ui/screen";
import { Age } from "../ui/words";
import { Headline, ProgressBar, RunTag } from "./parts";
import { MAX_TICKED, setTicked, ticked } from "./ticks";

const COLUMNS: Column[] = [
  [t.run, "wide lead"],
  [t.user, "w-m obvious"],
  [t.host, "w-m obvious"],
  [t.gpus, "w-xs optional"],
  [t.state, "w-l obvious"],
  [t.latest, "w-ml obvious"],
  [t.progress, "w-l obvious double"],
  [t.started, "w-m number optional"],
];

export function RunTable({ ids, canTick = false }: { ids: string[]; canTick?: boolean }): VNode {
  const [shown, setShown] = useState(PAGE);
  return (
    <>
      <Table columns={COLUMNS}>
        {ids.slice(0, shown).map((id) => {
          const row = fleet.runs.get(id);
          return row && <Row key={id} row={row} canTick={canTick} />;
        })}
      </Table>
      {ids.length > shown && <ShowMore onClick={() => setShown(shown + PAGE)} />}
    </>
  );
}

function Row({ row, canTick }: { row: ReadonlySignal<Run>; canTick: boolean }): VNode {
  const [ref, run] = useRow<Run, HTMLTableRowElement>(row);
  const about = plain(run.command ?? run.log ?? "");
  return (
    <tr ref={ref}>
      <Cells
        columns={COLUMNS}
        cells={[
          <span class="run-name">
            {canTick && <Tick id={run.id} />}
            <a href={runPath(run.id)} class="clip" title={about}>
              <strong>{runName(run)}</strong> <span class="muted">{run.id}</span>{" "}
              {run.notes[0] && (
                <span class="muted" title={plain(run.notes[0])}>
                  ({t.hasNote}){" "}
                </span>
              )}
              <span class="muted arguments">{runArguments(run)}</span>
            </a>
          </span>,
          run.user ?? DASH,
          <a href={hostPath(run.host)} class="plain">
            {run.host}
            {run.nodes.length > 1 && `+${run.nodes.length - 1}`}
            {run.fromSlurm && <span class="muted"> Slurm</span>}
          </a>,
          indexes(run.gpus),
          <RunTag run={run} />,
          <Headline run={run} />,
          <ProgressBar run={run} />,
          <Age time={run.startTime} ago />,
        ]}
      />
    </tr>
  );
}

function Tick({ id }: { id: string }): VNode {
  const all = ticked();
  return (
    <input
      type="checkbox"
      aria-label={t.overlay(id)}
      checked={all.includes(id)}
      disabled={all.length >= MAX_TICKED && !all.includes(id)}
      onChange={(event) => setTicked(id, event.currentTarget.checked)}
    />
  );
}
