import type { Reading } from "./headers.js";

// A slow call holds up the next probe for this long, or until the Reset.
const stallAfter = 2000;
// The rate that a refusal sets lasts this long after the latest one, and so does a number of places.
const rateLasts = 300_000;
// That rate is spread over this share of the time, in percent. At exactly the
// limit, any jitter in the network brings a refusal, which costs a second.
const spreadPercent = 105;
// This many answers in a row without headers mean that the limit is gone.
const silentAnswers = 3;

/**
 * What the answers so far say may be sent. It reads no clock.
 *
 * An answer's Remaining was true when the server counted that request. Any call
 * that overlapped it may have been counted later, so only what is left after
 * those is credit. With no credit, one call goes alone as a probe, once the
 * Reset of any answer with nothing remaining has passed.
 */
export class Budget {
  /** 0 until it is known. */
  limit = 0;

  #sent = 0;
  #done = 0;
  #credit = 0;
  #known = false;
  #silent = 0;

  #lastSent = -Infinity;
  #resetAt = -Infinity;
  #emptyUntil = -Infinity;
  #refusedUntil = -Infinity;

  // After a refusal at most limit go out in any reset. That limit may be one
  // that allowed answers never mention.
  #rate = { limit: 0, reset: 0, until: -Infinity, recent: [] as number[] };

  // Under a limit in flight, at most limit are out at once. After a refusal for want of a
  // place, and until its wait is over, a call only takes a place that another has freed.
  #places = { limit: 0, until: -Infinity };
  #freed = 0;
  #fullUntil = -Infinity;

  /** The earliest time to send. If it is not certain, an answer that is on its way may bring it forward. */
  next(now: number): { at: number; certain: boolean } {
    const next = this.#nextByRate(now);
    const out = this.#sent - this.#done;
    // Nobody knows when a call will end.
    if (now < this.#places.until && out >= this.#places.limit) return { at: Math.max(next.at, now + 1000), certain: false };
    if (this.#freed === 0 && this.#fullUntil > next.at) return { at: this.#fullUntil, certain: out === 0 };
    return next;
  }

  #nextByRate(now: number): { at: number; certain: boolean } {
    let at = Math.max(now, this.#refusedUntil);
    const { limit, reset, until, recent } = this.#rate;
    if (now < until) {
      // Spreading them out suits a sliding limit, which frees room bit by bit.
      at = Math.max(at, this.#lastSent + Math.floor((Math.min(reset, 1000) * spreadPercent) / 100 / limit));
      if (recent.length === limit) at = Math.max(at, (recent[0] ?? 0) + reset);
    }
    const unlimited = this.#silent >= silentAnswers || (this.#silent > 0 && !this.#known);
    if (unlimited || this.#credit > 0) return { at, certain: true };
    at = Math.max(at, this.#emptyUntil);
    if (this.#sent === this.#done) return { at, certain: true };
    return { at: Math.max(at, this.#resetAt, this.#lastSent + stallAfter), certain: false };
  }

  /** Records a sending, and returns the mark to give to answer. */
  send(now: number): number {
    this.#sent++;
    this.#credit = Math.max(this.#credit - 1, 0);
    this.#freed = Math.max(this.#freed - 1, 0);
    this.#lastSent = now;
    const { limit, until, recent } = this.#rate;
    if (now < until && recent.push(now) > limit) recent.shift();
    return this.#done;
  }

  /** Records how a sending ended. wait is for a refusal. */
  answer(mark: number, r: Reading, wait: number, now: number): void {
    this.#done++;
    if (r.paced) {
      const overlapped = this.#sent - mark - 1;
      this.#credit = Math.max(Math.min(this.#credit, r.remaining), r.remaining - overlapped);
      this.#known = true;
      this.#silent = 0;
      this.limit = r.limit;
      this.#resetAt = now + r.reset;
      if (r.remaining === 0 && !r.refused) this.#emptyUntil = Math.max(this.#emptyUntil, now + (r.reset || 1000));
    } else if (r.silent && !r.refused) {
      this.#silent++;
    }
    if (r.places > 0) this.#places = { limit: r.places, until: now + rateLasts };
    if (r.full) {
      this.#freed = Math.min(this.#freed, r.places);
      this.#fullUntil = Math.max(this.#fullUntil, now + wait);
      return;
    }
    if (!r.refused) {
      this.#freed++;
      this.#refusedUntil = Math.max(this.#refusedUntil, now + r.exhausted);
      return;
    }
    this.#credit = this.#silent = 0;
    this.#refusedUntil = Math.max(this.#refusedUntil, now + wait);
    if (r.limit > 0) this.#rate = { limit: r.limit, reset: r.reset || wait, until: this.#refusedUntil + rateLasts, recent: [] };
  }

  /** A time before which nothing will be sent, whatever arrives. */
  closedUntil(now: number): number {
    const { at, certain } = this.next(now);
    return certain ? at : this.#refusedUntil;
  }

  /** Whether an idle budget holds nothing back any more. */
  forgettable(now: number): boolean {
    return now > Math.max(this.#emptyUntil, this.#refusedUntil, this.#rate.until, this.#resetAt, this.#places.until, this.#fullUntil);
  }
}
