// When the request that follows a redirect cannot connect, fetch fails exactly
// as if the first one had not. Only Node's diagnostics tell the two apart.

interface Headed {
  request: { method: string };
  response: { statusCode: number };
}

interface Node {
  getBuiltinModule?(name: "node:diagnostics_channel"): { subscribe(channel: string, listener: (event: Headed) => void): void };
}

let watching: boolean | undefined;
let redirectedWrites = 0;

function watch(): boolean {
  const channels = (globalThis as { process?: Node }).process?.getBuiltinModule?.("node:diagnostics_channel");
  channels?.subscribe("undici:request:headers", ({ request, response }) => {
    if (response.statusCode >= 300 && response.statusCode < 400 && request.method !== "GET") redirectedWrites++;
  });
  return channels !== undefined;
}

/** Returns a function that says whether any write in this process may have been redirected since this call. */
export function watchRedirects(): () => boolean {
  watching ??= watch();
  const before = redirectedWrites;
  return () => !watching || redirectedWrites > before;
}
