// The list of what there is to decide, with its filters. An item is an event that unmar found, a
// line of an earlier review, or a stretch that was marked here.

const BATCH = 100; // entries: the browser lays out only the batches that are in sight

const foundEvents = lists.events.map((event, k) => ({
  ...event,
  id: `event ${k}`,
  size: roundedSize(event.size, event.column),
}));
const earlierLines = appliedLines.map(line => ({ ...line }));
const kindOf = item => (data.timed ? item.kind : item.column === EVERY_COLUMN ? "row" : "cell");
const titleOf = item => (item.column === EVERY_COLUMN ? "All columns" : nameOf(item.column));
const decisionOn = item => ruling(item)?.decision ?? "undecided";

class Queue {
  #filters = {
    "of-kind": kindOf,
    "of-decision": decisionOn,
    "of-column": item => nameOf(item.column),
  };
  #entries = new Map();
  #chosen = null;
  items = [];
  /** Those that pass the filters. One that is decided stays until the filters change. */
  shown = [];

  constructor(onOpen) {
    this.onOpen = onOpen;
    for (const id in this.#filters) {
      byId(id).onchange = () => {
        this.#filter();
        this.update();
        if (this.shown.length) onOpen(this.shown[0]);
      };
    }
  }

  get undecided() {
    return this.shown.filter(item => !ruling(item));
  }

  /** Catch up with the decisions. */
  update() {
    const marks = decisions.lines.filter(line => line.id.startsWith("mark"));
    const items = [...foundEvents, ...earlierLines, ...marks.map(line => ({ ...line }))];
    const place = item => `${item.id} ${item.column} ${item.kind}`;
    const changed =
      items.length !== this.items.length ||
      items.some((item, k) => place(item) !== place(this.items[k]));
    if (changed) this.items = items;
    const verdicts = new Map(items.map(item => [item.id, decisionOn(item)]));
    this.#offer("of-kind", "All kinds", items.map(kindOf));
    this.#offer(
      "of-column",
      "Any column",
      items.map(item => nameOf(item.column)),
    );
    this.#offer("of-decision", "Any decision", [...verdicts.values()]);
    if (changed) this.#filter();
    for (const item of this.shown) {
      const badge = this.#entries.get(item.id).firstChild;
      const decision = verdicts.get(item.id);
      if (badge.dataset.decision !== decision)
        badge.dataset.decision = badge.textContent = decision;
    }

    const left = [...verdicts.values()].filter(decision => decision === "undecided").length;
    const progress = `${counted(items.length - left)} of ${counted(items.length)} decided`;
    byId("progress").textContent = items.length ? progress : "Nothing was flagged";
    const count = this.shown.filter(item => verdicts.get(item.id) === "undecided").length;
    byId("many").disabled = count === 0;
    byId("many").firstElementChild.textContent = `The ${counted(count)} undecided in this list`;
  }

  #offer(id, any, values) {
    const menu = byId(id);
    const chosen = menu.value;
    const counts = new Map(chosen ? [[chosen, 0]] : []);
    for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
    const options = [...counts]
      .sort(([a], [b]) => a.localeCompare(b))
      .map(([value, count]) => new Option(`${value} (${counted(count)})`, value));
    menu.replaceChildren(new Option(any, ""), ...options);
    menu.value = chosen;
  }

  #filter() {
    const tests = Object.entries(this.#filters).filter(([id]) => byId(id).value);
    this.shown = this.items.filter(item =>
      tests.every(([id, valueOf]) => valueOf(item) === byId(id).value),
    );
    this.#entries = new Map(this.shown.map(item => [item.id, this.#entry(item)]));
    const lines = [...this.#entries.values()].map(entry => element("li", {}, entry));
    byId("events").replaceChildren();
    for (let first = 0; first < lines.length; first += BATCH) {
      const batch = element("ol", { start: first + 1 }, ...lines.slice(first, first + BATCH));
      batch.style.setProperty("--entries", batch.children.length);
      byId("events").append(batch);
    }
    this.#chosen = null;
  }

  #entry(item) {
    const kind = item.grade === "bad" ? `bad ${kindOf(item)}` : kindOf(item);
    return element(
      "button",
      { tabIndex: -1, onclick: () => this.onOpen(item) },
      element("span", { className: "badge" }),
      element("b", {}, titleOf(item)),
      element("small", {}, `${kind}, ${when(item)}`),
      element("i"),
    );
  }

  /** Show which item is open. It is the list's one stop for the Tab key. */
  choose(item) {
    const list = byId("events");
    const entry = this.#entries.get(item?.id) ?? this.#entries.values().next().value;
    if (!entry) return;
    if (this.#chosen) Object.assign(this.#chosen, { tabIndex: -1, ariaCurrent: null });
    this.#chosen = Object.assign(entry, {
      tabIndex: 0,
      ariaCurrent: String(this.#entries.has(item?.id)),
    });
    if (!this.#entries.has(item?.id)) return;
    if (list.contains(document.activeElement)) entry.focus({ preventScroll: true });
    const height = list.querySelector("li").offsetHeight;
    const top = height * this.shown.findIndex(other => other.id === item.id);
    list.scrollTop = clamp(list.scrollTop, top + 2 * height - list.clientHeight, top - height);
  }

  /** Give each entry its note, which only print has room for. */
  addNotes() {
    for (const item of this.shown)
      this.#entries.get(item.id).lastChild.textContent = decisions.of(item)?.note ?? "";
  }
}
