/** What an answer's rate limit headers said. A limit or reset that they left out is 0. */
export interface Pace {
  limit: number;
  remaining: number;
  /** Seconds from now. */
  reset: number;
}

/** The error of a request that was refused, or would be, and could not wait. */
export class RateLimited extends Error {
  override readonly name = "RateLimited";

  constructor(
    /** Seconds until it is worth trying again. */
    readonly retryAfter: number,
    /** 0 if the API did not say. */
    readonly limit: number,
    readonly remaining: number,
    /** The refusal, with its body unread. There is none if the queue turned the request away. */
    readonly response?: Response,
  ) {
    super(`rate limited: retry after ${retryAfter} s`);
  }
}
