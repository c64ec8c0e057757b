/** What one answer says of its limit. Times are milliseconds. */
export interface Reading {
  limit: number;
  remaining: number;
  reset: number;
  /** It has no rate limit headers, and a status below 500. */
  silent: boolean;
  /** It says what remains. */
  paced: boolean;
  refused: boolean;
  /** The limit is 0, so no wait will help. */
  closed: boolean;
  /** 0 if it gives none. */
  wait: number;
}

export const noAnswer: Readonly<Reading> = {
  limit: 0, remaining: 0, reset: 0, silent: false, paced: false, refused: false, closed: false, wait: 0,
};

// A Reset from here up is a time and not a wait. No window is three years long.
const epochSeconds = 1e8;
const epochMilliseconds = 1e11;

// A number may be followed by more items or by parameters, as in Envoy's "5, 5;w=1".
const numberSyntax = /^\s*(\d+(?:\.\d+)?)\s*(?:[,;]|$)/;
// An item of a structured list: a name, quoted or bare, and its parameters.
const itemSyntax = /(?:"((?:[^"\\]|\\.)*)"|([^\s,;"]+))((?:;(?:"(?:[^"\\]|\\.)*"|[^,;"])*)*)/g;
const parameterSyntax = /(?:^|[,;])\s*([a-z]+)=(\d+(?:\.\d+)?)/g;
const durationSyntax = /^(?:([\d.]+)h)?(?:([\d.]+)m)?(?:([\d.]+)s)?(?:([\d.]+)ms)?$/;
// Date.parse makes a date of almost anything, even "-1".
const dateSyntax = /^[A-Z][a-z]+, .* GMT$|^\d{4}-\d\d-\d\dT.*(?:Z|[+-]\d\d:\d\d)$/;
// HTTP's oldest form of date names no zone, and means GMT.
const asctimeSyntax = /^[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \d{4}$/;
// A real field is under a tenth of this, and the patterns stay quick on it.
const longestField = 4096;

type Text = string | null | undefined;

interface Fields {
  limit?: Text;
  remaining?: Text;
  reset?: Text;
}

/** The number that text starts with, or -1. */
function number(text: Text): number {
  return Number(numberSyntax.exec(text ?? "")?.[1] ?? -1);
}

function date(text: Text): number | undefined {
  if (text && asctimeSyntax.test(text)) return Date.parse(`${text} GMT`) || undefined;
  const time = text && dateSyntax.test(text) ? Date.parse(text) : NaN;
  return Number.isNaN(time) ? undefined : time;
}

const whole = (n: number): number => Math.floor(Math.max(n, 0));
const milliseconds = (n: number): number => Math.round(Math.max(n, 0));

export function read(status: number, headers: Headers, ourNow: number): Reading {
  // Times are measured against the server's own clock, which may not agree with ours.
  const now = date(headers.get("Date")) ?? ourNow;
  const r = { ...noAnswer };
  let resetIsTime = false;
  const cached = number(headers.get("Age")) > 0 || headers.has("X-From-Cache");
  const f = dialect(headers);
  if (number(f.remaining) < 0) {
    r.silent = status < 500;
  } else if (!cached) {
    r.paced = true;
    r.closed = number(f.limit) === 0;
    r.limit = whole(number(f.limit));
    r.remaining = whole(number(f.remaining));
    [r.reset, resetIsTime] = reset(f.reset, now);
  }

  const told = retryAfter(headers, now);
  // GitHub refuses with 403, and gives its Reset as a time. Without that sign, a
  // 403 with nothing remaining is a forbidden request that spent the last of the budget.
  const spent = r.paced && r.remaining === 0;
  r.refused = status === 429 || (status === 403 && (told !== undefined || (spent && resetIsTime)));
  r.wait = told ?? (r.refused && spent ? r.reset : 0);
  return r;
}

/** The fields of the first dialect that the headers have. */
function dialect(headers: Headers): Fields {
  for (const prefix of ["X-RateLimit-", "RateLimit-", "X-Rate-Limit-"]) {
    for (const suffix of ["", "-Requests"]) {
      const field = (name: string): Text => headers.get(prefix + name + suffix);
      if (number(field("Remaining")) >= 0) {
        return { limit: field("Limit"), remaining: field("Remaining"), reset: field("Reset-After") ?? field("Reset") };
      }
    }
  }
  const [used, size] = (headers.get("X-Shopify-Shop-Api-Call-Limit") ?? "").split("/");
  if (number(used) >= 0 && number(size) >= 0) {
    return { limit: size, remaining: String(whole(number(size) - number(used))) };
  }
  const list = (name: string): string => (headers.get(name) ?? "").slice(0, longestField);
  return ietf(list("RateLimit"), list("RateLimit-Policy"));
}

/**
 * Reads the RateLimit field of draft 7, and the lists of later drafts, of which
 * it takes the item with the least remaining and then the longest wait.
 */
function ietf(state: string, policy: string): Fields {
  const flat = parameters(state);
  if (flat.has("remaining")) {
    return { limit: flat.get("limit"), remaining: flat.get("remaining"), reset: flat.get("reset") };
  }
  const items = (list: string): [Text, Map<Text, Text>][] =>
    [...list.matchAll(itemSyntax)].map((m) => [m[1] ?? m[2], parameters(m[3] ?? "")]);
  const policies = new Map(items(policy));
  const all = items(state)
    .map(([name, p]) => ({ limit: policies.get(name)?.get("q"), remaining: p.get("r") ?? p.get("a"), reset: p.get("t") ?? p.get("w") }))
    .filter((f) => f.remaining !== undefined)
    .sort((a, b) => number(a.remaining) - number(b.remaining) || number(b.reset) - number(a.reset));
  return all[0] ?? {};
}

function parameters(text: string): Map<Text, Text> {
  return new Map([...text.matchAll(parameterSyntax)].map((m) => [m[1], m[2]]));
}

/** Reads a wait in seconds or as "4m30s", or a time. */
function reset(text: Text, now: number): [wait: number, isTime: boolean] {
  const n = number(text);
  const time = n >= epochMilliseconds ? n : n >= epochSeconds ? n * 1000 : date(text);
  if (time !== undefined) return [milliseconds(time - now), true];
  if (n >= 0) return [milliseconds(n * 1000), false];
  const parts = durationSyntax.exec(text ?? "");
  const total = [3_600_000, 60_000, 1000, 1].reduce((sum, unit, i) => sum + unit * Number(parts?.[i + 1] ?? 0), 0);
  return [milliseconds(total || 0), false];
}

function retryAfter(headers: Headers, now: number): number | undefined {
  const fine = number(headers.get("Retry-After-Ms"));
  if (fine >= 0) return milliseconds(fine);
  const text = headers.get("Retry-After");
  if (number(text) >= 0) return milliseconds(number(text) * 1000);
  const time = date(text);
  return time === undefined ? undefined : milliseconds(time - now);
}
