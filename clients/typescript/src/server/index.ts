import type { IncomingMessage, ServerResponse } from "node:http";
import { whenEnded } from "./ending.js";
import { Link } from "./link.js";
import { type Identity, question } from "./question.js";

export type { Identity };

export interface Options<Request extends IncomingMessage = IncomingMessage> {
  /** That of weir's --check-listen. */
  url: string;
  /** Says whom a request is from. Without it, or if it names nobody, the policy's identity sources read the headers. */
  identify?: (req: Request) => Identity | null | undefined | Promise<Identity | null | undefined>;
  /** One of the policy's categories, in place of its routes. */
  category?: string;
  /** How many milliseconds weir may be silent. The default is 1000. */
  timeout?: number;
  /** Answers 503 while weir is down. By default requests pass. */
  failClosed?: boolean;
  /** How many milliseconds a handler keeps its place after its caller hangs up, unless it ends the response. The default is 10000. */
  afterHangUp?: number;
  /** Gets each line about trouble with weir. The default is console.warn. */
  log?: (line: string) => void;
}

export type Middleware<Request> = (req: Request, res: ServerResponse, next: (error?: unknown) => void) => void;

const greatestCost = 1e12; // that /v1/finish takes
const longestTimer = 2 ** 31 - 1;
const costs = new WeakMap<IncomingMessage, number>();

/** Middleware for Express and Connect that asks weir about each request. */
export function limit<Request extends IncomingMessage = IncomingMessage>(options: Options<Request>): Middleware<Request> {
  const { url, identify, category, timeout = 1000, failClosed = false, afterHangUp = 10_000, log = console.warn } = options;
  if (!(timeout > 0 && timeout <= longestTimer)) throw new RangeError("timeout must be a number of milliseconds above 0");
  if (!(afterHangUp >= 0 && afterHangUp <= longestTimer)) throw new RangeError("afterHangUp must be a number of milliseconds");
  const link = new Link(url, timeout, failClosed, log);

  /** Resolves to whether the request goes on to its handler. */
  async function admit(req: Request, res: ServerResponse): Promise<boolean> {
    const gone = (): boolean => req.socket.destroyed;
    const identity = await identify?.(req);
    if (gone()) return false;
    const { allowed, headers, status, body, ticket } = await link.decide(question(req, identity, category), gone);
    // Other middleware, such as a timeout, may have answered meanwhile.
    if (gone() || res.headersSent) {
      if (ticket) void link.finish({ ticket, unserved: true });
      return false;
    }
    if (ticket) whenEnded(req, res, afterHangUp, (status) => void link.finish({ ticket, status, cost: costs.get(req) }));
    setHeaders(res, headers);
    if (!allowed) res.writeHead(status, { "Content-Length": Buffer.byteLength(body) }).end(body);
    return allowed;
  }

  return (req, res, next) => {
    admit(req, res).then((allowed) => allowed && next(), next);
  };
}

/** Gives the real cost of a request, for the policy's settled budgets. The last call before the request ends counts. */
export function setCost(req: IncomingMessage, cost: number): void {
  if (!Number.isInteger(cost) || cost < 0 || cost > greatestCost) {
    throw new RangeError(`a cost must be a whole number from 0 to ${greatestCost}, not ${cost}`);
  }
  costs.set(req, cost);
}

function setHeaders(res: ServerResponse, headers: Record<string, string>): void {
  for (const [name, value] of Object.entries(headers)) {
    const earlier = res.getHeader(name);
    if (earlier === undefined) res.setHeader(name, value);
    else if (name === "Access-Control-Expose-Headers" || name === "Vary") res.setHeader(name, `${String(earlier)}, ${value}`);
    else if (!name.startsWith("Access-Control-")) res.setHeader(name, value); // CORS middleware in front has the last word
  }
}
