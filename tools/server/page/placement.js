// The plan that is running: a map of where each layer's parts are, and the memory on each device.
import {byId, counted, element, shares, size, sum, whole} from "./view.js";

const ROLES = {
  embedding: "Embedding",
  attention: "Attention",
  ffn: "Feed-forward",
  shared_experts: "Shared experts",
  experts: "Experts",
  output: "Output",
};
const USES = {weights: "Weights", kv: "KV cache", expert_cache: "Expert cache", scratch: "Scratch"};
const GPU_COLOURS = 4;

const distinct = (items) => [...new Set(items)];

// The CPU is the last device.
function colourOf(plan, name) {
  const index = plan.devices.findIndex((device) => device.name === name);
  return index === plan.devices.length - 1 ? "var(--cpu)" : `var(--gpu-${index % GPU_COLOURS})`;
}

function swatchOf(plan, name) {
  const swatch = element("i", "swatch");
  swatch.style.background = colourOf(plan, name);
  return swatch;
}

function describePlace({device, moves_to: mover, pinned = {}}) {
  const apart = Object.entries(pinned).map(([name, experts]) => ` + ${experts.length} on ${name}`);
  return device + (mover ? ` → ${mover}` : "") + apart.join("");
}

// One part of one layer, with a band for each device that has some of it.
function makeCell(plan, layer, tensors) {
  const cell = element("i"), place = distinct(tensors.map(describePlace)).join(", ");
  const names = distinct(tensors.flatMap((t) => [t.device, t.moves_to, ...Object.keys(t.pinned || {})]));
  const colours = names.filter(Boolean).map((name) => colourOf(plan, name));
  const edge = (index) => `${100 * index / colours.length}%`;
  if (place) {
    const bands = colours.map((colour, index) => `${colour} ${edge(index)} ${edge(index + 1)}`);
    cell.style.background = `linear-gradient(to top, ${bands.join(", ")})`;
    cell.title = `${layer < 0 ? "" : `Layer ${layer}: `}${place}, ${size(sum(tensors.map((t) => t.bytes)))}`;
  }
  return {cell, layer, place};
}

// ["0–5 on cuda0;", "6–47 on cpu → cuda0"], or the one place that all layers have.
function describeRuns(cells) {
  const rangesByPlace = new Map();
  for (let first = 0, last = 0; first < cells.length; first = ++last) {
    const {place, layer} = cells[first];
    while (last + 1 < cells.length && cells[last + 1].place === place) last++;
    const range = first === last ? layer : `${layer}–${cells[last].layer}`;
    if (place) rangesByPlace.set(place, [...rangesByPlace.get(place) || [], range]);
  }
  const runs = [...rangesByPlace];
  if (runs.length === 1) return [runs[0][0]];
  return runs.map(([place, ranges], i) => `${ranges.join(", ")} on ${place}${runs[i + 1] ? ";" : ""}`);
}

function makeRow(plan, role) {
  const tensors = plan.tensors.filter((tensor) => tensor.role === role);
  if (!tensors.length) return [];
  const layers = tensors.some((t) => t.layer >= 0) ? [...Array(plan.model.layers).keys()] : [-1];
  const cells = layers.map((layer) => makeCell(plan, layer, tensors.filter((t) => t.layer === layer)));
  const runs = describeRuns(cells).flatMap((text) => [element("span", "", text), " "]);
  const label = element("p", "", element("span", "", ROLES[role]), element("small", "", ...runs));
  const strip = element("div", layers[0] < 0 ? "strip thin" : "strip", ...cells.map(({cell}) => cell));
  strip.setAttribute("aria-hidden", true);
  return [label, strip];
}

function makeDevice(plan, device) {
  const parts = Object.entries(USES).map(([use, name]) => {
    const amount = device[`${use}_bytes`];
    return {name, amount, text: size(amount)};
  });
  const total = sum(parts.map((part) => part.amount));
  const name = element("span", "", swatchOf(plan, device.name), device.name, " ");
  name.append(element("small", "", device.variant || ""));
  const taken = element("small", "", `${size(total)} of ${size(device.budget_bytes)}`);
  const card = element("div", "device", element("h3", "", name, taken));
  if (device.left_out) card.append(element("p", "note", `Not used: ${device.left_out}.`));
  else card.append(...shares(parts, Math.max(total, device.budget_bytes)));
  if (device.unified) card.append(element("p", "note", "It shares the CPU's memory."));
  return card;
}

function showCache(plan) {
  const slots = sum(plan.devices.map((device) => device.expert_slots));
  const experts = sum(plan.devices.map((device) => (device.expert_slots ? device.host_experts : 0)));
  const hasExperts = plan.tensors.some((tensor) => tensor.role === "experts");
  const reason = hasExperts ? "every expert is computed where it is stored" : "this model has no experts";
  byId("cache").hidden = !slots;
  byId("slots").textContent = slots ? `room for ${whole(slots)} of ${whole(experts)}` : "";
  byId("no-cache").textContent = slots ? "" : `None is in use: ${reason}.`;
}

export function showPlan(plan) {
  const {architecture, file_type: type, layers} = plan.model;
  byId("summary").textContent = `${architecture} ${type}, ${counted(layers, "layer")}`;
  const used = plan.devices.filter((device) => !device.left_out);
  const key = element("div", "key", ...used.map(({name}) => element("span", "", swatchOf(plan, name), name)));
  if (plan.tensors.some((t) => t.moves_to)) key.append(element("span", "", "→ streamed and cached"));
  byId("map").replaceChildren(...Object.keys(ROLES).flatMap((role) => makeRow(plan, role)), key);
  byId("devices").replaceChildren(...plan.devices.map((device) => makeDevice(plan, device)));
  showCache(plan);
}
