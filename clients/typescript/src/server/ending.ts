import type { IncomingMessage, ServerResponse } from "node:http";

/**
 * Calls ended once, when the work on a request is over, with its status or 0.
 *
 * Node does not stop a handler whose caller hangs up. So after a hang-up the work is over
 * when the handler ends the response, a stream that it piped stops, or afterHangUp has passed.
 */
export function whenEnded(req: IncomingMessage, res: ServerResponse, afterHangUp: number, ended: (status: number) => void): void {
  const { socket } = req;
  let over = false;
  let timer: NodeJS.Timeout | undefined;

  const end = (hungUp: boolean): void => {
    if (over) return;
    over = true;
    clearTimeout(timer);
    const answered = (res.headersSent || res.writableEnded) && res.statusCode <= 599;
    // An error after a hang-up may say only that the work stopped, so it earns no refund.
    const status = answered && !(hungUp && res.statusCode >= 500) ? res.statusCode : 0;
    setImmediate(ended, status); // after the handler's own listeners, which may set the cost
  };

  const closed = (): void => {
    socket.off("close", closed);
    res.off("close", closed);
    // Otherwise it was this server that closed the connection, as Express does after an error in a stream.
    const hungUp = socket.readableEnded || socket.errored !== null;
    if (res.writableEnded || !hungUp) return end(false);
    timer = setTimeout(end, afterHangUp, true).unref();
    const endResponse = res.end.bind(res) as (...args: unknown[]) => ServerResponse;
    res.end = (...args: unknown[]) => {
      try {
        return endResponse(...args);
      } finally {
        end(true);
      }
    };
    res.once("unpipe", () => end(true));
  };

  res.once("close", closed);
  // A response that is pipelined behind another is not told when the connection closes.
  if (!res.socket) socket.once("close", closed);
}
