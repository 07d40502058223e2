// Building blocks of the page. Users' text only ever goes in as text nodes.

const FIELDS_ON_A_CARD = 8;

export function byId(id) {
  return document.getElementById(id);
}

export function element(tag, properties, ...children) {
  const created = document.createElement(tag);
  Object.assign(created, properties);
  created.append(...children);
  return created;
}

export function warn(text) {
  byId("alert").textContent = text;
  byId("alert").hidden = !text;
}

/** Give the elements that show a row in full. */
export function largeRow(row) {
  const parts = photos(row, "large");
  if (row.fields.length === 1) {
    parts.push(element("p", {}, row.fields[0].value));
  } else if (row.fields.length > 1) {
    parts.push(fieldTable(row.fields));
  }
  return parts;
}

/** Give the elements that show a row on a card. */
export function smallRow(row) {
  const parts = photos(row, "small");
  if (row.fields.length === 1) {
    parts.push(element("p", {}, row.fields[0].value));
  } else {
    const fields = row.fields.slice(0, FIELDS_ON_A_CARD);
    const texts = fields.map((field) => `${field.name}: ${field.value}`);
    parts.push(element("p", { className: "note" }, texts.join(" · ")));
  }
  return parts;
}

function photos(row, size) {
  if (!row.photo) {
    return [];
  }
  const photo = element("img", {
    src: `photo/${size}/${row.row}`,
    alt: `Photo of row ${row.row + 1}`,
  });
  return [photo];
}

function fieldTable(fields) {
  const header = tableRow("th", { name: "", value: "this row", typical: "typical" });
  const rows = fields.map((field) => tableRow("td", field));
  return element("table", {}, header, ...rows);
}

function tableRow(cellTag, field) {
  const name = element("th", {}, field.name);
  const value = element(cellTag, {}, field.value);
  const typical = element(cellTag, { className: "note" }, field.typical);
  return element("tr", {}, name, value, typical);
}
