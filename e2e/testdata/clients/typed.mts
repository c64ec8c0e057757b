// A user's program: it must compile against the installed package's types.
import { createFetch, type Pace, RateLimited } from "weir-client";

const paces: Pace[] = [];
const call: typeof fetch = createFetch({ onPace: (pace) => paces.push(pace) });

export async function twice(url: string): Promise<object> {
  const { status } = await call(url);
  try {
    return { status, second: (await call(url)).status };
  } catch (error) {
    if (!(error instanceof RateLimited)) throw error;
    const { retryAfter, limit, remaining, response } = error;
    return { status, paces, retryAfter, limit, remaining, told: response?.headers.get("Retry-After"), body: await response?.text() };
  }
}

// @ts-expect-error The types are real ones, and not any.
createFetch({ pace: "yes" });
