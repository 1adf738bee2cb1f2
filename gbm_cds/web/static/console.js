// Posts forms to the JSON API, and polls the displayed study for changes.

const POLL_INTERVAL_MS = { working: 2000, settled: 10000 };
const status = document.querySelector("[data-progress-url]");
let hasUserInput = false;

/** Stop automatic reloads, which would discard typed text or the viewer's position. */
export function preventAutomaticReload() {
  hasUserInput = true;
}

/** Load a classic script after the page has loaded, so that it delays neither the text nor the preview image. */
export async function loadScript(url) {
  if (document.readyState !== "complete") await new Promise((resolve) => addEventListener("load", resolve));
  await new Promise((resolve, reject) => {
    const onerror = () => reject(new Error(`${url} could not be loaded.`));
    document.head.append(Object.assign(document.createElement("script"), { src: url, onload: resolve, onerror }));
  });
}

function showError(container, message) {
  const line = container.querySelector(".error") ?? container.appendChild(document.createElement("strong"));
  line.className = "error";
  line.setAttribute("role", "alert");
  line.textContent = message;
}

/** POST `body`, and reload the page on success. An error is shown in `container`. Returns whether it succeeded. */
export async function postAction(url, body, container, version = status?.dataset.version) {
  const headers = { "Content-Type": "application/json", ...(version && { "If-Match": `"${version}"` }) };
  try {
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
    const result = await response.json();
    if (response.ok) {
      sessionStorage.setItem("done", result.done);
      history.scrollRestoration = "manual";
      setTimeout(() => location.reload());
      return true;
    }
    showError(container, result.error);
  } catch {
    showError(container, "The daemon didn't answer. Load the page again to see whether this was done.");
  }
  return false;
}

async function submitForm(form) {
  const fields = [...form.querySelectorAll("[name]:enabled")];
  const entries = fields.map((field) => [field.name, "json" in field.dataset ? JSON.parse(field.value) : field.value]);
  const button = form.querySelector("button");
  button.disabled = true;
  button.disabled = await postAction(form.getAttribute("action"), Object.fromEntries(entries), form);
}

function showPollNotice(message) {
  const notice = document.getElementById("changed");
  notice.querySelector("span").textContent = message;
  notice.hidden = !message;
}

async function pollProgress() {
  const displayed = JSON.parse(status.dataset.progress);
  const response = document.hidden ? undefined : await fetch(status.dataset.progressUrl).catch(() => null);
  if (response?.ok) {
    const current = await response.json();
    const hasChanged = Object.keys(displayed).some((key) => current[key] !== displayed[key]);
    if (hasChanged && !hasUserInput) return location.reload();
    showPollNotice(hasChanged ? `This study has changed. ${current.reason}` : "");
  } else if (response !== undefined) {
    showPollNotice("This page has lost contact with the daemon, and may be out of date.");
  }
  setTimeout(pollProgress, POLL_INTERVAL_MS[displayed.settled ? "settled" : "working"]);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (!form.dataset.confirm || confirm(form.dataset.confirm)) submitForm(form);
});

document.addEventListener("input", ({ target }) => {
  preventAutomaticReload();
  if (!("switch" in target.dataset)) return;
  for (const group of target.form.querySelectorAll("[data-case]")) group.disabled = group.dataset.case !== target.value;
});

const done = document.getElementById("done");
done.textContent = sessionStorage.getItem("done");
done.hidden = !done.textContent;
sessionStorage.removeItem("done");
addEventListener("pagehide", () => {
  if (!sessionStorage.getItem("done")) history.scrollRestoration = "auto";
});

if (status) setTimeout(pollProgress, POLL_INTERVAL_MS.working);
