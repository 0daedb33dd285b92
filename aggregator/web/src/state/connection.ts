// The one stream that every view shares, and whether the server is there.

import { Code } from "@connectrpc/connect";
import { computed, signal } from "@preact/signals";

import { api, bounded, hasCode } from "../api/client";
import { inSlices, isVisible, pause, whenever, whileVisible } from "../api/pacing";
import { Role, type GetCallerResponse } from "../api/types";
import { serverTime, setServerTime, tick } from "./clock";
import { fleet } from "./fleet";

/** The server sends something every 5 s. A dead link may give no error at all. */
const SILENCE_MS = 15_000;
/** Long enough for a round of changes to arrive, so that it is drawn once. */
const GATHER_MS = 100;
const MAX_RETRY_SECONDS = 5;
const GLANCE_SECONDS = 60;

export const contact = signal<"connecting" | "live" | "lost" | "refused">("connecting");
export const caller = signal<GetCallerResponse | undefined>(undefined);
export const isAdmin = computed(() => caller.value?.role === Role.ADMIN);
export const isMember = computed(() => isAdmin.value || caller.value?.role === Role.MEMBER);

/** Back from being hidden, the page shows old data until a snapshot comes. */
export const isBehind = signal(false);

let heardTime: number | undefined;
let commitTimer: number | undefined;

/** When the stream last gave anything. */
export function lastHeard(): number | undefined {
  return heardTime;
}

export function followFleet(): void {
  whileVisible(async (stop) => {
    do tick();
    while (await pause(1, stop));
  });
  whileVisible(stayConnected);
  whenever(() => !isVisible.value, glance);
}

async function stayConnected(stop: AbortSignal): Promise<void> {
  isBehind.value = heardTime !== undefined && serverTime() - heardTime > SILENCE_MS / 1000;
  let wait = 0;
  do {
    const start = performance.now();
    const error = await stream(stop).catch((error: unknown) => error);
    if (stop.aborted) return;
    lose(error);
    const hasLasted = performance.now() - start > MAX_RETRY_SECONDS * 1000;
    wait = hasLasted ? 0.5 : Math.min(wait + 0.5, MAX_RETRY_SECONDS);
    // The jitter keeps a lab's pages from all asking a restarted server at once.
  } while (await pause(wait * (1 + Math.random() / 2), stop));
}

async function stream(stop: AbortSignal): Promise<void> {
  const end = new AbortController();
  const signal = AbortSignal.any([stop, end.signal]);
  const watchdog = (ms: number) => setTimeout(() => end.abort(), ms);
  let timer = watchdog(bounded().timeoutMs);
  const identify = async () => (caller.value = await api.getCaller({}, { signal }));
  const receive = async () => {
    const request = { sparklines: true, brief: true, coalesceSeconds: 1 };
    for await (const { change, time } of inSlices(api.watchFleet(request, { signal }))) {
      clearTimeout(timer);
      timer = watchdog(SILENCE_MS);
      hear((heardTime = time));
      fleet.receive(change);
      commitTimer ??= setTimeout(commit, change.case === "snapshot" ? 0 : GATHER_MS);
    }
  };
  try {
    await Promise.all([receive(), identify()]);
  } finally {
    clearTimeout(timer);
    end.abort();
  }
}

function commit(): void {
  commitTimer = undefined;
  fleet.commit();
  isBehind.value = false;
}

/** A hidden tab has no stream, but its title and icon can still be seen. */
async function glance(stop: AbortSignal): Promise<void> {
  let wait = contact.peek() === "connecting" ? 0 : GLANCE_SECONDS;
  while (await pause(wait, stop)) {
    wait = GLANCE_SECONDS;
    try {
      const { summary, time } = await api.getFleet({}, bounded(stop));
      hear(time);
      fleet.summary.value = summary;
    } catch (error) {
      if (!stop.aborted) lose(error);
    }
  }
}

function hear(time: number): void {
  setServerTime(time);
  contact.value = "live";
}

function lose(error: unknown): void {
  // Once a login has ended, a server that goes away must not bring its data back on screen.
  const isRefused = hasCode(error, Code.Unauthenticated) || contact.peek() === "refused";
  contact.value = isRefused ? "refused" : "lost";
}
