// Text reaches the page only through `value` and `textContent`, so it is never read as markup.
const [source, target, swap, text, translation, key, keyRow, error, status] = [
  "source", "target", "swap", "text", "translation", "key", "key-row", "error", "status",
].map((id) => document.getElementById(id));

const AUTO = { code: "auto", name: "Detect" };
let languages = [];
let detected = null;
let timer = null;
let pending = null;

// Paths are relative, so the page also works behind a proxy's prefix.
async function call(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error ?? `The server answered with status ${response.status}.`);
  return answer;
}

const languageOf = (code) => languages.find((language) => language.code === code);

function fill(select, choices, wanted) {
  select.replaceChildren(...choices.map(({ code, name }) => new Option(name, code)));
  if (choices.some(({ code }) => code === wanted)) select.value = wanted;
}

function fillTargets(wanted) {
  fill(target, languageOf(source.value)?.targets.map(languageOf) ?? languages, wanted);
}

function show(answer, message = "") {
  detected = answer?.detectedLanguage?.language;
  translation.value = answer?.translatedText ?? "";
  translation.lang = target.value.replaceAll("_", "-");
  status.textContent = detected ? `Detected: ${languageOf(detected).name}` : "";
  error.textContent = message;
}

async function translate() {
  clearTimeout(timer);
  pending?.abort(); // A late answer must not replace a newer one.
  const { signal } = (pending = new AbortController());
  text.lang = languageOf(source.value)?.code.replaceAll("_", "-") ?? "";
  if (!text.value.trim()) return show(null);
  const body = JSON.stringify({ q: text.value, source: source.value, target: target.value, api_key: key.value.trim() });
  try {
    const answer = await call("translate", { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
    if (!signal.aborted) show(answer);
  } catch (failure) {
    if (!signal.aborted) show(null, failure.message);
  }
}

function swapLanguages() {
  const oldSource = languageOf(source.value)?.code ?? detected;
  source.value = target.value;
  fillTargets(oldSource);
  if (translation.value) [text.value, translation.value] = [translation.value, text.value];
  translate();
}

async function start() {
  const settings = await call("frontend/settings");
  languages = await call("languages");
  keyRow.hidden = !settings.keyRequired;
  fill(source, [...languages, AUTO], settings.language.source.code);
  fillTargets(settings.language.target.code);

  for (const field of [text, key]) {
    field.addEventListener("input", () => {
      clearTimeout(timer);
      timer = setTimeout(translate, settings.frontendTimeout);
    });
  }
  source.addEventListener("change", () => {
    fillTargets(target.value);
    translate();
  });
  target.addEventListener("change", translate);
  swap.addEventListener("click", swapLanguages);
  translate(); // The user may have begun to type.
}

start().catch((failure) => show(null, failure.message));
