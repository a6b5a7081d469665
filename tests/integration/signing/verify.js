// Usage: verify.js DIRECTORY request|response URL HEADERS [...]
// Prints for each message what Cloudflare's verifier makes of it. HEADERS is a file of "Name: value".
const { readFileSync } = require("node:fs");
const messageSignatures = require("http-message-sig");
const webBotAuth = require("web-bot-auth");
const { verifierFromJWK } = require("web-bot-auth/crypto");

function readHeaders(path) {
  const fields = readFileSync(path, "utf8").matchAll(/^([\w-]+): (.*?)\r?$/gm);

  return new Headers([...fields].map(([, name, value]) => [name, value]));
}

async function verifyWith(keys, data, signature, parameters) {
  const key = keys.find(({ kid }) => kid === parameters.keyid);
  const { WEBCRYPTO_SHA256, BASE64URL_DECODE } = webBotAuth.helpers;

  if (!key || key.kid !== (await webBotAuth.jwkToKeyID(key, WEBCRYPTO_SHA256, BASE64URL_DECODE)))
    throw new Error("unknown key");
  return (await verifierFromJWK(key))(data, signature, parameters);
}

async function main([directory, kind, ...messages]) {
  const verifier = verifyWith.bind(null, JSON.parse(readFileSync(directory, "utf8")).keys);

  while (messages.length) {
    const [url, path] = messages.splice(0, 2);
    const headers = readHeaders(path);
    const verdict =
      kind === "request"
        ? webBotAuth.verify(new Request(url, { headers }), verifier)
        : messageSignatures.verify(
            { request: new Request(url), response: new Response("", { headers }) },
            verifier,
          );

    console.log(await verdict.then(() => "verified", (error) => error.message));
  }
}

main(process.argv.slice(2));
