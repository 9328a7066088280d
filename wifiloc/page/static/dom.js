// Helpers for the DOM. They insert text only as text, never as HTML.

export const $ = (id) => document.getElementById(id);

export function setText(id, text, problem = false) {
  // An unchanged text is left alone, so that it can be selected and is not read aloud again.
  if ($(id).textContent !== text) $(id).textContent = text;
  $(id).classList.toggle("problem", problem);
}

export function shape(tag, className, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.setAttribute("class", className);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export const circle = (className, [cx, cy], r) => shape("circle", className, { cx, cy, r });

export const lines = (className, linesPx, end = "") =>
  shape("path", className, { d: linesPx.map((line) => `M${line.join("L")}${end}`).join("") });

export const label = (className, [x, y], text) => Object.assign(shape("text", className, { x, y }), { textContent: text });

export const counted = (count, noun) => `${count ? count.toLocaleString() : "no"} ${noun}${count === 1 ? "" : "s"}`;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

const MAX_LETTERS = 30;
export const shortened = (text) => ([...text].length > MAX_LETTERS ? `${[...text].slice(0, MAX_LETTERS - 1).join("")}…` : text);

export function confirm(question, verb) {
  setText("question", question);
  setText("yes", verb);
  $("confirm").returnValue = "";
  $("confirm").showModal();
  return new Promise((resolve) => ($("confirm").onclose = () => resolve($("confirm").returnValue === "yes")));
}

/** Returns null if the browser forbids storage. The page then keeps its data only in memory. */
export function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}
