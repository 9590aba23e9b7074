// The review as a CSV file that a spreadsheet opens safely.

// As `as_plain_text` in _formulas.py, since the reader undoes exactly that.
const FORMULA = /^(\s*=|[\t\r]|\s*[+\-@].*?([\p{L}\p{Nl}\p{No}]|\p{Nd}\s*[-+*/^&=<>(]))/su;
const PLAIN_NUMBER =
  /^\s*[+-]([\d.,]*\d([\d.,]*[eE][+-]?\d+| ?\u00b0?[\p{L}\p{Nl}\p{No}]{1,5}(\/s)?)|inf|NaN|nan)\s*$/u;

function csvField(value) {
  let text = String(value ?? "");
  if (/^[=+\-@ \t\r\n]/.test(text) && FORMULA.test(text) && !PLAIN_NUMBER.test(text))
    text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveReview() {
  const header = ["column", "start", "end", "kind", "size", "decision", "note"];
  const records = decisions.lines.map(line => {
    const labelled = {
      column: nameOf(line.column),
      start: line.window?.[0] ?? axis.label(line.start),
      end: line.window?.[1] ?? axis.label(line.end),
    };
    return header.map(field => csvField(labelled[field] ?? line[field]));
  });
  const text = [header, ...records].map(fields => `${fields.join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv;charset=utf-8" }));
  element("a", { href, download: "review.csv" }).click();
}
