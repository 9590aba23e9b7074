// Numbers and names in words. The user's text is only ever set as text, never as markup.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const nameOf = column => (column === EVERY_COLUMN ? data.everyColumn : columns.get(column).name);
const counted = number => number.toLocaleString("en");
const toDigits = (value, digits) => Number(value.toPrecision(digits));
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// The shortest number that reads back as the value.
function asGiven(value) {
  if (Number.isNaN(value)) return "empty";
  for (let digits = 1; data.single && digits <= 9; digits++) {
    if (Math.fround(toDigits(value, digits)) === value) return String(toDigits(value, digits));
  }
  return String(value);
}

// A computed value, as finely as the column can be predicted, and in whole units at least.
function asEstimate(value, column) {
  if (Number.isNaN(value)) return "empty";
  const unit = Math.min(columns.get(column).unit || Math.abs(value) / 1e6, 1);
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.round(Math.log10(unit)) + 1;
  return digits > 0 ? String(toDigits(value, Math.min(digits, 15))) : "0";
}

const roundedSize = (size, column) =>
  size && column !== EVERY_COLUMN ? Number(asEstimate(size, column)) : size;

// What cleaning makes of a point, such as "replaced by 4.2".
function outcome(points, place) {
  const state = data.states[points.state[place]];
  const value = points.cleaned[place];
  if (state === "replaced") return `replaced by ${asEstimate(value, points.column)}`;
  if (state === "filled") return `filled with ${asEstimate(value, points.column)}`;
  if (state === "corrected") return `corrected to ${asEstimate(value, points.column)}`;
  return { suspect: "suspect, and kept", empty: "left empty" }[state] ?? state;
}
