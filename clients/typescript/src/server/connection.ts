import http from "node:http";
import https from "node:https";

export interface Answer {
  status: number;
  body: string;
}

/** weir has said nothing for the whole timeout. */
export class Silence extends Error {}

/** Posts to weir, over connections that it keeps. */
export class Connection {
  readonly #protocol;
  readonly #options: http.RequestOptions;
  readonly #prefix: string;

  constructor(url: URL, timeout: number) {
    this.#protocol = url.protocol === "https:" ? https : http;
    this.#prefix = url.pathname.replace(/\/+$/, "");
    // A request that waits keeps its connection, so a cap on those would hold up everybody else.
    const agent = new this.#protocol.Agent({ keepAlive: true, maxFreeSockets: 256 });
    this.#options = { agent, timeout, method: "POST", hostname: url.hostname.replace(/^\[|\]$/g, ""), port: url.port };
  }

  /** At each heartbeat of a call that weir holds, abandoned is asked whether to withdraw it. */
  post(path: string, body: string, abandoned?: () => boolean): Promise<Answer> {
    return new Promise((resolve, reject) => {
      const headers = { "Content-Type": "application/json", "Content-Length": Buffer.byteLength(body) };
      const request = this.#protocol.request({ ...this.#options, path: this.#prefix + path, headers }, (response) => {
        let text = "";
        response.setEncoding("utf8").on("error", reject);
        response.on("data", (chunk: string) => {
          text += chunk;
          // Only our half is closed. If weir has just given a ticket, that still arrives, and can be finished.
          if (chunk.trim() === "" && !response.complete && abandoned?.()) request.socket?.end();
        });
        response.on("end", () => {
          request.socket?.off("timeout", timedOut);
          resolve({ status: response.statusCode ?? 0, body: text });
        });
      });
      const timedOut = (): void => {
        // After the application has blocked its loop, timers run before what has arrived is read.
        const read = request.socket?.bytesRead;
        setImmediate(() => {
          if (request.socket?.bytesRead === read) {
            reject(new Silence(`it was silent for ${this.#options.timeout} ms`));
            request.destroy();
          } else if (!request.destroyed) {
            request.socket?.once("timeout", timedOut);
          }
        });
      };
      request.on("error", reject).on("timeout", timedOut).end(body);
    });
  }
}
