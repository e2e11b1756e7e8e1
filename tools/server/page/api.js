// Requests to the server. The key travels in a header, and is kept for this tab alone.
import {recall, remember} from "./view.js";

let key = recall("key");

export const hasKey = () => Boolean(key);

export function setKey(text) {
  key = text;
  remember("key", text);
}

// A header's value is a string of bytes.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

// Throws the server's refusal, with its status.
async function request(path, options = {}) {
  const headers = key ? {Authorization: `Bearer ${asBytes(key)}`} : {};
  const response = await fetch(path, {...options, headers});
  if (response.ok) return response;
  const refusal = await response.json().then((body) => body.error.message).catch(() => response.statusText);
  throw Object.assign(new Error(refusal || `status ${response.status}`), {status: response.status});
}

export async function getJson(path) {
  return (await request(path)).json();
}

// The series of /metrics by name, without their prefixes.
export async function getMetrics() {
  const text = await (await request("metrics")).text();
  const rows = [...text.matchAll(/^\w+:(\w+) (.+)$/gm)];
  return Object.fromEntries(rows.map(([, name, value]) => [name, Number(value)]));
}

// The chunks of a reply, as they arrive.
export async function* streamChat(messages, signal) {
  const body = JSON.stringify({messages, stream: true, return_progress: true, timings_per_token: true});
  const response = await request("chat/completions", {method: "POST", body, signal});
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((text) => text.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("the connection broke off");
}
