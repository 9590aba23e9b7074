// The lines of the review, in the order in which they were decided, with undo and storage.
//
// A line has an `id`, which it shares with its event, and the fields of review.csv, with places
// for its column and its rows. The lines that this result has followed already are `applied`.

const appliedLines = lists.lines.map((line, k) => ({ ...line, id: `line ${k}`, applied: true }));

class Decisions {
  #key = `unmar review ${data.id}`;
  #history = [];
  #typingIn = null;
  #byId;
  lines;
  /** False once the browser has refused to store them. */
  kept = true;
  onChange = () => {};

  constructor() {
    this.#load();
    addEventListener("storage", event => event.key === this.#key && this.#load()); // another tab
  }

  get canUndo() {
    return this.#history.length > 0;
  }

  of(item) {
    return this.#byId.get(item.id);
  }

  /** Add lines, in place of any for the same events. Those `beneath` overrule no other line. */
  add(lines, beneath) {
    const ids = new Set(lines.map(line => line.id));
    const others = this.lines.filter(line => !ids.has(line.id));
    const fresh = lines.map(line => ({ ...line, applied: false }));
    this.#step(beneath ? [...fresh, ...others] : [...others, ...fresh], lines[0].id);
  }

  /** Change a line where it stands. A run of such edits is undone as one. */
  edit(item, fields) {
    const applied = this.of(item).applied && "note" in fields;
    const lines = this.lines.map(line =>
      line.id === item.id ? { ...line, ...fields, applied } : line,
    );
    if (this.#typingIn === item.id) this.#store(lines);
    else this.#step(lines, item.id);
    this.#typingIn = item.id;
  }

  withdraw(item) {
    this.#step(
      this.lines.filter(line => line.id !== item.id),
      item.id,
    );
  }

  /** Return the id of the event that the last step was about. */
  undo() {
    const { lines, id } = this.#history.pop();
    this.#typingIn = null;
    this.#store(lines);
    return id;
  }

  #step(lines, id) {
    this.#history.push({ lines: this.lines, id });
    this.#typingIn = null;
    this.#store(lines);
  }

  #store(lines) {
    try {
      localStorage.setItem(this.#key, JSON.stringify(lines));
    } catch {
      this.kept = false;
    }
    this.#set(lines);
  }

  #load() {
    let stored = null;
    try {
      stored = JSON.parse(localStorage.getItem(this.#key));
    } catch {
      this.kept = false;
    }
    this.#set(stored ?? appliedLines);
  }

  #set(lines) {
    this.lines = lines;
    this.#byId = new Map(lines.map(line => [line.id, line]));
    this.onChange();
  }
}

const decisions = new Decisions();

const touches = (line, column) => line.column === column || line.column === EVERY_COLUMN;

const lastLineOver = item =>
  decisions.lines.findLast(
    line => touches(line, item.column) && line.start <= item.start && item.end <= line.end,
  );

// The line that decides an event: its own, or else one that covers all of it.
const ruling = item => decisions.of(item) ?? lastLineOver(item);

const isNamed = item => axis.label(item.start) !== "" && axis.label(item.end) !== "";

function isAllowed(decision, item) {
  if (!isNamed(item)) return false;
  if (data.protected.includes(item.column)) return decision === "keep";
  return decision !== "correct" || item.column !== EVERY_COLUMN;
}
