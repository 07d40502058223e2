// The Review view: many rows as cards, to confirm or correct at once.

import { request, sendChange, subscribe, undo } from "./client.js";
import { byId, element, smallRow, warn } from "./dom.js";
import { WIDGETS } from "./widgets.js";

// An option's value is a kind of list, a colon, and the name of a class. Either may be empty.
const ALL_ROWS = ":";

const filter = byId("shown");
let widget = null;
let listedClasses = "";
let cards = [];

function update({ state }) {
  widget = WIDGETS[state.widget];
  const classes = JSON.stringify(state.classes);
  if (classes !== listedClasses) {
    listedClasses = classes;
    listClasses(state.classes);
  }
}

function listClasses(classes) {
  const selected = filter.value;
  const options = [
    new Option("All rows", ALL_ROWS),
    new Option("Labels that look wrong", "wrong:"),
    new Option("Groups that fit no class", "novel:"),
  ];
  for (const [name, count] of classes) {
    options.push(new Option(`${name} (${count || "no label yet"})`, `:${name}`));
  }
  filter.replaceChildren(...options);
  const isStillThere = options.some((option) => option.value === selected);
  filter.value = isStillThere ? selected : ALL_ROWS;
  byId("names").replaceChildren(...classes.map(([name]) => new Option("", name)));
}

function selectedList() {
  return filter.value.split(":")[0];
}

function selectedClass() {
  return filter.value.replace(/^\w*:/, "");
}

/** Show a page of cards from `start` on. The first page replaces those that are shown. */
async function loadCards(start) {
  const search = {
    shown: selectedList(),
    name: selectedClass(),
    query: byId("query").value,
    start,
  };
  const path = `review?${new URLSearchParams(search)}`;
  const page = await request(path).catch((error) => warn(error.message));
  if (!page || search.query !== byId("query").value) {
    return;
  }
  if (start === 0) {
    cards = [];
    byId("cards").replaceChildren();
  }
  for (const row of page.rows) {
    addCard(row, search.shown);
  }
  byId("cards").classList.toggle("wide", !cards[0]?.photo);
  byId("total").textContent = `${page.total.toLocaleString()} rows`;
  byId("more").hidden = cards.length >= page.total;
  byId("rename").hidden = !search.name;
}

function reload() {
  return loadCards(0);
}

function addCard(row, list) {
  if (row.group && row.group !== cards.at(-1)?.group) {
    byId("cards").append(element("h2", {}, `Group ${row.group}`));
  }
  const checkbox = element("input", { type: "checkbox" });
  const caption = element("b", { className: "note" }, captionFor(row, list));
  const content = element("label", {}, checkbox, " ", caption, ...smallRow(row));
  byId("cards").append(element("figure", {}, content));
  cards.push({ ...row, checkbox });
}

function captionFor(row, list) {
  let guess = [row.guess ?? "no guess"].flat().join("; ");
  if (row.confidence) {
    guess += `, ${Math.round(100 * row.confidence)}%`;
  }
  if (!row.label) {
    return guess;
  }
  return list === "wrong" ? `✓ ${row.label}; looks like ${guess}` : `✓ ${row.label}`;
}

/** Give each selected card the label that `labelFor` returns for it, unless that is null. */
async function relabel(labelFor) {
  const selected = cards.filter((card) => card.checkbox.checked && labelFor(card) !== null);
  const byLabel = Map.groupBy(selected, (card) => JSON.stringify(labelFor(card)));
  for (const [label, group] of byLabel) {
    const rows = group.map((card) => card.row);
    await sendChange("answer", { rows, label: JSON.parse(label), asked: false });
  }
  await reload();
}

function confirmGuesses() {
  return relabel((card) => (card.label ? null : card.guess));
}

function giveTypedLabel() {
  return relabel(() => widget.parse(byId("other").value));
}

function toggleAll() {
  const allAreSelected = cards.every((card) => card.checkbox.checked);
  for (const card of cards) {
    card.checkbox.checked = !allAreSelected;
  }
}

async function renameClass() {
  await sendChange("rename", { old: selectedClass(), new: byId("other").value });
  await reload();
}

async function undoAndReload() {
  await undo();
  await reload();
}

export function openReview() {
  filter.focus();
  reload();
}

subscribe(update);
filter.addEventListener("change", reload);
byId("query").addEventListener("input", reload);
byId("more").addEventListener("click", () => loadCards(cards.length));
byId("all").addEventListener("click", toggleAll);
byId("confirm").addEventListener("click", confirmGuesses);
byId("correct").addEventListener("click", giveTypedLabel);
byId("rename").addEventListener("click", renameClass);
byId("revert").addEventListener("click", undoAndReload);
