// Submits one mail with Nodemailer, and prints the server's last reply. The job is JSON on standard input.
import { randomUUID } from "node:crypto";
import { json } from "node:stream/consumers";
import nodemailer from "nodemailer";

const { port, token, message, file, image } = await json(process.stdin);
const transport = nodemailer.createTransport({ host: "127.0.0.1", port, auth: { user: "semel", pass: token } });
const cid = `${randomUUID()}@client.test`;
const sent = await transport
  .sendMail({
    ...message,
    text: "Thank you.",
    html: `<p>Thank you.</p><img src="cid:${cid}">`,
    attachments: [
      { ...file, encoding: "base64" },
      { ...image, encoding: "base64", cid },
    ],
  })
  .catch((error) => {
    if (!error.response) throw error;
    return error;
  });
console.log(sent.response);
