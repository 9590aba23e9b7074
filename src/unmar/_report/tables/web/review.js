// The desk: the open item, the decisions on it, and the keys. This starts the page.

const MEANINGS = {
  spike: "Far from what was expected.",
  empty: "No values.",
  unusual: "Off for a while, as a real event may be.",
  shift: "The level stepped away.",
  drift: "The level crept away.",
  stuck: "The value stopped moving.",
  outage: "Many columns failed together.",
  limit: "Outside its limits.",
  marked: "Marked by the reviewer.",
};

let current = null; // the open item
let lastListed = null; // where Next goes on from, after a detour to a marked stretch

byId("review").hidden = !data.timed && foundEvents.length + appliedLines.length === 0;
byId("review").classList.toggle("unordered", !data.timed);
const queue = new Queue(openItem);
const viewer = data.timed ? new Viewer(bandsOf, openMark) : null;

function band(item) {
  const line = decisions.of(item);
  return { ...item, ...line, label: line ? `${item.kind}: ${line.decision}` : item.kind };
}

function bandsOf(column) {
  return queue.items.filter(item => item.kind !== "spike" && touches(item, column)).map(band);
}

// ---- Showing the open item

function facts(item) {
  const rows = item.end + 1 - item.start;
  const parts =
    data.timed || rows > 1 ? [`${when(item)}${rows > 1 ? ` (${counted(rows)} rows)` : ""}.`] : [];
  const isWholeRow = item.column === EVERY_COLUMN && item.kind === "spike";
  parts.push(
    isWholeRow
      ? "Strange as a whole. A decision covers the sound columns too."
      : (MEANINGS[item.kind] ?? ""),
  );
  if (item.grade && item.size && item.column !== EVERY_COLUMN) {
    const extent = { drift: "In the end", shift: "On average", unusual: "On average" }[item.kind];
    const size = `${toDigits(Math.abs(item.size), 3)} too ${item.size > 0 ? "high" : "low"}`;
    parts.push(`${extent ?? (rows > 1 ? "Up to" : "About")} ${size}.`);
  }
  if (data.protected.includes(item.column))
    parts.push("The column is protected, so it can only be kept.");
  if (!isNamed(item))
    parts.push("A review cannot name a row without a label: mark a wider stretch.");
  const last = lastLineOver(item);
  if (last && last.id !== item.id) parts.push(`Another decision covers it: ${last.decision}.`);
  return parts.join(" ");
}

function fillFields() {
  const line = decisions.of(current) ?? current;
  const isMark = current.id.startsWith("mark");
  byId("size").value = line.column === EVERY_COLUMN ? "" : (line.size ?? "");
  byId("size").setCustomValidity("");
  byId("shape").value = line.kind === "drift" ? "drift" : "shift";
  byId("note").value = line.note ?? "";
  byId("every").checked = line.column === EVERY_COLUMN;
  byId("every-label").hidden = !isMark;
}

function showColumn(column) {
  if (viewer) viewer.go({ column });
  else showHistogram(current, column);
}

const leadingColumn = item =>
  item.column === EVERY_COLUMN ? (worstCells(item)[0]?.column ?? data.firstColumn) : item.column;

function refresh() {
  byId("undo").disabled = !decisions.canUndo;
  byId("unkept").hidden = decisions.kept;
  byId("event").hidden = !current;
  queue.choose(current);
  showEvidence(current, showColumn);
  if (current) {
    byId("event-title").textContent =
      `${titleOf(current)}: ${data.timed ? current.kind : axis.shown(current.start)}`;
    byId("event-facts").textContent = facts(current);
    for (const button of byId("choices").querySelectorAll("button")) {
      button.ariaPressed = String(decisions.of(current)?.decision === button.value);
      button.disabled = !isAllowed(button.value, current);
    }
    byId("size").disabled = byId("shape").disabled = !isAllowed("correct", current);
    byId("withdraw").disabled = !decisions.of(current);
    if (!viewer) showHistogram(current, leadingColumn(current));
  }
  if (viewer) viewer.selected = current && band(current);
}

function openItem(item) {
  current = lastListed = item;
  fillFields();
  refresh();
  viewer?.showEvent(item, leadingColumn(item));
}

function openMark(stretch) {
  const id = `mark ${Date.now()} ${Math.random()}`;
  current = { ...stretch, id, kind: "marked", size: sizeToJoin(stretch, "shift") };
  fillFields();
  refresh();
  viewer.draw();
}

function step(by) {
  const place = queue.shown.findIndex(item => item.id === lastListed?.id);
  const item = queue.shown[clamp(place + by, 0, queue.shown.length - 1)];
  if (item) openItem(item);
}

// ---- Deciding

// The size and the kind that the fields give a correction, or null if they hold no number.
function correction() {
  const text = byId("size").value.trim();
  const size = text ? Number(text) : NaN;
  byId("size").setCustomValidity(
    Number.isFinite(size) ? "" : "Give the number to subtract, such as -1.5.",
  );
  const kind =
    byId("shape").value === "drift" ? "drift" : current.kind === "drift" ? "shift" : current.kind;
  return Number.isFinite(size) ? { size, kind } : null;
}

function decide(decision) {
  if (!current || !isAllowed(decision, current)) return;
  const fields = decision === "correct" ? correction() : {};
  if (!fields) return byId("size").reportValidity();
  // Strange rows often lie inside the fault of one column, and must not undo the decision on that.
  const beneath = current.column === EVERY_COLUMN && current.kind === "spike";
  decisions.add([{ ...current, ...fields, decision, note: byId("note").value }], beneath);
  if (byId("move-on").checked && current === lastListed) step(1);
}

function decideMany(decision) {
  const possible = item =>
    isAllowed(decision, item) && (decision !== "correct" || ["shift", "drift"].includes(item.kind));
  const note = byId("many-note").value;
  const lines = queue.undecided
    .filter(possible)
    .map(item => ({ ...item, decision, note: item.note || note }));
  if (lines.length === 0) return;
  decisions.add(lines, true);
  byId("many-note").value = "";
  fillFields();
}

function undo() {
  if (!decisions.canUndo) return;
  const id = decisions.undo();
  const item = queue.items.find(other => other.id === id);
  if (item && id !== current.id) openItem(item);
  else fillFields();
}

const withdraw = () => current && decisions.of(current) && decisions.withdraw(current);

decisions.onChange = () => {
  byId("saved").hidden = true;
  queue.update();
  refresh();
  viewer?.draw();
};

// ---- The controls

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("undo").onclick = undo;
byId("withdraw").onclick = withdraw;
for (const button of byId("choices").querySelectorAll("button"))
  button.onclick = () => decide(button.value);
for (const button of byId("many").querySelectorAll("button"))
  button.onclick = () => decideMany(button.value);

byId("note").oninput = () => {
  if (decisions.of(current)) decisions.edit(current, { note: byId("note").value });
  else current.note = byId("note").value;
};
byId("size").oninput = () => {
  const fields = correction();
  if (fields && decisions.of(current)?.decision === "correct") decisions.edit(current, fields);
};
byId("shape").onchange = () => {
  const suggestion =
    current.kind === "marked" && !decisions.of(current) && sizeToJoin(current, byId("shape").value);
  if (suggestion) byId("size").value = suggestion;
  byId("size").oninput();
};
byId("every").onchange = () => {
  const line = decisions.of(current);
  current = { ...current, column: byId("every").checked ? EVERY_COLUMN : viewer.view.column };
  if (line && isAllowed(line.decision, current))
    decisions.edit(current, { column: current.column });
  else if (line) decisions.withdraw(current);
  else decisions.onChange();
};
byId("save").onclick = () => {
  saveReview();
  byId("command").textContent = document.querySelector("meta[name=rerun]").content;
  byId("saved").hidden = false;
};

document.addEventListener("click", ({ target }) => {
  if (target.dataset.show) viewer.showAll(Number(target.dataset.show));
});
addEventListener("beforeprint", () => queue.addNotes());

// A menu that was used by pointer gives the keys back, as does a field on Enter or Escape.
let usesPointer = false;
addEventListener("pointerdown", () => (usesPointer = true));
addEventListener(
  "change",
  ({ target }) => usesPointer && target.matches("select") && target.blur(),
);

addEventListener("keydown", event => {
  usesPointer = false;
  const { target, key } = event;
  if (target.matches("select, input:not([type=checkbox], [type=radio])")) {
    if (key === "Escape" || (key === "Enter" && target.matches("input"))) target.blur();
    return;
  }
  const inList = byId("events").contains(target);
  const moves = { n: () => step(1), p: () => step(-1) };
  const plain = {
    ...moves,
    ...(inList && { arrowdown: moves.n, arrowup: moves.p }),
    k: () => decide("keep"),
    r: () => decide("replace"),
    b: () => decide("blank"),
    c: () => decide("correct"),
    x: withdraw,
    u: undo,
  };
  const action = (event.ctrlKey || event.metaKey ? { z: undo } : plain)[key.toLowerCase()];
  if (!action || event.altKey) return;
  event.preventDefault();
  action();
  // What a key has done must be in sight.
  const { top } = byId("review").getBoundingClientRect();
  if (Math.abs(top) > innerHeight / 4 && !inList) byId("review").scrollIntoView();
});

queue.update();
const opening = queue.undecided[0] ?? queue.shown[0];
if (opening) openItem(opening);
else decisions.onChange();
