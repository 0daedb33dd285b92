import type { VNode } from "preact";

import { param } from "../state/router";
import { t } from "../text";
import { Notice } from "../ui/blocks";
import { Icon } from "../ui/Icon";
import { Prose } from "../ui/words";

/** A plain form, so that the token goes to the server and no script keeps it. */
export function Login(): VNode {
  return (
    <main class="login">
      <form class="panel" method="post" action="/login">
        <h1 class="brand">
          <Icon name="logo" />
          gpuwatch
        </h1>
        <p class="muted">
          <Prose text={t.loginHelp} />
        </p>
        {param("login") === "failed" && <Notice tone="fault" title={t.loginFailed} />}
        <label>
          {t.token}
          <input name="token" type="password" autocomplete="current-password" required autofocus />
        </label>
        <button class="primary">{t.logIn}</button>
      </form>
    </main>
  );
}
