// What a page does better with a script: buttons that copy a command, "/" for the search box, and a safe Back.

for (const command of navigator.clipboard ? document.querySelectorAll(".command") : []) {
  const text = command.textContent;
  const button = command.appendChild(document.createElement("button"));
  button.type = "button";
  button.textContent = "Copy";
  button.ariaLive = "polite";
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// Let a command wrap only at a space or after a slash, so that it does not wrap inside a version or a flag.
for (const code of document.querySelectorAll(".command code")) {
  const parts = (code.textContent ?? "").split(/(\s+)|(?<=\/)/).filter(Boolean);
  const unbroken = (textContent) => Object.assign(document.createElement("span"), { textContent });
  code.replaceChildren(...parts.map((part) => (part.trim() ? unbroken(part) : part)));
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLTextAreaElement;
  if (event.key === "/" && search instanceof HTMLElement && !isTyping) {
    event.preventDefault();
    search.focus();
  }
});

// Chromium keeps even a `no-store` page in its back/forward cache, so Back would show a private page after signing out.
addEventListener("pagehide", (event) => (document.documentElement.hidden = event.persisted));
addEventListener("pageshow", (event) => event.persisted && location.reload());

// Reloading the answer to a form must not send the form again, which could create a second token.
// If the answer is another page than the form's, it says which.
history.replaceState(history.state, "", document.querySelector("[data-page]")?.getAttribute("data-page") ?? location.href);
