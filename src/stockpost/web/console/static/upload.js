// Sends the chosen file as the request's body, and again whenever a question about it is answered.
"use strict";

const form = document.getElementById("upload");
const result = document.getElementById("result");
const show = (id) => result.replaceChildren(document.getElementById(id).content.cloneNode(true));
let attempt = {};

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button.primary");
  if (button.disabled) return;
  const [file] = document.getElementById("file").files;
  const options = new URLSearchParams(new FormData(form));
  options.set("name", file.name);
  // Never ahead of the server, whatever this computer's clock says.
  const saved = Math.min(file.lastModified, Number(form.dataset.opened) + performance.now());
  options.set("modified_at", new Date(saved).toISOString());
  // After a lost answer the same upload resumes under its key; a changed one needs another.
  const same = String(new URLSearchParams(new FormData(form))) + [file.name, file.size, file.lastModified];
  if (attempt.sent !== same) {
    options.set("key", `${options.get("key")}-${Math.round(performance.now())}`);
    attempt = { sent: same, options };
  }
  button.disabled = true;
  show("working");
  try {
    const headers = { "x-csrf": document.body.dataset.csrf };
    const response = await fetch("/upload/file?" + attempt.options, { method: "POST", body: file, headers });
    const answer = await response.json();
    if (answer.go) return location.assign(answer.go);
    if (response.ok) {
      result.innerHTML = answer.html; // drawn, and escaped, by the server
      form.elements.key.value = answer.key;
    } else {
      show("fault");
      if (response.status < 429) result.querySelector(".notice").textContent = answer.notice;
    }
  } catch {
    show("fault");
  }
  button.disabled = false;
  result.focus();
});

result.addEventListener("click", ({ target }) => {
  const field = form.elements[target.dataset.field];
  if (!field) return;
  if (field.type === "checkbox") field.checked = true;
  else field.value = target.value;
  if (field.name === "warehouse_from") form.elements.warehouse.value = "";
  form.requestSubmit();
});
