// setTimeout fires at once past this.
const longestTimer = 2 ** 31 - 1;

/** Calls then after that many milliseconds, however many. It returns a function that calls it off. */
export function after(milliseconds: number, then: () => void): () => void {
  let timer: ReturnType<typeof setTimeout>;
  const arm = (left: number): void => {
    timer = left > longestTimer ? setTimeout(() => arm(left - longestTimer), longestTimer) : setTimeout(then, left);
  };
  arm(milliseconds);
  return () => clearTimeout(timer);
}

/** Waits, and never less: a timer can fire a millisecond early. It throws the signal's reason. */
export async function sleep(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const end = (): void => {
      cancel();
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const cancel = after(Math.ceil(milliseconds) + 1, end);
    signal?.addEventListener("abort", end);
  });
  signal?.throwIfAborted();
}
