// Usage: differential.js URL COUNT
// Sends generated documents, half of them damaged, to a URL that a `query` rule guards. Fails if
// the relay and graphql-js disagree on one. The documents are the same in each run.
const assert = require("node:assert");
const http2 = require("node:http2");
const { parse } = require("graphql");

let seed = 1;
const below = (limit) => (seed = (seed * 48271) % 0x7fffffff) % limit;
const pick = (...choices) => choices[below(choices.length)];
const some = (most, make) => Array.from({ length: 1 + below(most) }, make).join(gap());
const maybe = (make) => (below(3) ? "" : make());
const join = (...parts) => parts.join(gap());

const name = () => pick("a", "b1", "_c", "query", "fragment", "d", "e", "f", "g", "mutation");
const scrap = () => pick("}", "{", ")", "#", " ", "é", "\u2028", "'", name());
const noise = () => scrap() + scrap() + scrap();
const gap = () =>
  below(12) ? " " : pick(",", "\t", "\n", "\r", "\ufeff", `#${noise()}${pick("\n", "\r", '"\r\n')}`);
const string = () =>
  below(2)
    ? `"${noise()}${pick("", '\\"', "\\\\", "\\u00e9", "\\u{1F600}", "\\n")}"`
    : `"""${noise()}${pick("", "\n", '\\"""', '" ', '"" ', "\\ ")}"""`;
const value = () =>
  pick(
    string,
    string,
    name,
    () => pick("0", "-12", "1.5", "2e10", "-0.1E-2", "[]", "{}", '""'),
    () => join("[", value(), "]"),
    () => join("{", name(), ":", value(), "}"),
  )();
const argumentList = () => join("(", some(2, () => join(name(), ":", value())), ")");
const directive = () => join("@", name(), maybe(argumentList));
const variable = () => join("$v", ":", pick("T", "[T!]!"), maybe(() => join("=", value())));
const field = () => join(name(), maybe(argumentList), maybe(directive), maybe(selections));
const selections = () => join("{", some(2, () => (below(6) ? field() : "... F")), "}");
const operation = () =>
  join(
    pick("query", "query", "query", "query", "mutation", "subscription"),
    maybe(name),
    maybe(() => join("(", variable(), maybe(directive), ")")),
  );
const head = () => (below(4) ? operation() : join("fragment", name(), "on", name()));
const definition = () =>
  below(4) ? join(maybe(string), head(), maybe(directive), selections()) : selections();

function damage(text) {
  const at = below(text.length);
  const insert = pick("", '"', '"""', "\\", "#", "\n", "\r", "}", "{", "} mutation {a} {");
  return text.slice(0, at) + insert + text.slice(at + below(3));
}

function kindOf(text) {
  try {
    const isQuery = (each) => each.operation === "query" || each.kind === "FragmentDefinition";
    return parse(text).definitions.every(isQuery) ? "query" : "other";
  } catch {
    return "invalid";
  }
}

function post(session, path, query) {
  return new Promise((resolve, reject) => {
    const headers = { ":method": "POST", ":path": path, "content-type": "application/json" };
    const stream = session.request(headers).on("error", reject);
    let status;
    let body = "";
    stream.on("response", (reply) => (status = reply[":status"]));
    stream.on("data", (data) => (body += data)).on("end", () => resolve({ status, body }));
    stream.end(JSON.stringify({ query }));
  });
}

async function main(url, count) {
  const session = http2.connect(url.origin);
  const tally = {};

  for (let i = 0; i < count; i++) {
    const text = i % 2 ? damage(some(3, definition)) : some(3, definition);
    const { status, body } = await post(session, url.pathname, text);
    const verdict = status === 200 ? "passed" : /servers differ/.test(body) ? "disputed" : "refused";
    const outcome = `${kindOf(text)} ${verdict}`;

    assert(!/^(query refused|other (passed|disputed))/.test(outcome), `${outcome}: ${text}\n${body}`);
    assert(verdict !== "disputed" || /mutation|subscription/.test(text), text);
    tally[outcome] = (tally[outcome] ?? 0) + 1;
  }
  session.close();
  console.log(JSON.stringify(tally));
}

main(new URL(process.argv[2]), Number(process.argv[3]));
