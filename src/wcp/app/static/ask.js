// The Label view: one row, and the keys and buttons that answer it.

import { sendChange, subscribe, undo } from "./client.js";
import { byId, element, largeRow } from "./dom.js";
import { WIDGETS } from "./widgets.js";

// There is one offer for each digit key.
const OFFER_COUNT = 9;

const field = byId("typed");
let widget = null;
let knownNames = [];
let item = null;

/** What a widget reads and does. */
const form = {
  guess: null,
  offers: [],
  ticked: new Set(),
  typed: () => field.value.trim(),
  answer(label) {
    if (item) {
      sendChange("answer", { rows: [item.row], label, asked: true });
    }
  },
  toggle(name) {
    if (form.ticked.has(name)) {
      form.ticked.delete(name);
    } else {
      form.ticked.add(name);
    }
    field.value = "";
    showOffers();
  },
};

function update(reply) {
  widget = WIDGETS[reply.state.widget];
  knownNames = reply.state.classes.map(([name]) => name);
  if (!reply.item || reply.item.row !== item?.row) {
    item = reply.item;
    showItem(reply.state);
  }
}

function showItem(state) {
  const content = item ? largeRow(item) : [textWithoutItem(state)];
  byId("item").replaceChildren(...content);
  byId("item").scrollTop = 0;
  form.guess = item?.guess;
  form.ticked = new Set(widget.ticksNames ? form.guess : []);
  field.value = "";
  field.placeholder = widget.placeholder(form.guess);
  byId("save").hidden = !widget.hasSaveButton;
  showOffers();
}

function textWithoutItem(state) {
  const isWaiting = state.progress || state.problem || state.labels < state.rows / 2;
  return isWaiting ? "…" : "Every row has been answered.";
}

function showOffers() {
  form.offers = item && widget.offersNames ? findOffers() : [];
  byId("offers").replaceChildren(...form.offers.map(offerButton));
}

/** List the names that match what was typed, the likeliest first, and last a new one. */
function findOffers() {
  const likely = item.offers.filter((name) => knownNames.includes(name));
  const names = unique([...form.ticked, ...likely, ...knownNames]);
  const query = normalise(form.typed());
  const words = query.split(" ");
  const exact = names.filter((name) => normalise(name) === query);
  const partial = names.filter((name) => words.every((word) => normalise(name).includes(word)));
  const limit = Math.max(OFFER_COUNT, form.ticked.size);
  const offers = unique([...exact, ...partial]).slice(0, limit);
  if (form.typed() && exact.length === 0) {
    offers.push(form.typed());
  }
  return offers;
}

function unique(names) {
  return [...new Set(names)];
}

function normalise(name) {
  return name.toLowerCase().replace(/[_-]/g, " ");
}

function offerButton(name, index) {
  const button = element("button", { onclick: () => choose(name) });
  const key = shortcut(name, index);
  if (key) {
    button.append(element("kbd", {}, key));
  }
  const isKnown = knownNames.includes(name) || form.ticked.has(name);
  button.append(isKnown ? name : `Add “${name}”`);
  if (widget.ticksNames) {
    button.ariaPressed = form.ticked.has(name);
  }
  return button;
}

/** Give the key that picks an offer, or null. */
function shortcut(name, index) {
  if (form.typed()) {
    return index === 0 ? "Enter" : null;
  }
  // Where names begin with digits, a digit must not stand for a place in the list.
  if (knownNames.some((known) => /^\d/.test(known))) {
    return index === 0 && name === form.guess ? "Enter" : null;
  }
  return index < OFFER_COUNT ? String(index + 1) : null;
}

function choose(name) {
  field.focus();
  widget.choose(form, name);
}

function save() {
  if (item) {
    widget.save(form);
  }
}

function skip() {
  form.answer(null);
}

/** Give the function that a key stands for, or null. */
function actionFor(event) {
  if (event.key === "Enter") {
    const hasOwnAction = ["BUTTON", "A"].includes(event.target.tagName);
    return hasOwnAction ? null : save;
  }
  if (field.value) {
    return null;
  }
  if (event.key === "ArrowRight") {
    return skip;
  }
  if (event.key === "ArrowLeft") {
    return undo;
  }
  const offer = form.offers.find((name, index) => shortcut(name, index) === event.key);
  return offer ? () => choose(offer) : null;
}

function onKeyDown(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const isElsewhere = byId("label").hidden || event.target.tagName === "SELECT";
  if (hasModifier || isElsewhere || event.isComposing) {
    return;
  }
  const action = actionFor(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat) {
      action();
    }
  } else if (event.key.length === 1 && event.key !== " ") {
    field.focus();
  }
}

export function openAsk() {
  field.focus();
}

subscribe(update);
field.addEventListener("input", showOffers);
byId("save").addEventListener("click", save);
byId("skip").addEventListener("click", skip);
byId("undo").addEventListener("click", undo);
document.addEventListener("keydown", onKeyDown);
