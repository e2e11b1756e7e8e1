// The figures that change: speed, load and the expert cache's hit rate, for all clients together.
import {byId, percent, rate, shares, sum, whole} from "./view.js";

const KEPT_SAMPLES = 60, CHART_HEIGHT = 20;
const PICKS = {cached: "On the GPU already", streamed: "Sent to the GPU", cpu: "Computed on the CPU"};

// Tokens in a second of work. Their count rises in steps, so the time runs from the last step. The server
// adds up the seconds of requests that run together, and then the clock is the better measure.
class Speedometer {
  constructor(id, tokens, seconds) {
    Object.assign(this, {id, tokens, seconds, from: null});
  }

  // The speed in the last interval, or 0 if there was no such work.
  read(now) {
    const from = this.from || now, tokens = now[this.tokens] - from[this.tokens];
    const seconds = Math.min(now[this.seconds] - from[this.seconds], now.time - from.time);
    const hasMoved = tokens > 0 && seconds > 0;
    if (hasMoved) byId(this.id).textContent = rate(tokens / seconds);
    const isBetweenSteps = !tokens && seconds > 0 && now.requests_processing > 0;
    if (!isBetweenSteps) this.from = now;
    byId(this.id).classList.toggle("past", !hasMoved && !isBetweenSteps);
    return hasMoved ? tokens / seconds : 0;
  }
}

const replies = new Speedometer("reply-speed", "tokens_predicted_total", "tokens_predicted_seconds_total");
const prompts = new Speedometer("prompt-speed", "prompt_tokens_total", "prompt_seconds_total");
let samples = [];

function showChart() {
  const speeds = [...Array(KEPT_SAMPLES - samples.length).fill(0), ...samples.map((sample) => sample.speed)];
  const top = Math.max(...speeds) || 1;
  const line = speeds.map((speed, x) => `${x},${CHART_HEIGHT * (1 - speed / top)}`).join(" ");
  const [, area, edge] = byId("chart").children;
  area.setAttribute("points", `0,${CHART_HEIGHT} ${line} ${KEPT_SAMPLES - 1},${CHART_HEIGHT}`);
  edge.setAttribute("points", line);
}

function showLoad(now) {
  const running = now.requests_processing, queued = now.requests_deferred;
  byId("load").textContent = running || queued ? `${running} running, ${queued} queued` : "idle";
  byId("held").textContent =
    `The KV cache holds ${whole(now.context_tokens_held)} of ${whole(now.context_tokens)} tokens.`;
}

const picksOf = (sample) => Object.keys(PICKS).map((kind) => sample[`expert_picks_${kind}_total`]);

function showPicks(now) {
  const picks = picksOf(now), earlier = picksOf(samples[0]), all = sum(picks);
  byId("hit-rate").textContent = percent(picks[0], all);
  byId("recent-hit-rate").textContent = percent(picks[0] - earlier[0], all - sum(earlier));
  const names = Object.values(PICKS);
  const parts = picks.map((amount, index) => ({name: names[index], amount, text: percent(amount, all)}));
  byId("picks").replaceChildren(...shares(parts, all));
}

export function showMetrics(metrics) {
  const now = {...metrics, time: performance.now() / 1000};
  now.speed = replies.read(now);
  prompts.read(now);
  samples = [...samples.filter((sample) => now.time - sample.time <= KEPT_SAMPLES), now].slice(-KEPT_SAMPLES);
  showChart();
  showLoad(now);
  showPicks(now);
}

// The counts of a server that has restarted begin anew.
export function forgetMetrics() {
  samples = [];
  replies.from = prompts.from = null;
}
