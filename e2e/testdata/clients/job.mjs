// Runs a job with the installed package, and prints its outcome. Both are JSON,
// as clients_test.go describes them.
import { createFetch } from "weir-client";

const job = JSON.parse(process.argv[2]);
const statuses = [];
const errors = [];
let refused = false;

const call = createFetch({
  pace: job.pace,
  async fetch(request, init) {
    const response = await fetch(request, init);
    statuses[Number(new URL(request.url).pathname.slice(1))].push(response.status);
    refused ||= response.status === 429;
    return response;
  },
});

async function work() {
  while (statuses.length < job.calls && !(job.untilRefused && refused)) {
    try {
      await (await call(`${job.url}/${statuses.push([]) - 1}`)).arrayBuffer();
    } catch (error) {
      errors.push(String(error));
    }
  }
}

const began = performance.now();
await Promise.all(Array.from({ length: job.workers }, work));
console.log(JSON.stringify({ statuses, errors, seconds: (performance.now() - began) / 1000 }));
