// The ways to enter a label, by the name that the server's `LabelEntry` gives.
//
// `choose` and `save` act on the form of ask.js. `parse` reads a label that was typed in Review.

/** One name is picked, which answers at once. */
const one = {
  offersNames: true,
  ticksNames: false,
  hasSaveButton: false,
  placeholder: () => "Type to find a class, or to add one",
  parse: (text) => text,
  choose(form, name) {
    form.answer(name);
  },
  save(form) {
    if (form.typed()) {
      this.choose(form, form.offers[0]);
    } else if (form.guess && form.guess === form.offers[0]) {
      form.answer(form.guess);
    }
  },
};

/** Any number of names are ticked, and then saved. */
const many = {
  offersNames: true,
  ticksNames: true,
  hasSaveButton: true,
  placeholder: () => "Type to find a tag, or to add one",
  parse: (text) => text.split(";").filter((name) => name.trim()),
  choose(form, name) {
    form.toggle(name);
  },
  save(form) {
    if (form.typed()) {
      this.choose(form, form.offers[0]);
    } else {
      form.answer([...form.ticked]);
    }
  },
};

/** A value is typed. */
const value = {
  offersNames: false,
  ticksNames: false,
  hasSaveButton: true,
  placeholder: (guess) => (guess ? `Its value; perhaps ${guess}` : "Its value"),
  parse: (text) => text,
  save(form) {
    if (form.typed()) {
      form.answer(form.typed());
    }
  },
};

export const WIDGETS = { one, many, value };
