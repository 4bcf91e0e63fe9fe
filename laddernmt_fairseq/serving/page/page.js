// Text reaches the page only through `value` and `textContent`, so it is never read as markup.
const [source, target, swap, text, translation, copy, key, keyRow, error, status] = [
  "source", "target", "swap", "text", "translation", "copy", "key", "key-row", "error", "status",
].map((id) => document.getElementById(id));

const AUTO = { code: "auto", name: "Detect" };
const LEAST_CONFIDENCE = 20; // Below it, the detected language is a guess, and the page does not name it.
const RETRY_MS = 2_000;
const PATIENCE_MS = 8_000; // Then the page says that the server is slow.
const deadlineMs = () => 30_000 + 10 * text.value.length; // Then it asks anew, since the connection may be dead.
const PASSING_STATUSES = [408, 429, 502, 503, 504];
const MOST_INSERTED_LINES = 100;
const STORE = `laddernmt ${location.pathname}`;

// The languages that the user picked, and the text that the last Swap replaced. The tab keeps them, with the text.
const chosen = { source: null, target: null, replaced: null };
let settings = null;
let languages = [];
let connected = false; // After a failure the server may be another, with other languages or a key.
let detected = null;
let timers = [];
let pending = null;

class Failure extends Error {
  constructor(message, mayPass = false) {
    super(message);
    this.mayPass = mayPass;
  }
}

// Paths are relative, so the page also works behind a proxy's prefix.
async function call(path, options) {
  let response, answer;
  try {
    response = await fetch(path, options);
    answer = response.headers.get("Content-Type")?.includes("json") ? await response.json() : null;
  } catch {
    throw new Failure("The server cannot be reached.", true);
  }
  options.signal.throwIfAborted();
  if (response.ok && answer) return answer;
  const message = answer?.error ?? `The server answered with status ${response.status}.`;
  throw new Failure(message, PASSING_STATUSES.includes(response.status));
}

const languageOf = (code) => languages.find((language) => language.code === code);
const sourceLanguage = () => languageOf(source.value) ?? detected;
const isBusy = () => translation.getAttribute("aria-busy") === "true";

function fill(select, choices, wanted) {
  // Replacing the options would close the list under the user's hand.
  if (String([...select.options].map(({ value }) => value)) !== String(choices.map(({ code }) => code))) {
    select.replaceChildren(...choices.map(({ code, name }) => new Option(name, code)));
  }
  select.selectedIndex = Math.max(0, choices.findIndex(({ code }) => code === wanted));
}

// Show the chosen languages, as far as the server has them. The target gives way while the text is in that language.
function showLanguages() {
  if (!settings) return;
  fill(source, [...languages.filter(({ targets }) => targets.length), AUTO], chosen.source);
  const reachable = sourceLanguage()?.targets ?? [];
  const wanted = chosen.target ?? settings.language.target.code;
  const offered = languageOf(source.value) ? reachable : languages.flatMap(({ targets }) => targets);
  const choices = languages.filter(({ code }) => offered.includes(code));
  fill(target, choices, reachable.includes(wanted) ? wanted : (reachable[0] ?? wanted));
  swap.disabled = !languageOf(target.value).targets.length;
  text.lang = sourceLanguage()?.code.replaceAll("_", "-") ?? "";
  translation.lang = target.value.replaceAll("_", "-");
}

function show({ translated = "", note = "", message = "", busy = false }) {
  translation.value = translated;
  translation.setAttribute("aria-busy", busy);
  copy.disabled = !translated;
  status.textContent = note;
  if (error.textContent !== message) error.textContent = message; // A screen reader says it at each change.
}

async function connect(signal) {
  [settings, languages] = await Promise.all([call("frontend/settings", { signal }), call("languages", { signal })]);
  connected = true;
  keyRow.hidden = !settings.keyRequired;
  showLanguages();
}

async function translate(signal) {
  if (settings.keyRequired && !key.value.trim()) throw new Failure("This server needs an API key. Enter it above.");
  if (!text.value.trim()) return {};
  if ([...text.value].length > settings.charLimit) {
    throw new Failure(`The text is too long: this server takes ${settings.charLimit.toLocaleString("en")} characters.`);
  }
  const query = { q: text.value, source: source.value, target: target.value, api_key: key.value.trim() };
  const headers = { "Content-Type": "application/json" };
  const answer = await call("translate", { method: "POST", headers, body: JSON.stringify(query), signal });

  const { language, confidence } = answer.detectedLanguage ?? {};
  detected = confidence > 0 ? languageOf(language) : null;
  showLanguages();
  if (target.value !== query.target) return translate(signal);
  if (detected?.code === target.value) throw new Failure(`This server does not translate from ${detected.name}.`);
  const note = detected && confidence >= LEAST_CONFIDENCE ? `Detected: ${detected.name}` : "";
  return { translated: answer.translatedText, note };
}

function cancel() {
  timers.splice(0).forEach(clearTimeout);
  pending?.abort(); // A late answer must not replace a newer one.
}

const later = (action, milliseconds) => timers.push(setTimeout(action, milliseconds));

// Bring the translation up to date, and keep trying while the failure may pass.
async function update() {
  cancel();
  const { signal } = (pending = new AbortController());
  later(() => show({ message: "The server is slow to answer. Still waiting…", busy: true }), PATIENCE_MS);
  later(update, deadlineMs());
  const wasConnected = connected;
  try {
    if (!connected) await connect(signal);
    const result = await translate(signal);
    cancel();
    show(result);
  } catch (failure) {
    if (signal.aborted) return;
    cancel();
    connected = false;
    if (wasConnected && !failure.mayPass) return update(); // The server's settings may have changed.
    show({ message: failure.mayPass ? `${failure.message} Trying again…` : failure.message });
    if (failure.mayPass) later(update, RETRY_MS);
  }
}

// Mark the translation as outdated at once, and ask for a new one when the user pauses.
function changed() {
  cancel();
  if (!text.value.trim()) detected = null;
  showLanguages();
  translation.setAttribute("aria-busy", true);
  copy.disabled = true;
  later(update, settings?.frontendTimeout ?? 0);
  try {
    sessionStorage.setItem(STORE, JSON.stringify({ chosen, text: text.value }));
  } catch {} // The browser's storage may be off or full.
}

function restore() {
  try {
    const saved = JSON.parse(sessionStorage.getItem(STORE));
    Object.assign(chosen, saved.chosen);
    text.value ||= saved.text; // The user may have begun to type.
  } catch {} // Nothing was stored.
}

// Unlike setting `value`, inserting keeps the undo history. But Chromium lays out the page anew for each line.
function replaceText(value) {
  text.focus({ preventScroll: true });
  text.select();
  if (value.split("\n").length > MOST_INSERTED_LINES || !document.execCommand("insertText", false, value)) {
    text.value = value;
  }
  swap.focus();
}

// Only an up-to-date translation replaces the text, and a second Swap brings the text back.
function swapLanguages() {
  [chosen.source, chosen.target] = [target.value, sourceLanguage()?.code ?? null];
  if (chosen.replaced?.by === text.value && chosen.replaced.language === chosen.source) {
    replaceText(chosen.replaced.text);
    chosen.replaced = null;
  } else if (translation.value && !isBusy()) {
    const original = text.value;
    replaceText(translation.value);
    chosen.replaced = { text: original, language: chosen.target, by: text.value };
  }
  show({});
  changed();
}

// `navigator.clipboard` needs HTTPS, which a server on the local network lacks.
function copyTranslation() {
  getSelection().selectAllChildren(translation);
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", translation.value);
    event.preventDefault();
  };
  const copied = document.execCommand("copy");
  document.oncopy = null;
  if (copied) getSelection().removeAllRanges();
  status.textContent = copied ? "Copied" : "Copy the selected text";
}

for (const field of [text, key]) field.addEventListener("input", changed);
for (const select of [source, target]) {
  select.addEventListener("change", () => {
    Object.assign(chosen, { source: source.value, target: target.value });
    detected = null;
    changed();
  });
}
swap.addEventListener("click", swapLanguages);
copy.addEventListener("click", copyTranslation);
restore();
changed();
