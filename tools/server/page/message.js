// One message on the screen. It is {role, content}, and a reply also has reasoning_content and a note.
import {counted, duration, element, rate, whole} from "./view.js";

// Splits a text into prose and fenced code, by turns. The last fence may still be open.
const FENCED = /\n{0,2}^```[\w+#.-]*\n([^]*?)(?:^``` *$\n*|$(?![^]))/m;
const PARAGRAPH_END = /(?<=[^\n])\n(?=\n)/;
const FURTHEST_REACH = 4; // of a forecast, in halves of the tokens read

// Appends where it can, so that a selection survives the next token.
function setText(holder, text) {
  const node = holder.firstChild;
  if (!node || !text.startsWith(node.data)) holder.textContent = text;
  else if (text.length > node.length) node.appendData(text.slice(node.length));
}

// Gives the holder a child for each of the pieces, keeping those that it has.
function fill(holder, pieces, tagAt, show) {
  while (holder.children.length > pieces.length) holder.lastChild.remove();
  for (let index = holder.children.length; index < pieces.length; index++)
    holder.append(Object.assign(element(tagAt(index)), {dir: "auto"}));
  [...holder.children].forEach((child, index) => show(child, pieces[index]));
}

// Each paragraph is a block, so that a new token makes the browser lay out only the last.
function showText(holder, text) {
  fill(holder, text.split(FENCED), (index) => (index % 2 ? "pre" : "p"), (child, piece) => {
    fill(child, piece ? piece.split(PARAGRAPH_END) : [], () => "span", setText);
  });
}

// A token costs more the later it comes. So the cost of those that are left is that of the later half of the
// ones read, plus its rise since the earlier half, carried on no further than it can be trusted.
export function forecast(reports) {
  const last = reports[reports.length - 1], start = {processed: last.cache, time_ms: 0};
  const read = last.processed - start.processed, left = last.total - last.processed;
  const middle = reports.filter((report) => report.processed <= start.processed + read / 2).pop() || start;
  const cost = (from, to) => (to.time_ms - from.time_ms) / (to.processed - from.processed) / 1000;
  const late = cost(middle, last), early = cost(start, middle);
  const reach = Math.min((last.processed - middle.processed + left) / read, FURTHEST_REACH);
  return {speed: 1 / late, seconds: left * (late + (early < late ? (late - early) * reach : 0))};
}

function describeProgress(reports) {
  const {processed, total} = reports[reports.length - 1], {speed, seconds} = forecast(reports);
  const read = `Reading the prompt: ${whole(processed)} of ${counted(total, "token")}`;
  if (!(seconds > 0 && speed > 0)) return read;
  return `${read} · ${rate(speed)} tokens/s · about ${duration(seconds)} left`;
}

export function describeTimings(timings) {
  const {predicted_n: written, predicted_per_second: speed, prompt_n: read, cache_n: cached} = timings;
  const reply = counted(written, "token") + (speed ? ` at ${rate(speed)} tokens/s` : "");
  const prompt = `prompt of ${whole(read + cached)} in ${(timings.prompt_ms / 1000).toFixed(1)} s`;
  return `${reply} · ${prompt}${cached ? `, ${whole(cached)} from the cache` : ""}`;
}

export class MessageView {
  constructor(message) {
    this.message = message;
    this.summary = element("summary");
    this.thoughts = element("div", "text");
    this.reasoning = element("details", "", this.summary, this.thoughts);
    this.answer = element("div", "text answer");
    this.bar = element("progress");
    this.bar.setAttribute("aria-label", "Reading the prompt");
    this.note = element("p", "note");
    this.root = element("article", message.role, this.reasoning, this.answer, this.bar, this.note);
    this.root.setAttribute("aria-label", message.role === "user" ? "You" : "The model");
    this.show();
  }

  // `progress` holds the server's reports on the prompt, and is given while the reply is under way.
  show(progress) {
    const {content, reasoning_content: reasoning = "", note = ""} = this.message;
    this.root.setAttribute("aria-busy", Boolean(progress));
    this.reasoning.hidden = !reasoning;
    this.summary.textContent = progress && !content ? "Reasoning…" : "Reasoning";
    showText(this.thoughts, reasoning);
    showText(this.answer, content);
    this.bar.hidden = !progress || Boolean(note);
    if (this.bar.hidden) {
      this.note.textContent = note;
      return;
    }
    const {processed, total} = progress[progress.length - 1] || {processed: 0, total: 1};
    Object.assign(this.bar, {max: total, value: processed});
    this.note.textContent = progress.length ? describeProgress(progress) : "Waiting for the model…";
  }
}
