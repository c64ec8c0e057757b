import { Budget } from "./budget.js";
import type { Reading } from "./headers.js";
import { RateLimited } from "./rate-limited.js";
import { after } from "./time.js";

interface Waiter {
  number: number;
  deadline: number;
  /** Ends the wait, with the budget's mark if its turn has come. */
  end(outcome: number | RateLimited): void;
}

/** One call's place in a queue, which it keeps over its retries. */
export interface Ticket {
  /** Resolves when it is the call's turn, after which report must be called. */
  turn(patience: number, signal: AbortSignal | undefined): Promise<void>;
  report(reading: Reading, wait: number): void;
  leave(): void;
}

/**
 * Releases calls in order, as its budget allows. Its clock is performance.now():
 * Date.now() can be stepped, and its whole milliseconds can end a wait early.
 */
class Queue {
  readonly #budget = new Budget();
  #calls = 0;
  #tickets = 0;
  #waiting: Waiter[] = [];
  #cancelTimer: (() => void) | undefined;
  #vetted = -Infinity;

  forgettable(now: number): boolean {
    return this.#calls === 0 && this.#budget.forgettable(now);
  }

  join(): Ticket {
    const number = this.#tickets++;
    let mark = 0;
    this.#calls++;
    return {
      turn: async (patience, signal) => {
        const outcome = await this.#wait(number, Math.max(patience, 0), signal);
        if (typeof outcome !== "number") {
          signal?.throwIfAborted();
          throw outcome;
        }
        mark = outcome;
      },
      report: (reading, wait) => {
        this.#budget.answer(mark, reading, wait, performance.now());
        this.#release();
      },
      leave: () => void this.#calls--,
    };
  }

  #wait(number: number, patience: number, signal: AbortSignal | undefined): Promise<number | RateLimited> {
    const now = performance.now();
    if (signal?.aborted || this.#budget.closedUntil(now) > now + patience) return Promise.resolve(this.#limited(now));
    return new Promise((resolve) => {
      const giveUp = (): void => {
        if (!signal?.aborted) this.#release(); // its turn may have come at this very instant
        const i = this.#waiting.indexOf(waiter);
        if (i < 0) return;
        this.#waiting.splice(i, 1);
        waiter.end(this.#limited(performance.now()));
        this.#release();
      };
      const cancel = after(patience + 1, giveUp);
      const waiter: Waiter = {
        number,
        deadline: now + patience,
        end(outcome) {
          cancel();
          signal?.removeEventListener("abort", giveUp);
          resolve(outcome);
        },
      };
      signal?.addEventListener("abort", giveUp);
      this.#waiting.splice(this.#waiting.findLastIndex((other) => other.number < number) + 1, 0, waiter);
      this.#release();
    });
  }

  #limited(now: number): RateLimited {
    return new RateLimited(Math.ceil(this.#budget.next(now).at - now) / 1000, this.#budget.limit, 0);
  }

  /** Lets go those whose turn has come, turns away those who cannot last, and sets the timer for the rest. */
  #release(): void {
    this.#cancelTimer?.();
    const now = performance.now();
    while (this.#waiting.length > 0 && this.#budget.next(now).at <= now) {
      this.#waiting.shift()?.end(this.#budget.send(now));
    }
    if (this.#waiting.length > 0) this.#vet(now);
    // With nobody waiting there is no timer, so that a script can exit.
    if (this.#waiting.length > 0) this.#cancelTimer = after(this.#budget.next(now).at - now, () => this.#release());
  }

  /** Passes over the whole queue, so it does so only for a wait that ends at least a second after the last one did. */
  #vet(now: number): void {
    const until = this.#budget.closedUntil(now);
    if (!(until - this.#vetted >= 1000)) return;
    this.#vetted = until;
    const late = this.#waiting.filter((waiter) => until > waiter.deadline);
    this.#waiting = this.#waiting.filter((waiter) => until <= waiter.deadline);
    for (const waiter of late) waiter.end(this.#limited(now));
  }
}

/** A queue for each key that is in use, or still holds calls back. */
export class Queues {
  readonly #byKey = new Map<string, Queue>();
  #sweepAt = 64;

  join(key: string): Ticket {
    let queue = this.#byKey.get(key);
    if (!queue) {
      if (this.#byKey.size >= this.#sweepAt) {
        for (const [other, idle] of this.#byKey) if (idle.forgettable(performance.now())) this.#byKey.delete(other);
        this.#sweepAt = 2 * this.#byKey.size + 64;
      }
      this.#byKey.set(key, (queue = new Queue()));
    }
    return queue.join();
  }
}
