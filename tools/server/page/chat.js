// The conversation: sending, streaming and stopping. It lasts as long as the tab.
import {streamChat} from "./api.js";
import {describeTimings, MessageView} from "./message.js";
import {byId, recall, remember} from "./view.js";

const NEAR_THE_END = 40; // pixels
const DRAW_MS = 80; // between redrawings, since the model may need the same processor

const draft = byId("draft"), scroller = byId("scroller");
let messages = [];
let running = null; // the AbortController of the reply under way

// Follows the text as it grows, unless the reader has scrolled up.
function keepingAtEnd(change) {
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
  change();
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

function setDraft(text) {
  draft.value = text;
  fitDraft();
}

function fitDraft() {
  draft.style.height = "";
  if (draft.value) draft.style.height = `${draft.scrollHeight + draft.offsetHeight - draft.clientHeight}px`;
}

function showFailure(text) {
  Object.assign(byId("failure"), {textContent: text, hidden: !text});
}

function setRunning(controller) {
  running = controller;
  byId("send").textContent = running ? "Stop" : "Send";
  byId("send").classList.toggle("stop", Boolean(running));
  byId("clear").disabled = Boolean(running);
}

function add(message) {
  const view = new MessageView(message);
  messages.push(message);
  byId("messages").append(view.root);
  return view;
}

function take(reply, progress, {choices: [{delta, finish_reason: reason}], prompt_progress: read, timings}) {
  reply.content += delta.content || "";
  reply.reasoning_content += delta.reasoning_content || "";
  if (read) progress.push(read);
  if (timings) reply.note = describeTimings(timings);
  if (reason === "length") reply.note += " · cut off by the length limit";
}

async function receive(view, conversation) {
  const progress = [];
  let timer = 0;
  const draw = () => {
    timer = 0;
    keepingAtEnd(() => view.show(progress));
  };
  view.show(progress);
  scroller.scrollTop = scroller.scrollHeight;
  try {
    for await (const chunk of streamChat(conversation, running.signal)) {
      take(view.message, progress, chunk);
      timer = timer || setTimeout(draw, DRAW_MS);
    }
  } finally {
    clearTimeout(timer);
  }
}

// A turn that got no reply leaves the conversation, and its text can be changed and sent again.
function withdraw(views) {
  messages.length -= views.length;
  views.forEach((view) => view.root.remove());
  setDraft([views[0].message.content, draft.value].filter(Boolean).join("\n\n"));
}

async function send(text) {
  const asked = add({role: "user", content: text});
  const conversation = messages.map((message) => ({...message, note: undefined}));
  const reply = {role: "assistant", content: "", reasoning_content: "", note: ""}, view = add(reply);
  setDraft("");
  showFailure("");
  setRunning(new AbortController());
  try {
    await receive(view, conversation);
  } catch (error) {
    const wasStopped = running.signal.aborted;
    if (!wasStopped) showFailure(`The request failed: ${error.message}`);
    reply.note += wasStopped ? " · stopped" : " · failed";
    if (!reply.content && !reply.reasoning_content) withdraw([asked, view]);
  }
  keepingAtEnd(() => view.show());
  setRunning(null);
  remember("conversation", messages);
}

export function showConversation(saved = recall("conversation") || []) {
  if (running) return;
  messages = [];
  byId("messages").replaceChildren();
  saved.forEach(add);
  remember("conversation", messages);
  showFailure("");
  scroller.scrollTop = scroller.scrollHeight;
  draft.focus();
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) running.abort();
  else if (draft.value.trim()) send(draft.value);
  draft.focus();
});

// A phone's keyboard has no Shift+Enter, and an input method ends its words with Enter.
draft.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  if (!running) byId("composer").requestSubmit();
});

draft.addEventListener("input", fitDraft);

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing && running) running.abort();
});
