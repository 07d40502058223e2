// The script of labeling.html. It is inlined there, since that page stands alone.

const sheet = JSON.parse(document.getElementById("sheet").textContent);
const inputs = [...document.querySelectorAll("input")];
const knownClasses = document.querySelector("datalist");

/** Offer a class that was typed for the other images too. */
function rememberClass(name) {
  const options = [...knownClasses.options];
  if (name && !options.some((option) => option.value === name)) {
    knownClasses.append(new Option("", name));
  }
}

/** Add the apostrophe that keeps a spreadsheet from running a label as a formula. */
function escapeFormula(label) {
  return label.replace(/^('*[=+\-@].)/, "'$1");
}

function csvLine(cells) {
  const quoted = cells.map((cell) => `"${cell.replaceAll('"', '""')}"`);
  return `${quoted.join(",")}\n`;
}

function saveSheet() {
  const rowsBelowHeader = sheet.rows.slice(1);
  for (const [index, input] of inputs.entries()) {
    rowsBelowHeader[index][0] = escapeFormula(input.value);
  }
  const file = new Blob(sheet.rows.map(csvLine), { type: "text/csv" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = sheet.name;
  link.click();
}

for (const input of inputs) {
  input.addEventListener("change", () => rememberClass(input.value));
}
document.querySelector("button").addEventListener("click", saveSheet);
