import type { IncomingMessage } from "node:http";

type Part = string | number | null | undefined;

/** Whom a request is from, as the application has verified. A part that is null or undefined is left out. */
export interface Identity {
  person?: Part;
  application?: Part;
  tier?: Part;
  values?: Record<string, Part>;
}

/** The body for /v1/decide. */
export function question(req: IncomingMessage & { originalUrl?: string }, identity: Identity | null | undefined, category: string | undefined): string {
  const { person, application, tier, values = {}, ...unknown } = identity ?? {};
  if (Object.keys(unknown).length > 0) {
    throw new TypeError(`identify may give person, application, tier and values, but not ${Object.keys(unknown).join(", ")}`);
  }
  return JSON.stringify({
    identify: true, begin: true, wait: true, heartbeat: true,
    method: req.method,
    path: text(req.originalUrl ?? req.url ?? "/"), // a router takes its own prefix off url
    address: peer(req),
    headers: headers(req),
    category,
    ...texts({ person, application, tier }),
    values: texts(values),
  });
}

/** A peer on a Unix socket is on this machine. A TCP connection that has been reset has no peer either, and must not pass for one. */
function peer({ socket }: IncomingMessage): string {
  return socket.remoteAddress ?? (socket.localAddress || socket.destroyed ? "" : "127.0.0.1");
}

function headers({ rawHeaders }: IncomingMessage): Record<string, string[]> {
  const all = Object.create(null) as Record<string, string[]>;
  for (let i = 0; i < rawHeaders.length; i += 2) {
    (all[(rawHeaders[i] ?? "").toLowerCase()] ??= []).push(text(rawHeaders[i + 1] ?? ""));
  }
  return all;
}

/** Node gives each byte as a character. */
function text(bytes: string): string {
  return /[\x80-\xff]/.test(bytes) ? Buffer.from(bytes, "latin1").toString() : bytes;
}

function texts(parts: Record<string, Part>): Record<string, string> {
  return Object.fromEntries(Object.entries(parts).flatMap(([name, part]) => (part === null || part === undefined ? [] : [[name, String(part)]])));
}
