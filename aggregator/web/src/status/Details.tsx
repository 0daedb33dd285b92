// Why a host is read as it is, which files were considered, and what is run there.

import type { ReadonlySignal } from "@preact/signals";
import type { VNode } from "preact";

import { api, bounded } from "../api/client";
import { usePoll } from "../api/hooks";
import { Role, type Cost, type Host, type Login, type Search } from "../api/types";
import { caller, isAdmin } from "../state/connection";
import { hostPath } from "../state/routes";
import { t } from "../text";
import { jobName } from "../text/names";
import { plain } from "../text/harmless";
import { DASH, size, whole } from "../text/units";
import { Fact, Placeholder } from "../ui/blocks";
import { Copy, Prose, Tag } from "../ui/words";
import { Actions } from "./Actions";

export function cost(cost: Cost | undefined): string {
  const { cpuPercent, memoryBytes, pollSeconds, pollBytes } = cost ?? {};
  const parts = [
    cpuPercent !== undefined && `${cpuPercent.toFixed(2)}% ${t.cpu}`,
    memoryBytes !== undefined && size(memoryBytes),
    pollSeconds !== undefined && `${whole(pollSeconds * 1000)} ms`,
    pollBytes !== undefined && t.perPoll(size(pollBytes)),
  ];
  return parts.filter(Boolean).join(" · ") || DASH;
}

export function Details({ row }: { row: ReadonlySignal<Host> }): VNode {
  const host = row.value;
  const reasons = [
    [t.lastError, host.lastError],
    [t.gpuSource, host.gpuSourceReason],
    ...[...host.warnings, ...(host.load?.loadErrors ?? [])].map((text) => [t.notes, text]),
  ];
  return (
    <div class="stack">
      <div class="toolbar">
        <a class="button" href={hostPath(host.name)}>
          {t.openHost}
        </a>
        {isAdmin.value && <Actions host={host.name} />}
      </div>
      <dl class="reasons">
        {reasons.map(
          ([title = "", text]) =>
            text && (
              <Fact title={title}>
                <Prose text={text} />
              </Fact>
            ),
        )}
        {host.logins.length > 0 && (
          <Fact title={t.accounts}>
            {host.logins.map((login) => (
              <Account login={login} />
            ))}
          </Fact>
        )}
        <Fact title={t.logCandidates}>
          {caller.value?.role === Role.VIEWER ? (
            <p class="muted">{t.noSearches}</p>
          ) : (
            <Searches host={host.name} />
          )}
        </Fact>
        <Fact title={t.recipes}>
          <Recipes host={host.name} />
        </Fact>
      </dl>
    </div>
  );
}

function Account({ login }: { login: Login }): VNode {
  const state = login.online ? t.online : login.connecting ? t.connecting : t.offline;
  const reasons = [login.error, login.capped, login.modeReason, login.transportReason];
  return (
    <p>
      <strong>{login.name}</strong> {[state, t.modes[login.mode]].filter(Boolean).join(" · ")}{" "}
      <span class="muted">
        <Prose text={reasons.filter(Boolean).join(" · ")} />
      </span>
    </p>
  );
}

function Waiting({ error }: { error: string | undefined }): VNode {
  return error ? (
    <p class="muted">
      <Prose text={error} />
    </p>
  ) : (
    <Placeholder shape="lines" />
  );
}

function Searches({ host }: { host: string }): VNode {
  const { value, error } = usePoll((stop) => api.listSearches({ host }, bounded(stop)), 5, [host]);
  if (error || !value) return <Waiting error={error} />;
  if (value.searches.length === 0) return <p class="muted">{t.noSearches}</p>;
  return (
    <>
      {value.searches.map((search) => (
        <SearchResult search={search} />
      ))}
    </>
  );
}

function SearchResult({ search }: { search: Search }): VNode {
  return (
    <div class="search">
      <p>
        <span class="muted">{subject(search)}</span>{" "}
        <code class="bare">{plain(search.subject)}</code>
      </p>
      {search.candidates.map(({ path, reason, rejection }) => (
        <p>
          {rejection === undefined ? (
            <Tag tone="good">{t.followed}</Tag>
          ) : (
            <Tag tone="quiet">{t.skipped}</Tag>
          )}{" "}
          {plain(path)}{" "}
          <span class="muted">{plain([reason, rejection].filter(Boolean).join(" · "))}</span>
        </p>
      ))}
      {search.noCurveReason && (
        <p>
          <Tag tone="warning">{t.noCurve}</Tag> <Prose text={search.noCurveReason} />
        </p>
      )}
    </div>
  );
}

function Recipes({ host }: { host: string }): VNode {
  const { value, error } = usePoll((stop) => api.getRecipes({ host }, bounded(stop)), 60, [host]);
  if (!value) return <Waiting error={error} />;
  if (value.recipes.length === 0) return <p class="muted">{t.noRecipes}</p>;
  return (
    <>
      {value.recipes.map(({ login, script, censored }) => (
        <details>
          <summary>
            {login}{" "}
            <span class="muted">
              {t.recipesHelp} {censored && t.recipesCensored}
            </span>
          </summary>
          <div class="command script">
            <pre tabIndex={0}>{script}</pre>
            <Copy text={script} />
          </div>
        </details>
      ))}
    </>
  );
}

function subject({ user = DASH, pid, slurmJobId }: Search): string {
  if (pid !== undefined) return `${user} · pid ${pid}`;
  return slurmJobId === undefined ? "--log" : `${user} · ${jobName(slurmJobId)}`;
}
