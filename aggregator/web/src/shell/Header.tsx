import type { VNode } from "preact";

import { ActiveCount } from "../alerts/ActiveCount";
import { logOut } from "../api/session";
import { caller } from "../state/connection";
import { theme } from "../state/preferences";
import { route } from "../state/router";
import { t } from "../text";
import { Icon } from "../ui/Icon";
import { Chip } from "./Chip";

const SECTIONS = [
  { path: "/", title: t.fleet, views: ["fleet", "host"] },
  { path: "/runs", title: t.runs, views: ["runs", "run"] },
  { path: "/alerts", title: t.alerts, views: ["alerts"] },
  { path: "/sharing", title: t.sharing, views: ["sharing"] },
  { path: "/usage", title: t.usage, views: ["usage"] },
  { path: "/status", title: t.status, views: ["status"] },
];

const NEXT_THEME = { auto: "light", light: "dark", dark: "auto" } as const;

export function Header(): VNode {
  const who = caller.value;
  return (
    <header class="header">
      <a class="brand" href="/" aria-label="gpuwatch">
        <Icon name="logo" />
        <span>gpuwatch</span>
      </a>
      <nav>
        {SECTIONS.map(({ path, title, views }) => (
          <a href={path} aria-current={views.includes(route.value.view) ? "page" : undefined}>
            {title}
            {path === "/alerts" && <ActiveCount />}
          </a>
        ))}
      </nav>
      <Chip />
      {who && (
        <span class="caller muted">{[...new Set([who.user, t.roles[who.role]])].join(" · ")}</span>
      )}
      <button
        type="button"
        class="bare"
        title={t.themes[theme.value]}
        onClick={() => (theme.value = NEXT_THEME[theme.value])}
      >
        <Icon name={theme.value} />
      </button>
      <button type="button" class="bare" title={t.logOut} onClick={() => void logOut()}>
        <Icon name="leave" />
      </button>
    </header>
  );
}
