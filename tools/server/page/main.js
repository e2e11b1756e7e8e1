// Gets in, with the key if the server wants one, and then keeps the page up to date.
import {getJson, getMetrics, hasKey, setKey} from "./api.js";
import {showConversation} from "./chat.js";
import {forgetMetrics, showMetrics} from "./live.js";
import {showPlan} from "./placement.js";
import {byId, remember} from "./view.js";

const POLL_MS = 1000;

// False at first and after a failure, as the server may come back with another model.
let knowsServer = false;

function showLocked(isLocked) {
  byId("unlock").hidden = !isLocked;
  byId("app").hidden = byId("actions").hidden = byId("model").hidden = isLocked;
  byId("lock").hidden = !hasKey();
}

function showMachine(isShown) {
  byId("app").classList.toggle("machine-first", isShown);
  byId("flip").textContent = isShown ? "Chat" : "Machine";
}

function askForKey() {
  byId("wrong-key").hidden = !hasKey();
  setKey(null);
  showLocked(true);
  document.title = "sluice";
  byId("key").focus();
}

async function meetServer() {
  const {data: [model]} = await getJson("models");
  showPlan(await getJson("plan"));
  forgetMetrics();
  byId("model").textContent = model.id;
  document.title = `${model.id} · sluice`;
  if (byId("app").hidden) {
    showLocked(false);
    showConversation();
  }
}

// Runs until the server asks for a key. A tab that nobody sees asks nothing more.
async function watch() {
  try {
    if (!knowsServer) await meetServer();
    if (!document.hidden) showMetrics(await getMetrics());
    knowsServer = true;
    byId("offline").hidden = true;
  } catch (error) {
    knowsServer = false;
    byId("offline").hidden = error.status === 401;
    if (error.status === 401) return askForKey();
  }
  setTimeout(watch, POLL_MS);
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  byId("unlock").hidden = true;
  watch();
});

byId("lock").addEventListener("click", () => {
  setKey(null);
  remember("conversation", []);
  location.reload();
});

byId("clear").addEventListener("click", () => {
  showMachine(false);
  showConversation([]);
});

byId("flip").addEventListener("click", () => showMachine(!byId("app").classList.contains("machine-first")));
byId("address").textContent = new URL("v1", location.href).href;
watch();
