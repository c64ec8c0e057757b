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
  /** The wait for another allowance, such as tokens, that has run out. */
  exhausted: number;
  /** How many calls may be in flight at once, or 0 if it does not say. */
  places: number;
  /** It was refused only for want of a place. */
  full: boolean;
  /** The server's own advice: "true", "false" or none. */
  shouldRetry: string;
}

export const noAnswer: Readonly<Reading> = {
  limit: 0, remaining: 0, reset: 0, silent: false, paced: false, refused: false, closed: false, wait: 0, exhausted: 0,
  places: 0, full: false, shouldRetry: "",
};

// A Reset from here up is a time and not a wait. No window is three years long.
const epochSeconds = 1e8;
const epochMilliseconds = 1e11;
// The unit of a limit in flight, in X-RateLimit-Unit and in the IETF's qu.
const concurrent = "concurrent-requests";
// GitHub asks for this wait after a refusal by a limit that its headers do not describe.
const secondaryWait = 60_000;

// A number may be followed by more items or by parameters, as in Envoy's "5, 5;w=1".
const numberSyntax = /^\s*(\d+(?:\.\d+)?)\s*(?:[,;]|$)/;
// An item of a structured list: a name, quoted or bare, and its parameters.
const itemSyntax = /(?:"((?:[^"\\]|\\.)*)"|([^\s,;"]+))((?:;(?:"(?:[^"\\]|\\.)*"|[^,;"])*)*)/g;
const parameterSyntax = /(?:^|[,;])\s*([a-z]+)=(\d+(?:\.\d+)?)/g;
const unitSyntax = /;\s*qu="?([a-z-]+)/;
// The name of an allowance's Remaining, as in OpenAI's X-RateLimit-Remaining-Tokens
// and Anthropic's Anthropic-RateLimit-Tokens-Remaining.
const allowanceSyntax = /^(.*rate-?limit-)(?:remaining(-.+)|(.+-)remaining)$/;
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
  } else if (!cached && headers.get("X-RateLimit-Unit") === concurrent && number(f.limit) >= 1) {
    r.limit = r.places = whole(number(f.limit));
    r.full = number(f.remaining) === 0;
  } else if (!cached) {
    r.paced = true;
    r.closed = number(f.limit) === 0;
    r.limit = whole(number(f.limit));
    r.remaining = whole(number(f.remaining));
    [r.reset, resetIsTime] = reset(f.reset, now);
  }

  if (!cached) r.exhausted = exhausted(headers, now);
  if (!cached && r.places === 0) [r.places, r.full] = listedPlaces(headers);
  r.shouldRetry = (headers.get("Stripe-Should-Retry") ?? headers.get("X-Should-Retry") ?? "").toLowerCase();

  const told = retryAfter(headers, now);
  // GitHub refuses with 403, and gives its Reset as a time. Without that sign, a
  // 403 with nothing remaining is a forbidden request that spent the last of the budget.
  const spent = r.paced && r.remaining === 0;
  r.refused = status === 429 || (status === 403 && (told !== undefined || (spent && resetIsTime)));
  r.full &&= r.refused && r.places > 0 && !spent && r.exhausted === 0;
  if (!r.refused || told !== undefined) r.wait = told ?? 0;
  else if (spent) r.wait = Math.max(r.reset, r.exhausted);
  else if (r.exhausted > 0) r.wait = r.exhausted;
  else if ((r.paced && (resetIsTime || !f.reset)) || headers.has("X-GitHub-Request-Id")) r.wait = secondaryWait;
  return r;
}

/** The longest Reset of the named allowances with nothing remaining. */
function exhausted(headers: Headers, now: number): number {
  // Places in flight come back when a call ends, and not at a time.
  const resets = items(headers).filter((item) => item.unit !== concurrent && number(item.remaining) === 0).map((item) => item.reset);
  headers.forEach((value, name) => {
    const m = number(value) === 0 && allowanceSyntax.exec(name);
    if (m) resets.push(headers.get(`${m[1] ?? ""}${m[3] ?? ""}reset${m[2] ?? ""}`));
  });
  return Math.max(0, ...resets.map((text) => reset(text, now)[0]));
}

/** The lowest limit in flight in RateLimit-Policy, and whether RateLimit says that one is reached. */
function listedPlaces(headers: Headers): [places: number, full: boolean] {
  const limits = entries(headers, "RateLimit-Policy")
    .filter(([, policy]) => unitSyntax.exec(policy)?.[1] === concurrent)
    .map(([, policy]) => whole(number(parameters(policy).get("q"))))
    .filter((limit) => limit > 0);
  const full = items(headers).some((item) => item.unit === concurrent && number(item.remaining) === 0);
  return [limits.length > 0 ? Math.min(...limits) : 0, full];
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
  return ietf(headers);
}

/**
 * Reads the RateLimit field of draft 7, and the lists of later drafts. Of the
 * items that count requests, it takes the least remaining and then the longest wait.
 */
function ietf(headers: Headers): Fields {
  const flat = parameters(list(headers, "RateLimit"));
  if (flat.has("remaining")) {
    return { limit: flat.get("limit"), remaining: flat.get("remaining"), reset: flat.get("reset") };
  }
  const all = items(headers)
    .filter((item) => item.unit.startsWith("request") && item.remaining !== undefined)
    .sort((a, b) => number(a.remaining) - number(b.remaining) || number(b.reset) - number(a.reset));
  return all[0] ?? {};
}

/** The entries of the RateLimit list, each with its policy's quota and unit. */
function items(headers: Headers): (Fields & { unit: string })[] {
  const policies = new Map(entries(headers, "RateLimit-Policy"));
  return entries(headers, "RateLimit").map(([name, state]) => {
    const p = parameters(state);
    const policy = policies.get(name) ?? "";
    const unit = unitSyntax.exec(policy)?.[1] ?? "requests";
    return { limit: parameters(policy).get("q"), remaining: p.get("r") ?? p.get("a"), reset: p.get("t") ?? p.get("w"), unit };
  });
}

function entries(headers: Headers, field: string): [name: Text, parameters: string][] {
  return [...list(headers, field).matchAll(itemSyntax)].map((m) => [m[1] ?? m[2], m[3] ?? ""]);
}

function list(headers: Headers, name: string): string {
  return (headers.get(name) ?? "").slice(0, longestField);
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
