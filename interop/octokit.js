// GitHub's own signer and verifier, for the Python tests. The body comes on standard input.
//   node octokit.js sign SECRET
//   node octokit.js verify SECRET SIGNATURE
import { text } from "node:stream/consumers";
import { sign, verify } from "@octokit/webhooks-methods";

const [command, secret, signature] = process.argv.slice(2);
const body = await text(process.stdin);
const result = command === "sign" ? sign(secret, body) : verify(secret, body, signature);
console.log(JSON.stringify(await result));
