const $ = (id) => document.getElementById(id);
// Users' text only ever goes in as text nodes.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
let state, item, view, refused = "", busy = false, ticked = new Set(), offers = [], cards = [], changes = 0;
const batches = [];

function warn(text) {
  $("alert").textContent = text;
  $("alert").hidden = !text;
}

async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(path, body && post).catch(() => null);
  if (!reply || reply.status === 403)
    throw new Error("The server has gone. Your answers so far are saved: run the command again, and open its new address.");
  const found = await reply.json();
  if (!reply.ok) throw new Error(found.error);
  return found;
}

// One change at a time, and shown only once the server has it on disk.
async function change(path, body) {
  if (busy) return;
  busy = true;
  changes++;
  try {
    const found = await ask(path, body);
    refused = "";
    if (found.batch) batches.push(found.batch);
    show(found);
    return found;
  } catch (error) {
    warn((refused = error.message));
  } finally {
    busy = false;
  }
}

function show(found) {
  const others = JSON.stringify(found.state.classes) !== JSON.stringify(state?.classes);
  state = found.state;
  warn(refused || state.problem);
  $("count").textContent = `${state.labels.toLocaleString()} of ${state.rows.toLocaleString()} labeled`;
  $("progress").hidden = !state.progress;
  if (state.progress) {
    const [task, value, max] = state.progress;
    $("progress").firstChild.textContent = task;
    Object.assign($("progress").lastChild, { max, value });
  }
  const waiting = state.training ? "Training…" : "The error is estimated once there are a few labels.";
  $("verdict").textContent = state.verdict || waiting;
  $("acceptance").textContent = state.acceptance;
  $("precision").value = state.precision;
  drawCurve();
  if (others) listClasses();
  if (found.item?.row !== item?.row || !found.item) showItem(found.item);
}

function drawCurve() {
  const points = state.history, [band, line] = $("curve").children;
  $("curve").toggleAttribute("hidden", points.length < 2);
  const top = Math.max(...points.map((point) => point[3]));
  const along = (part) => points.map((point, n) => `${(200 * n) / (points.length - 1 || 1)},${78 - (76 * point[part]) / top}`);
  band.setAttribute("points", [...along(2), ...along(3).reverse()].join(" "));
  line.setAttribute("points", along(1).join(" "));
}

function content(row, large) {
  const parts = row.photo ? [make("img", { src: `photo/${large ? "large" : "small"}/${row.row}`, alt: `Photo of row ${row.row + 1}` })] : [];
  if (row.fields.length === 1) return [...parts, make("p", {}, row.fields[0][1])];
  if (!large) return [...parts, make("p", { className: "note" }, row.fields.slice(0, 8).map(([name, cell]) => `${name}: ${cell}`).join(" · "))];
  const line = (cells, tag) => make("tr", {}, ...cells.map((cell, n) => make(n ? tag : "th", { className: n > 1 ? "note" : "" }, cell)));
  const lines = row.fields.map((cells) => line(cells, "td"));
  return lines.length ? [...parts, make("table", {}, line(["", "this row", "typical"], "th"), ...lines)] : parts;
}

function showItem(next) {
  item = next;
  const idle = state.progress || state.problem || state.labels < state.rows / 2 ? "…" : "Every row has been answered.";
  $("item").replaceChildren(...(item ? content(item, true) : [idle]));
  $("item").scrollTop = 0;
  ticked = new Set(state.task === "tags" && item?.guess ? item.guess : []);
  const hints = { classes: "Type to find a class, or to add one", tags: "Type to find a tag, or to add one", number: item?.guess ? `Its value; perhaps ${item.guess}` : "Its value" };
  Object.assign($("typed"), { value: "", placeholder: hints[state.task] });
  $("save").hidden = state.task === "classes";
  offer();
}

function offer() {
  const typed = $("typed").value.trim(), plain = (name) => name.toLowerCase().replace(/[_-]/g, " ");
  const known = state.classes.map(([name]) => name), words = plain(typed).split(" ");
  const names = [...new Set([...ticked, ...(item?.offers ?? []).filter((name) => known.includes(name)), ...known])];
  const exact = names.filter((name) => plain(name) === plain(typed));
  offers = [...new Set([...exact, ...names.filter((name) => words.every((word) => plain(name).includes(word)))])];
  offers = state.task === "number" || !item ? [] : offers.slice(0, Math.max(9, ticked.size));
  if (typed && !exact.length && item && state.task !== "number") offers.push(typed);
  $("offers").replaceChildren(...offers.map((name, n) => {
    const key = typed ? (n ? "" : "Enter") : keyOf(name, n);
    const button = make("button", { onclick: () => choose(name) }, key && make("kbd", {}, key), names.includes(name) ? name : `Add “${name}”`);
    if (state.task === "tags") button.ariaPressed = ticked.has(name);
    return button;
  }));
}

// Where names begin with digits, a digit must not stand for a place in the list.
function keyOf(name, place) {
  const names = state.classes.map(([known]) => known);
  if (!names.some((known) => /^\d/.test(known))) return place < 9 ? `${place + 1}` : "";
  return !place && state.task === "classes" && name === item.guess ? "Enter" : "";
}

const answer = (label) => item && change("answer", { rows: [item.row], label, asked: true });
const undo = () => change("undo", { batch: batches.pop() ?? null });

function choose(name) {
  $("typed").focus();
  if (state.task === "classes") return answer(name);
  ticked.delete(name) || ticked.add(name);
  $("typed").value = "";
  offer();
}

function save() {
  if (state.task === "number") return $("typed").value.trim() && answer($("typed").value);
  if ($("typed").value.trim()) return choose(offers[0]);
  if (state.task === "tags") answer([...ticked]);
  else if (item?.guess && item.guess === offers[0]) answer(item.guess);
}

$("typed").oninput = offer;
$("save").onclick = save;
$("skip").onclick = () => answer(null);
$("undo").onclick = undo;
document.onkeydown = (event) => {
  if (view !== "label" || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target.tagName === "SELECT") return;
  const empty = !$("typed").value, offered = empty && event.key !== "Enter" && offers.find((name, n) => keyOf(name, n) === event.key);
  const keys = { ArrowRight: empty && $("skip").onclick, ArrowLeft: empty && undo, Enter: !["BUTTON", "A"].includes(event.target.tagName) && save };
  const act = offered ? () => choose(offered) : keys[event.key];
  if (act) {
    event.preventDefault();
    if (!event.repeat) act();
  } else if (event.key.length === 1 && event.key !== " ") $("typed").focus();
};

function listClasses() {
  const before = $("shown").value;
  $("shown").replaceChildren(
    new Option("All rows", ":"), new Option("Labels that look wrong", "wrong:"), new Option("Groups that fit no class", "novel:"),
    ...state.classes.map(([name, count]) => new Option(`${name} (${count || "no label yet"})`, `:${name}`)),
  );
  $("shown").value = [...$("shown").options].some((option) => option.value === before) ? before : ":";
  $("names").replaceChildren(...state.classes.map(([name]) => new Option("", name)));
}

const chosenClass = () => $("shown").value.replace(/^\w*:/, "");

async function review(more) {
  const wanted = { shown: $("shown").value.split(":")[0], name: chosenClass(), query: $("query").value, start: more === true ? cards.length : 0 };
  const found = await ask(`review?${new URLSearchParams(wanted)}`).catch((error) => warn(error.message));
  if (!found || wanted.query !== $("query").value) return;
  if (more !== true) (cards = []), $("cards").replaceChildren();
  for (const row of found.rows) {
    if (row.group && row.group !== cards.at(-1)?.group) $("cards").append(make("h2", {}, `Group ${row.group}`));
    const guess = [row.guess ?? "no guess"].flat().join("; ") + (row.confidence ? `, ${Math.round(100 * row.confidence)}%` : "");
    const says = row.label ? `✓ ${row.label}` + (wanted.shown === "wrong" ? `; looks like ${guess}` : "") : guess;
    cards.push({ ...row, box: make("input", { type: "checkbox" }) });
    $("cards").append(make("figure", {}, make("label", {}, cards.at(-1).box, " ", make("b", { className: "note" }, says), ...content(row, false))));
  }
  $("cards").classList.toggle("wide", !cards[0]?.photo);
  $("total").textContent = `${found.total.toLocaleString()} rows`;
  $("more").hidden = cards.length >= found.total;
  $("rename").hidden = !wanted.name;
}

async function relabel(labelOf) {
  const chosen = cards.filter((card) => card.box.checked && labelOf(card) !== null);
  for (const [label, some] of Map.groupBy(chosen, (card) => JSON.stringify(labelOf(card))))
    await change("answer", { rows: some.map((card) => card.row), label: JSON.parse(label), asked: false });
  review();
}

const typedLabel = () => (state.task === "tags" ? $("other").value.split(";").filter((tag) => tag.trim()) : $("other").value);
$("shown").onchange = $("query").oninput = review;
$("more").onclick = () => review(true);
$("all").onclick = () => {
  const all = cards.every((card) => card.box.checked);
  for (const card of cards) card.box.checked = !all;
};
$("confirm").onclick = () => relabel((card) => (card.label ? null : card.guess));
$("correct").onclick = () => relabel(typedLabel);
$("rename").onclick = () => change("rename", { old: chosenClass(), new: $("other").value }).then(review);
$("revert").onclick = () => undo().then(review);
$("precision").onchange = () => change("precision", { precision: Number($("precision").value) });
$("write").onclick = async () => {
  $("done").textContent = "Training and writing…";
  $("done").textContent = (await change("finish", { out: $("out").value, unchecked: $("unchecked").checked }))?.done ?? "";
};

async function turnTo(name) {
  view = name;
  for (const button of document.querySelectorAll("[data-view]")) {
    button.ariaCurrent = button.dataset.view === name;
    $(button.dataset.view).hidden = button.dataset.view !== name;
  }
  $({ label: "typed", review: "shown", finish: "out" }[name]).focus();
  if (name === "review") review();
  if (name === "finish") {
    const found = await ask("finish");
    $("out").value = found.out;
    $("risk").hidden = found.promised;
  }
}
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => turnTo(button.dataset.view);

async function watch() {
  const before = changes;
  try {
    const found = await ask("now");
    if (before === changes && !busy) show(found);
  } catch (error) {
    warn(error.message);
  }
  setTimeout(watch, item ? 1000 : 200);
}
turnTo("label");
watch();
