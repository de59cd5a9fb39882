// node trace_processor.js FOLDER TRACE SQL...
// Loads a trace into the WebAssembly build of Perfetto's trace processor in FOLDER, and prints a
// line for each query, which must select one string.
const crypto = require("crypto").webcrypto;
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, trace, ...queries] = process.argv.slice(2);

// From Perfetto's trace_processor.proto.
const METHOD = { append: 1, finalize: 2, query: 3 };
const RPC = { request: 2, fatal: 5, data: 101, query: 103, appended: 201, result: 203 };
const RESULT = { error: 2, batch: 3 };
const BATCH = { strings: 5 };

function varint(number) {
  return number < 128 ? [number] : [(number & 127) | 128, ...varint(number >>> 7)];
}

function bytesField(field, bytes) {
  return Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(bytes.length)]), bytes]);
}

// The values of a field that holds bytes. The messages have no other kind but varints.
function valuesOf(message, field) {
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : message[at++] - 128 + 128 * next());
  const values = [];
  while (at < message.length) {
    const [tag, number] = [next(), next()];
    if (tag === field * 8 + 2) values.push(message.subarray(at, at + number));
    if (tag % 8 === 2) at += number;
  }
  return values;
}

// The bundle is built for a browser's worker, so it gets the globals of one.
const worker = { console, crypto, performance, TextDecoder, Uint8Array, location: { href: "" } };
worker.self = worker;
worker.WorkerGlobalScope = class {};
worker.XMLHttpRequest = class {
  open(method, file) {
    this.response = fs.readFileSync(path.join(folder, file));
  }
  send() {}
};
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

const chunks = [];
const port = { postMessage: (chunk) => chunks.push(chunk) };
worker.onmessage({ data: port });

function call(method, fields = Buffer.alloc(0)) {
  const request = Buffer.concat([Buffer.from([RPC.request * 8, method]), fields]);
  port.onmessage({ data: bytesField(1, request) });
  const replies = valuesOf(Buffer.concat(chunks.splice(0)), 1);
  const of = (field) => replies.flatMap((reply) => valuesOf(reply, field));
  const results = [...of(RPC.appended), ...of(RPC.result)];
  const errors = [...of(RPC.fatal), ...results.flatMap((result) => valuesOf(result, RESULT.error))];
  if (errors.join("")) throw new Error(errors.join("\n"));
  return of(RPC.result).flatMap((result) => valuesOf(result, RESULT.batch));
}

setImmediate(() => {
  call(METHOD.append, bytesField(RPC.data, fs.readFileSync(trace)));
  call(METHOD.finalize);
  for (const sql of queries) {
    const batches = call(METHOD.query, bytesField(RPC.query, bytesField(1, Buffer.from(sql))));
    console.log(batches.flatMap((batch) => valuesOf(batch, BATCH.strings)).join("").slice(0, -1));
  }
});
