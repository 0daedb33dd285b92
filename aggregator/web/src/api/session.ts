// This window's login. Its secret is kept in the origin's storage, which other ports cannot read.
//
// A window keeps the session that it was loaded with. When another window logs in or out, this one
// loads afresh, so it never shows one person's data while it acts as another.

const HEADER = "gpuwatch-session";
const KEY = "session";
const PATIENCE_MS = 5000;

let secret = stored();

export function addSession(headers: Headers): void {
  if (secret !== null) headers.set(HEADER, secret);
}

/** Trades the ticket that a login has left in the address for a session. */
export async function openSession(): Promise<void> {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket !== null) {
    const view = new URL(location.href);
    view.hash = "";
    history.replaceState(null, "", view);
    const started = await post("/session", new URLSearchParams({ ticket }), 30_000);
    if (started !== undefined) store((secret = started));
  }
  const known = stored();
  const reloadIfChanged = () => stored() !== known && location.reload();
  addEventListener("storage", reloadIfChanged);
  // A page that comes back by the Back button has missed those events.
  addEventListener("pageshow", reloadIfChanged);
}

export async function logOut(): Promise<void> {
  // The other windows close their streams at once, which frees a connection for the request.
  store(null);
  await post("/logout", null, PATIENCE_MS);
  location.replace("/");
}

async function post(
  path: string,
  body: URLSearchParams | null,
  ms: number,
): Promise<string | undefined> {
  const headers = new Headers();
  addSession(headers);
  try {
    const signal = AbortSignal.timeout(ms);
    const reply = await fetch(path, { method: "POST", headers, body, signal, keepalive: true });
    return reply.ok ? await reply.text() : undefined;
  } catch (error) {
    console.warn(error);
    return undefined;
  }
}

/** Storage can be forbidden. A login then lasts until the page is loaded again. */
function stored(): string | null {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

function store(session: string | null): void {
  try {
    if (session === null) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, session);
  } catch (error) {
    console.warn(error);
  }
}
