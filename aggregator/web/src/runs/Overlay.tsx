import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { Swatch } from "../chart/Legend";
import { Curves, type Picked } from "../run/Curves";
import { useFeeds, type Feed } from "../run/feed";
import { LogExcerpt } from "../run/Log";
import { runPath } from "../state/routes";
import { t } from "../text";
import { runArguments, runName } from "../text/names";
import { Icon } from "../ui/Icon";
import { Prose } from "../ui/words";
import { setTicked } from "./ticks";

export function Overlay({ ids }: { ids: string[] }): VNode {
  const feeds = useFeeds(ids);
  const [point, setPoint] = useState<Picked | undefined>(undefined);
  const members = (
    <>
      <ul class="overlaid">
        {feeds.map((feed, at) => (
          <Member key={feed.id} feed={feed} colour={at} />
        ))}
      </ul>
      {feeds.map((feed) => (
        <Notes key={feed.id} feed={feed} />
      ))}
    </>
  );
  return (
    <div class="overlay">
      <Curves
        title={t.overlayOf(ids.length)}
        feeds={feeds}
        isOverlay
        onPick={setPoint}
        above={members}
      >
        {point && (
          <LogExcerpt point={point} closeText={t.close} onClose={() => setPoint(undefined)} />
        )}
      </Curves>
    </div>
  );
}

function Member({ feed, colour }: { feed: Feed; colour: number }): VNode {
  const run = feed.run.value;
  const trouble =
    feed.error.value ??
    (run?.latest.length === 0 ? (run.noCurveReason ?? t.noCurveYet) : undefined);
  return (
    <li>
      <Swatch colour={colour} />
      <a href={runPath(feed.id)} class="plain">
        <strong>{run && runName(run)}</strong> {feed.id}
      </a>
      <span class="muted clip" title={trouble}>
        {trouble ?? (run && (runArguments(run) || run.host))}
      </span>
      <button
        type="button"
        class="bare"
        title={t.untick(feed.id)}
        onClick={() => setTicked(feed.id, false)}
      >
        <Icon name="cross" />
      </button>
    </li>
  );
}

/** The run's own page has the rest. */
function Notes({ feed }: { feed: Feed }): VNode | null {
  const [first, ...rest] = feed.run.value?.notes ?? [];
  if (first === undefined) return null;
  return (
    <p class="muted">
      {feed.id}: <Prose text={first} /> {rest.length > 0 && `(+${rest.length})`}
    </p>
  );
}
