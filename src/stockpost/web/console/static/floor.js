// The tablet's outbox. A report is stored before it is sent, and is sent again, with the same key and only by the
// person who made it, until the server gives its outcome. No stock is computed here.
"use strict";

const PREFIX = "stockpost.report.";
const RESEND_MS = 3000;
const PATIENCE_MS = 8000;
const DOUBLE_TAP_MS = 400;
const POSTED_SHOWN_MS = 10 * 60 * 1000;
const { sender: person, csrf } = document.body.dataset;
const outbox = document.getElementById("outbox");
const glimpses = new Map(); // what this person may know of other people's reports

const find = (key) => JSON.parse(localStorage.getItem(PREFIX + key));
const keep = (report) => localStorage.setItem(PREFIX + report.fields.key, JSON.stringify(report));
const forget = (key) => localStorage.removeItem(PREFIX + key);
const isMine = (report) => report.fields.sender === person;
const newKey = () => "tablet-" + [...crypto.getRandomValues(new Uint32Array(4))].map((n) => n.toString(16)).join("-");

function reports() {
  const keys = Object.keys(localStorage).filter((name) => name.startsWith(PREFIX));
  return keys.map((name) => find(name.slice(PREFIX.length))).sort((a, b) => a.made - b.made);
}

function cardOf(report) {
  if (isMine(report)) return report.html ?? document.getElementById(report.state).innerHTML;
  if (report.state === "posted") return "";
  return glimpses.get(report.fields.key) ?? document.getElementById(report.html ? "unread" : "foreign").innerHTML;
}

function draw() {
  const cards = reports().map((report) => {
    const card = document.createElement("div");
    card.dataset.key = report.fields.key;
    card.innerHTML = cardOf(report); // drawn, and escaped, by the server
    const shown = { notice: report.notice ?? "", ...report.fields };
    for (const slot of card.querySelectorAll("[data-show]")) slot.textContent = shown[slot.dataset.show] ?? "0";
    for (const part of card.querySelectorAll("[data-for]")) part.hidden = part.dataset.for !== report.fields.type;
    return card;
  });
  if (cards.map((card) => card.outerHTML).join("") !== outbox.innerHTML) outbox.replaceChildren(...cards);
}

async function ask(address, body) {
  try {
    const options = { method: body ? "POST" : "GET", body, headers: { "x-csrf": csrf } };
    const response = await fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
    const answer = await response.json();
    return response.ok ? answer : { notice: response.status < 429 ? answer.notice : "" };
  } catch {
    return {};
  }
}

async function follow({ fields, html: known }) {
  const { key, sender, number, workshop } = fields;
  const sends = sender === person && !known;
  const answer = await (sends
    ? ask("/floor/report", new URLSearchParams(fields))
    : ask("/floor/outcome?" + new URLSearchParams({ key, sender, number, workshop })));
  const report = find(key);
  if (!report) return;
  if (sender !== person) {
    if (answer.html) glimpses.set(key, answer.html);
  } else if (answer.html) {
    keep({ answered: Date.now(), ...report, ...answer });
    if (sends) refresh();
  } else if (!report.html) {
    keep({ ...report, state: "fault", notice: answer.notice });
  }
  draw();
}

// One round at a time, and one report at a time, so that a start reaches the server before its completion.
let rounds = Promise.resolve();
const followAll = () => (rounds = rounds.then(followEach, followEach));

async function followEach() {
  for (const report of reports()) {
    const { key } = report.fields;
    const writing = ["pending", "unknown", "failed"].includes(report.write_back);
    if (report.state === "posted" && !(writing && isMine(report))) {
      if (Date.now() - report.answered > POSTED_SHOWN_MS) forget(key);
    } else if (person && (!report.html || writing || !isMine(report))) {
      await follow(report);
    }
  }
  draw();
}

// The page shifts under the finger, so the second tap of a double tap could land on anything.
let submitted = -Infinity;
function ignoreSecondTap(event) {
  if (performance.now() - submitted > DOUBLE_TAP_MS) return;
  event.preventDefault();
  event.stopPropagation();
}
document.addEventListener("click", ignoreSecondTap, { capture: true });

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches(".report")) return;
  const typed = [...new FormData(form)].filter(([name, value]) => value.trim() && !["csrf", "back"].includes(name));
  const fields = Object.fromEntries(typed);
  if (!fields.quantity && !fields.scrap) {
    event.preventDefault();
    return form.elements.quantity.focus({ preventScroll: true });
  }
  // If this throws, the browser submits the form itself.
  if (!find(fields.key)) keep({ fields, made: Date.now(), state: "sending" });
  event.preventDefault();
  const offer = form.closest("[data-key]")?.dataset.key;
  for (const old of reports()) {
    if (old.fields.key === offer || (old.state === "posted" && isMine(old))) forget(old.fields.key);
  }
  if (!offer) {
    for (const name of ["quantity", "scrap"]) if (form.elements[name]) form.elements[name].value = "";
    form.elements.key.value = newKey();
    aim(document.querySelector(".amount input"));
  }
  submitted = performance.now();
  draw();
  scrollTo(0, 0);
  followAll();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-resend]")) followAll();
  if (target.matches("[data-done]")) {
    forget(target.closest("[data-key]")?.dataset.key);
    target.closest(".notice").remove();
  }
});

// The keypad stands in for the tablet's own keyboard, which would cover half the page.
let aimed = null;
function aim(input) {
  aimed?.classList.remove("aimed");
  aimed = input;
  aimed?.classList.add("aimed");
}
const keypad = document.querySelector(".keypad");
if (keypad) {
  keypad.hidden = false;
  for (const input of document.querySelectorAll(".amount input")) {
    input.inputMode = "none";
    input.addEventListener("focus", () => aim(input));
  }
  aim(document.querySelector(".amount input"));
  keypad.addEventListener("click", ({ target }) => {
    if (target.matches("button")) aimed.value = target.value ? aimed.value + target.value : aimed.value.slice(0, -1);
  });
}

async function keepFollowing() {
  await followAll();
  setTimeout(keepFollowing, RESEND_MS);
}
addEventListener("online", followAll);
addEventListener("storage", draw);
draw();
keepFollowing();
