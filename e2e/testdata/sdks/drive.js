// Calls a mock provider through weir with one of the real SDKs, and prints what each call saw as JSON.
// sdks_test.go judges that, and provider_test.go explains the X-Mock headers.
//
//   node drive.js PACKAGE WEIR_URL PROVIDER_URL KEY
const [name, weir, provider, apiKey] = process.argv.slice(2);
const { default: SDK } = await import(name);
const isAnthropic = name.startsWith("@anthropic-ai/");

// The statuses of the call that is being made, one for each of its attempts.
let statuses;

function connect(prefix = "", options = {}) {
  return new SDK({
    apiKey,
    baseURL: weir + prefix + (isAnthropic ? "" : "/v1"),
    async fetch(url, init) {
      const response = await fetch(url, init);
      statuses.push(response.status);
      return response;
    },
    ...options,
  });
}

const messages = [{ role: "user", content: "a synthetic prompt" }];
const apis = isAnthropic
  ? {
      messages: {
        create: (client, body, options) => client.messages.create({ messages, max_tokens: 1000, ...body }, options),
        textOf: (message) => message.content[0].text,
        pieceOf: (event) => event.delta?.text,
      },
    }
  : {
      chat: {
        create: (client, body, options) => client.chat.completions.create({ messages, ...body }, options),
        textOf: (completion) => completion.choices[0].message.content,
        // This throws at a chunk that has only usage, as much real code would.
        pieceOf: (chunk) => chunk.choices[0].delta.content,
      },
      responses: {
        create: (client, body, options) => client.responses.create({ input: messages, ...body }, options),
        textOf: (response) => response.output_text,
        pieceOf: (event) => event.delta,
      },
    };

const seen = {};

// Makes a call, which is given its label to use as the model, and returns a text.
async function record(label, call) {
  statuses = [];
  seen[label] = { statuses };
  try {
    seen[label].text = await call(label);
  } catch (error) {
    seen[label].error = { class: error.constructor.name, message: error.message, type: error.type, code: error.code };
  }
}

// Makes a call until one of its attempts is refused.
async function recordRefusal(label, call) {
  for (let i = 0; i < 20 && !seen[label]?.statuses.includes(429); i++) {
    await record(label, call);
  }
}

const steer = (tokens, pause = "") => ({ headers: { "X-Mock-Tokens": String(tokens), "X-Mock-Pause": pause } });
const tell = async (path) => (await fetch(provider + path)).arrayBuffer();
const whole = (api, client, tokens) => async (model) => api.textOf(await api.create(client, { model }, steer(tokens)));

const client = connect();
for (const [apiName, api] of Object.entries(apis)) {
  await record(`${apiName} whole`, whole(api, client, 12000));

  await record(`${apiName} streamed`, async (model) => {
    let text = "";
    for await (const event of await api.create(client, { model, stream: true }, steer(12000))) {
      text += api.pieceOf(event) ?? "";
    }
    return text;
  });

  await record(`${apiName} cancelled in the stream`, async (model) => {
    let text;
    for await (const event of await api.create(client, { model, stream: true }, steer(20000, "text"))) {
      text = api.pieceOf(event);
      if (text) {
        break;
      }
    }
    await tell("/paused");
    await tell("/resume");
    return text;
  });

  await record(`${apiName} cancelled before the headers`, async (model) => {
    const cancel = new AbortController();
    const cancelled = tell("/paused").then(() => cancel.abort());
    try {
      return await api.create(client, { model }, { ...steer(20000, "headers"), signal: cancel.signal });
    } finally {
      await cancelled;
      await tell("/resume");
    }
  });
}

const [api] = Object.values(apis);
await recordRefusal("refused for a second", whole(api, connect("/slow", { maxRetries: 0 }), 120));
await recordRefusal("retried after a second", whole(api, connect("/slow"), 120));
await record("with a wrong key", whole(api, connect("", { apiKey: "wrong" }), 120));
await record("spending the quota", whole(api, client, 2_000_000));
await record("refused for a month", whole(api, client, 120));

console.log(JSON.stringify(seen));
