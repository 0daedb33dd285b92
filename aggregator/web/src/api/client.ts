import { Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcWebTransport } from "@connectrpc/connect-web";

import { t } from "../text";
import { addSession } from "./session";
import { FleetService } from "./types";

const withSession: Interceptor = (next) => (request) => {
  addSession(request.header);
  return next(request);
};

export const api = createClient(
  FleetService,
  createGrpcWebTransport({ baseUrl: "/", interceptors: [withSession] }),
);

/** For a call that is not a stream. The server itself waits up to 20 s for a host. */
export function bounded(signal?: AbortSignal): { signal?: AbortSignal; timeoutMs: number } {
  return { signal, timeoutMs: 30_000 };
}

export function hasCode(error: unknown, ...codes: Code[]): boolean {
  return codes.includes(ConnectError.from(error).code);
}

/** Why a call failed, in the server's words if it answered. */
export function reason(error: unknown): string {
  const isSilence = hasCode(error, Code.Unknown, Code.Canceled, Code.DeadlineExceeded);
  return isSilence ? t.noAnswer : ConnectError.from(error).rawMessage;
}
