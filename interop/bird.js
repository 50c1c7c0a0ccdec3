// Bird's own SDK, for the Python tests. Each line of standard input is a call, and gets a line back.
//   node bird.js BASE_URL TOKEN
import { createInterface } from "node:readline";
import { BirdClient } from "@messagebird/sdk";

const [baseUrl, apiKey] = process.argv.slice(2);
if (new URL(baseUrl).hostname !== "127.0.0.1") throw new Error("the base URL must be on loopback");
const bird = new BirdClient({ baseUrl, apiKey });

/**
 * @param {{resource: string, method: string, args: unknown[]}} call
 * @returns {Promise<unknown>}
 */
async function perform({ resource, method, args }) {
  const result = bird[resource][method](...args);
  if (method !== "list") return (await result) ?? null;
  const rows = [];
  for await (const row of result) rows.push(row);
  return rows;
}

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await perform(JSON.parse(line)).then(
    (value) => ({ value }),
    (error) => ({ error: `${error.name}: ${error.message}`, kind: error.name, status: error.statusCode }),
  );
  console.log(JSON.stringify(answer));
}
