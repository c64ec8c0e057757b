import { STATUS_CODES } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type Answer, Connection, Silence } from "./connection.js";

/** What to do with a request. status and body are those of a refusal. With a ticket, weir must be told of its end. */
export interface Decision {
  allowed: boolean;
  headers: Record<string, string>;
  status: number;
  body: string;
  ticket?: string;
}

/** The body for /v1/finish. */
export interface Ending {
  ticket: string;
  status?: number;
  cost?: number;
  unserved?: boolean;
}

// After a timeout weir is not asked for this long, so that requests do not each wait for it.
const pause = 1000;
// Each kind of trouble is logged once in this long.
const logEvery = 10_000;
// An ending that weir did not take is sent again this often, until its ticket has lapsed. Only the latest are kept.
const resendEvery = 1000;
const ticketLasts = 600_000;
const mostUnsent = 1000;

/** Calls weir, and says what follows from each way in which that can end. It never rejects. */
export class Link {
  readonly #url: string;
  readonly #connection: Connection;
  readonly #failClosed: boolean;
  readonly #write: (line: string) => void;
  readonly #logged = new Map<string, number>();
  readonly #unsent: { body: string; lapses: number }[] = [];
  #resending = false;
  #down = false;
  #pausedUntil = -Infinity;

  constructor(url: string, timeout: number, failClosed: boolean, log: (line: string) => void) {
    const parsed = URL.canParse(url) ? new URL(url) : undefined;
    if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.search) {
      throw new TypeError("url must be that of weir's --check-listen, such as http://127.0.0.1:8081");
    }
    this.#url = url;
    this.#connection = new Connection(parsed, timeout);
    this.#failClosed = failClosed;
    this.#write = log;
  }

  async decide(question: string, abandoned: () => boolean): Promise<Decision> {
    if (this.#paused()) return this.#undecided();
    let answer: Answer;
    try {
      answer = await this.#connection.post("/v1/decide", question, abandoned);
    } catch (error) {
      if (error instanceof Silence) this.#pausedUntil = performance.now() + pause;
      // The error for a name with several addresses has no message.
      const { message, code } = error as NodeJS.ErrnoException;
      return this.#failed(message || String(code));
    }
    if (answer.status >= 500) return this.#failed(told(answer));
    if (answer.status === 413) return problem(431, "The request's path and headers are too large.");
    const decision = answer.status === 200 ? read(answer.body) : undefined;
    if (!decision) {
      // To let it pass would switch the limits off, for any caller who could bring this about.
      this.#log("gave no decision, so the request gets 500", told(answer));
      return problem(500, "Rate limits could not be checked for this request.");
    }
    if (this.#down) this.#log("answers again");
    this.#down = false;
    return decision;
  }

  async finish(ending: Ending): Promise<void> {
    const body = JSON.stringify(ending);
    if (!this.#paused() && (await this.#send(body))) return;
    this.#log("could not be told of a request's end, and will be told later");
    if (this.#unsent.push({ body, lapses: performance.now() + ticketLasts }) > mostUnsent) this.#unsent.shift();
    if (!this.#resending) void this.#resend();
  }

  /** Reports whether weir's answer is final. */
  async #send(body: string): Promise<boolean> {
    const answer = await this.#connection.post("/v1/finish", body).catch(() => undefined);
    if (answer && answer.status !== 204) this.#log("did not finish a request", told(answer));
    return answer !== undefined && answer.status < 500;
  }

  async #resend(): Promise<void> {
    this.#resending = true;
    for (let entry = this.#unsent.shift(); entry; entry = this.#unsent.shift()) {
      if (entry.lapses < performance.now() || (await this.#send(entry.body))) continue;
      if (this.#unsent.length < mostUnsent) this.#unsent.push(entry);
      await sleep(resendEvery, undefined, { ref: false });
    }
    this.#resending = false;
  }

  #paused(): boolean {
    return performance.now() < this.#pausedUntil;
  }

  #failed(why: string): Decision {
    this.#down = true;
    this.#log(`is unavailable, so requests ${this.#failClosed ? "get 503" : "pass unlimited"}`, why);
    return this.#undecided();
  }

  #undecided(): Decision {
    if (this.#failClosed) return problem(503, "Rate limits cannot be checked at the moment.", { "Retry-After": "1" });
    return { allowed: true, headers: {}, status: 200, body: "" };
  }

  #log(kind: string, detail?: string): void {
    const now = performance.now();
    if (now - (this.#logged.get(kind) ?? -Infinity) < logEvery) return;
    this.#logged.set(kind, now);
    this.#write(`weir at ${this.#url} ${kind}${detail ? `: ${detail}` : ""}`);
  }
}

function read(body: string): Decision | undefined {
  try {
    const reply = JSON.parse(body) as Decision;
    return typeof reply.allowed === "boolean" && typeof reply.headers === "object" ? reply : undefined;
  } catch {
    return undefined;
  }
}

function told({ status, body }: Answer): string {
  return `${status} ${body.slice(0, 400).replace(/\s+/g, " ").trim()}`;
}

function problem(status: number, detail: string, headers: Record<string, string> = {}): Decision {
  return {
    allowed: false, status,
    headers: { "Content-Type": "application/problem+json", "Cache-Control": "no-store", ...headers },
    body: JSON.stringify({ title: STATUS_CODES[status], status, detail }),
  };
}
