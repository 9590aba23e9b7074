// The charts and their controls: which column and which rows are in view, and the way back.

const MOST_OPTIONS = 2000;
const MARGIN = 60; // rows: an event is shown with its own length to each side, and at least this

// The places of the columns whose names hold the text. An exact match comes first.
function findColumns(text) {
  const wanted = text.toLowerCase();
  function rank(place) {
    const name = nameOf(place).toLowerCase();
    return [
      nameOf(place) === text,
      name === wanted,
      name.startsWith(wanted),
      name.includes(wanted),
    ].indexOf(true);
  }
  return [...columns.keys()].filter(place => rank(place) >= 0).sort((a, b) => rank(a) - rank(b));
}

class Viewer {
  #all = { left: axis.xOf(0) - axis.step / 2, right: axis.xOf(data.height - 1) + axis.step / 2 };
  #history = [];
  #pins = new Map();
  view = { column: data.firstColumn, ...this.#all };
  selected = null;

  /** `bandsOf(column)` gives the stretches to shade, and `onMark` hears of a marked one. */
  constructor(bandsOf, onMark) {
    Object.assign(this, { bandsOf, onMark });
    this.main = this.#addChart(byId("charts"), 300);
    const clicks = {
      earlier: () => this.pan(-0.5),
      later: () => this.pan(0.5),
      closer: () => this.zoom(0.5),
      further: () => this.zoom(2),
      back: () => this.back(),
      whole: () => this.showAll(),
      pin: () => this.#pin(this.view.column),
      "mark-view": () => this.mark(this.main.points, this.view.left, this.view.right),
    };
    for (const [id, action] of Object.entries(clicks)) byId(id).onclick = action;
    for (const id of ["from", "to"]) {
      byId(id).onchange = () => this.#goToTyped(byId(id), id === "to");
      byId(id).oninput = () => byId(id).setCustomValidity("");
    }
    byId("column").onchange = () => this.go({ column: Number(byId("column").value) });
    byId("search").oninput = () => {
      const [best] = findColumns(byId("search").value);
      if (best !== undefined && byId("search").value) this.view = { ...this.view, column: best };
      this.#listColumns();
      this.draw();
    };
    byId("thinned").hidden = data.step === 1;
    byId("thinned").textContent =
      `The table is too large to be held whole. The chart has the extremes of every ${counted(data.step)} ` +
      "rows, and every row close to where an event begins or ends. A decision covers all its rows.";
    new ResizeObserver(
      () => this.main.frame.clientWidth !== this.main.plot.width && this.draw(),
    ).observe(this.main.frame);
    this.#listColumns();
  }

  #addChart(parent, height) {
    const chart = new Chart(parent, height);
    followPointer(chart, this);
    followKeys(chart, this);
    return chart;
  }

  #pin(column) {
    if (this.#pins.has(column)) return;
    const unpin = element("button", {}, "Unpin");
    const box = element(
      "div",
      {},
      element("div", { className: "bar" }, element("h4", {}, nameOf(column)), unpin),
    );
    byId("charts").append(box);
    this.#pins.set(column, this.#addChart(box, 160));
    unpin.onclick = () => {
      this.#pins.get(column).plot.destroy();
      this.#pins.delete(column);
      box.remove();
    };
    this.draw();
  }

  #listColumns() {
    const found = findColumns(byId("search").value);
    const listed = new Set([...found.slice(0, MOST_OPTIONS), this.view.column]);
    const options = [...listed].map(place => new Option(nameOf(place), place));
    const hint = found.length === 0 ? "No name holds that" : "Search to find the others";
    if (found.length === 0 || found.length > MOST_OPTIONS)
      options.push(element("option", { disabled: true }, hint));
    byId("column").replaceChildren(...options);
  }

  draw() {
    for (const [column, chart] of [[this.view.column, this.main], ...this.#pins]) {
      const bands = this.bandsOf(column).filter(band => band.id !== this.selected?.id);
      const selected = this.selected && {
        ...this.selected,
        label: touches(this.selected, column) ? this.selected.label : "",
      };
      chart.show(column, this.view, selected ? [selected, ...bands] : bands, selected);
    }
    const { rows, x } = this.main.points;
    const ends = {
      from: placeOf(x, this.view.left),
      to: lastPlaceOf(x, this.view.right),
    };
    for (const [id, place] of Object.entries(ends)) {
      byId(id).value = axis.shown(rows[clamp(place, 0, rows.length - 1)]);
      byId(id).setCustomValidity("");
    }
    byId("column").value = this.view.column;
    if (byId("column").selectedIndex < 0) {
      byId("search").value = "";
      this.#listColumns();
      byId("column").value = this.view.column;
    }
    byId("back").disabled = this.#history.length === 0;
  }

  /** Change the view. It keeps its width, if need be by moving inside the table. */
  go(change, remember = true) {
    const view = { ...this.view, ...change };
    const width = clamp(view.right - view.left, axis.step / 2, this.#all.right - this.#all.left);
    const left = clamp(view.left, this.#all.left, this.#all.right - width);
    if (remember && this.main.points) this.#history.push(this.view);
    this.view = { column: view.column, left, right: left + width };
    this.draw();
  }

  back() {
    this.view = this.#history.pop() ?? this.view;
    this.draw();
  }

  showAll(column = this.view.column) {
    this.go({ column, ...this.#all });
  }

  showEvent({ start, end }, column) {
    const margin = Math.max(end + 1 - start, MARGIN);
    const left = Math.max(axis.xOf(start - margin) - axis.step / 2, this.#all.left);
    const right = Math.min(axis.xOf(end + margin) + axis.step / 2, this.#all.right);
    this.go({ column, left, right });
  }

  pan(widths, { left, right } = this.view, remember = true) {
    const by = widths * (right - left);
    this.go({ left: left + by, right: right + by }, remember);
  }

  zoom(factor, around = (this.view.left + this.view.right) / 2, remember = true) {
    const moved = x => around + factor * (x - around);
    this.go({ left: moved(this.view.left), right: moved(this.view.right) }, remember);
  }

  #goToTyped(input, isEnd) {
    const x = axis.find(input.value.trim(), isEnd);
    if (!Number.isFinite(x)) {
      input.setCustomValidity(`No such row. Write it as in "${axis.shown(0)}".`);
      input.reportValidity();
      return;
    }
    const { left, right } = this.view;
    const width = right - left;
    if (isEnd) this.go({ left: x > left ? left : x - width, right: Math.min(x, this.#all.right) });
    else
      this.go({
        left: Math.max(x, this.#all.left),
        right: x < right ? right : Math.min(x + width, this.#all.right),
      });
  }

  /** Mark the rows from one x to another. */
  mark(points, left, right) {
    const [first, last] = [placeOf(points.x, left), lastPlaceOf(points.x, right)];
    if (first <= last)
      this.onMark({ column: points.column, start: points.rows[first], end: points.rows[last] });
  }

  /** Put the crosshair of one chart on a point, and that of the others on the same row. */
  pointAt(leader, place) {
    for (const chart of [this.main, ...this.#pins.values()]) {
      const row = leader.points.rows[place];
      const same = placeOf(chart.points.rows, row);
      chart.pointAt(place !== null && chart.points.rows[same] === row ? same : null);
    }
  }
}
