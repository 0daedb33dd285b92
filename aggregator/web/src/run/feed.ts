// Keeps one run and its curves up to date.

import { create } from "@bufbuild/protobuf";
import { batch, signal } from "@preact/signals";
import { useEffect, useRef } from "preact/hooks";

import { api, bounded, reason } from "../api/client";
import { pause, whileVisible } from "../api/pacing";
import { RunSchema, type Run } from "../api/types";
import { param } from "../state/router";
import { matching, MAX_DRAWN } from "./selection";
import { isThinned, merge, type Series } from "./series";

/** Enough for a first picture of each curve. Those that come on the screen are then read whole. */
const SKETCH_POINTS = 500;
/** Twice what the server keeps. Past it a curve is read again, as the server has thinned it. */
const MAX_POINTS = 40_000;
/** An ended run can still be restarted. */
const ENDED_SECONDS = 5;

/** The run that an id or a name stands for, with the list of its curves. */
export async function lookUp(run: string, stop?: AbortSignal): Promise<Run> {
  return (await api.getCurves({ run, runOnly: true }, bounded(stop))).run ?? create(RunSchema);
}

export class Feed {
  readonly run = signal<Run | undefined>(undefined);
  readonly curves = signal<Series[]>([]);
  readonly error = signal<string | undefined>(undefined);

  /** The curves that somebody has looked at, and those that have points missing. */
  readonly #seen = new Set<string>();
  readonly #sketched = new Set<string>();

  constructor(readonly id: string) {}

  see(name: string): void {
    this.#seen.add(name);
  }

  async follow(seconds: number, stop: AbortSignal): Promise<void> {
    do {
      try {
        await this.#readNew(stop);
        await this.#fillIn(stop);
      } catch (error) {
        if (!stop.aborted) this.error.value = reason(error);
      }
    } while (await pause(this.#isLive() ? seconds : ENDED_SECONDS, stop));
  }

  #isLive(): boolean {
    return (
      this.error.peek() === undefined &&
      (this.run.peek()?.endTime === undefined || this.#sketched.size > 0)
    );
  }

  async #readNew(stop: AbortSignal): Promise<void> {
    const [before, known] = [this.curves.peek(), this.run.peek()];
    // After an error, the known run may list a curve that the server has dropped.
    const listing =
      known && this.error.peek() === undefined ? known : await lookUp(known?.id ?? this.id, stop);
    const names = matching(listing, param("curve")).slice(0, MAX_DRAWN);
    const after = new Map(
      before.filter(({ name }) => names.includes(name)).map((it) => [it.name, it]),
    );
    const request = {
      run: listing.id,
      names,
      runOnly: names.length === 0,
      maxPoints: SKETCH_POINTS,
      knownCounts: Object.fromEntries([...after].map(([name, { count }]) => [name, BigInt(count)])),
    };
    const { run, curves } = await api.getCurves(request, bounded(stop));
    if (stop.aborted) return;
    for (const curve of curves) {
      const series = merge(after.get(curve.name), curve);
      if (isThinned(curve) || series.index.length > MAX_POINTS) this.#sketched.add(curve.name);
      after.set(curve.name, series);
    }
    for (const name of this.#sketched) if (!after.has(name)) this.#sketched.delete(name);
    batch(() => {
      this.run.value = run;
      this.error.value = undefined;
      if (curves.length > 0 || after.size < before.length) this.curves.value = [...after.values()];
    });
  }

  /** One at a time, as a whole curve is a large reply. */
  async #fillIn(stop: AbortSignal): Promise<void> {
    for (const name of [...this.#sketched].filter((it) => this.#seen.has(it))) {
      const request = { run: this.run.peek()?.id, names: [name] };
      const [whole] = (await api.getCurves(request, bounded(stop))).curves;
      this.#sketched.delete(name);
      this.curves.value = this.curves
        .peek()
        .map((it) => (whole?.name === it.name ? merge(undefined, whole) : it));
    }
  }
}

/** A feed for each id, which lasts for as long as the id is listed. */
export function useFeeds(ids: string[]): Feed[] {
  const kept = useRef<Feed[]>([]);
  const feeds = ids.map((id) => kept.current.find((feed) => feed.id === id) ?? new Feed(id));
  kept.current = feeds;
  useEffect(
    () =>
      whileVisible(async (stop) => {
        // Each reply redraws the charts of all the runs.
        const seconds = Math.max(feeds.length / 2, 1);
        await Promise.all(feeds.map((feed) => feed.follow(seconds, stop)));
      }),
    [ids.join(), param("curve")],
  );
  return feeds;
}
