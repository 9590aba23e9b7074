// One column over time. uPlot draws the axes, the lines and the crosshair, and we add the marks.

const FONT = "12px system-ui, sans-serif";
const MARK_ROOM = 7; // pixels: marks that are closer would only overlap
const PAUSE = 10; // usual steps: rows that are further apart in time are not joined
const ARROWS = { up: new Path2D("M0 9V0M-3 3L0 0 3 3"), down: new Path2D("M0-9V0M-3-3L0 0 3-3") };
const TIME_TICKS = [
  // The least step in ms; the label; what to add to it in a new year, month or day.
  [365 * 864e5, "{YYYY}", null, null, null],
  [28 * 864e5, "{MMM}", "\n{YYYY}", null, null],
  [864e5, "{D} {MMM}", "\n{YYYY}", null, null],
  [6e4, "{HH}:{mm}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}"],
  [1e3, "{HH}:{mm}:{ss}", "\n{D} {MMM} {YYYY}", null, "\n{D} {MMM}"],
  [1, "{mm}:{ss}.{fff}", "\n{D} {MMM} {HH} h", null, "\n{D} {MMM} {HH} h"],
].map(formats => [...formats, null, null, null, 1]);

const heightOf = (points, k) =>
  Number.isNaN(points.given[k]) ? points.cleaned[k] : points.given[k];

// The places of the points to draw. Where many share a pixel: the extremes of each state.
function placesToDraw(points, view, pixels) {
  const first = Math.max(placeOf(points.x, view.left) - 1, 0);
  const stop = Math.min(placeOf(points.x, view.right) + 1, points.x.length);
  if (stop - first < 3 * pixels) return Array.from({ length: stop - first }, (_, k) => first + k);
  const places = new Set([first, stop - 1]);
  for (let k = first; k < stop;) {
    const edge = points.x[k] + (view.right - view.left) / pixels;
    const [lowest, highest] = [[], []];
    do {
      const state = points.state[k];
      if (heightOf(points, k) < heightOf(points, (lowest[state] ??= k))) lowest[state] = k;
      if (heightOf(points, k) > heightOf(points, (highest[state] ??= k))) highest[state] = k;
    } while (++k < stop && points.x[k] < edge);
    for (const place of [...lowest, ...highest]) if (place !== undefined) places.add(place);
  }
  return [...places].sort((a, b) => a - b);
}

function extent(values) {
  const known = values.filter(Number.isFinite);
  return [
    known.reduce((a, b) => Math.min(a, b), Infinity),
    known.reduce((a, b) => Math.max(a, b), -Infinity),
  ];
}

// A wild flag must not flatten all else. Unless it is selected, it stays off the chart, and an
// arrow at the edge stands for it.
function valueRange(points, places, selected) {
  const usual = k =>
    Number.isNaN(points.z[k]) ? [points.given[k], points.expected[k]] : [points.expected[k]];
  const [low, high] = extent(places.flatMap(usual));
  const reach = high > low ? 2 * (high - low) : Infinity;
  const isSelected = k =>
    selected && selected.start <= points.rows[k] && points.rows[k] <= selected.end;
  const isTame = value => !(value < low - reach || value > high + reach);
  const shown = k =>
    [points.given[k], points.cleaned[k]].filter(value => isTame(value) || isSelected(k));
  const [least, most] = extent([low, high, ...places.flatMap(shown)]);
  const pad = (most - least) / 12 || Math.abs(most) / 12 || 1;
  return least <= most ? [least - pad, most + pad] : [0, 1];
}

function valueTick(value) {
  const size = Math.abs(value);
  const rounded = toDigits(value, 13);
  return size >= 1e10 || (size > 0 && size < 1e-5) ? rounded.toExponential() : String(rounded);
}

class Chart {
  /** The place of the point under the crosshair, or null. */
  pointed = null;
  #range = [0, 1];
  #unit = 1; // uPlot finds no ticks for very small or large values, so it gets them in this unit
  #places = [];

  constructor(parent, height) {
    this.frame = element("div", { className: "chart", tabIndex: 0, role: "application" });
    this.readout = element("p", { className: "readout", ariaLive: "polite" });
    parent.append(this.frame, this.readout);
    this.plot = new uPlot(this.#options(height), [[], [], [], [], []], this.frame);
  }

  #options(height) {
    const { measured, model, given } = data.colours;
    const gaps = (plot, series, first, last, gaps) =>
      [...gaps, ...this.#pauses()].sort((a, b) => a[0] - b[0]);
    const line = (stroke, width, dash) => ({ stroke, width, dash, gaps, points: { show: false } });
    const look = {
      font: FONT,
      stroke: "#555e6c",
      grid: { stroke: "#eef0f3", width: 1 },
      ticks: { show: false },
    };
    const labelled = {
      space: () => 30 + 7 * Math.min(axis.tick(data.height - 1).length, 30),
      incrs: [1, 2, 5]
        .flatMap(factor => [...Array(12).keys()].map(n => factor * 10 ** n))
        .sort((a, b) => a - b),
      values: (plot, rows) =>
        rows.map(row => (row < 0 || row >= data.height ? "" : axis.tick(row).slice(0, 30))),
    };
    const unbound = () => null; // gestures.js listens instead, to fingers too
    return {
      width: this.frame.clientWidth,
      height,
      ms: 1,
      padding: [18, 16, 0, 0],
      tzDate: x => uPlot.tzDate(new Date(x + axis.offsetAt(x)), "UTC"),
      legend: { show: false },
      cursor: {
        points: { show: false },
        bind: { mousedown: unbound, mousemove: unbound, mouseleave: unbound, dblclick: unbound },
      },
      scales: {
        x: {
          time: Boolean(axis.isTime),
          range: () => [this.view?.left ?? 0, this.view?.right ?? 1],
        },
        y: { range: () => this.#range.map(end => end / this.#unit) },
      },
      axes: [
        { ...look, size: 38, ...(axis.isTime ? { values: TIME_TICKS, space: 64 } : labelled) },
        {
          ...look,
          values: (plot, values) => values.map(value => valueTick(value * this.#unit)),
          size: (plot, labels) => 10 + 8 * Math.max(5, ...(labels ?? []).map(text => text.length)),
        },
      ],
      series: [{}, line(given, 0.8), line(model, 1, [4, 3]), line(model, 1.2), line(measured, 1.4)],
      hooks: { drawAxes: [() => this.#drawBands()], draw: [() => this.#drawMarks()] },
    };
  }

  /** `bands` are stretches to shade, each with its `label`, and `selected` is one of them. */
  show(column, view, bands, selected) {
    const points = pointsOf(column);
    if (column !== this.points?.column) this.pointed = null;
    Object.assign(this, { points, view, bands, selected });
    const width = this.frame.clientWidth;
    const places = (this.#places = placesToDraw(points, view, width));
    this.#range = valueRange(points, places, selected);
    this.#unit = 10 ** Math.floor(Math.log10(this.#range[1] / 2 - this.#range[0] / 2));
    const [low, high] = this.#range;
    const far = 100 * (high - low); // a line to a point much further off is not drawn at all
    const plotted = value =>
      Number.isNaN(value) ? null : clamp(value, low - far, high + far) / this.#unit;
    const curves = [points.given, points.expected, points.cleaned].map(values =>
      places.map(k => plotted(values[k])),
    );
    const measured = places.map(k =>
      points.state[k] <= STATE.suspect ? plotted(points.given[k]) : null,
    );
    this.plot.batch(() => {
      if (width !== this.plot.width) this.plot.setSize({ width, height: this.plot.height });
      this.plot.setData([places.map(k => points.x[k]), ...curves, measured]);
    });
    this.frame.ariaLabel = `Chart of ${points.name}. The arrow keys read its values.`;
    this.pointAt(this.pointed);
  }

  /** The drawn point that is nearest to a position in the plot. Height only settles near ties. */
  nearest(left, top) {
    const distance = k => {
      const up = Math.abs(this.#top(heightOf(this.points, k)) - top) || 0;
      return Math.abs(this.plot.valToPos(this.points.x[k], "x") - left) + Math.min(up / 40, 4);
    };
    const inView = this.#places.filter(k => this.isInView(k));
    return inView.length
      ? inView.reduce((best, k) => (distance(k) < distance(best) ? k : best))
      : null;
  }

  isInView(place) {
    return this.view.left <= this.points.x[place] && this.points.x[place] <= this.view.right;
  }

  pointAt(place) {
    const { points, plot } = this;
    this.pointed = place !== null && this.isInView(place) ? place : null;
    if (this.pointed === null) {
      plot.setCursor({ left: -10, top: -10 });
      this.readout.replaceChildren();
      return;
    }
    const top = this.#top(clamp(heightOf(points, place), ...this.#range));
    plot.setCursor({
      left: plot.valToPos(points.x[place], "x"),
      top: Number.isNaN(top) ? -10 : top,
    });
    this.readout.replaceChildren(
      `${axis.shown(points.rows[place])}: `,
      element("b", {}, asGiven(points.given[place])),
      `, ${outcome(points, place)}. Expected: ${asEstimate(points.expected[place], points.column)}`,
    );
  }

  #top(value) {
    return this.plot.valToPos(value / this.#unit, "y");
  }

  #pauses() {
    const { x, rows } = this.points;
    const pixel = k => Math.round(this.plot.valToPos(x[k], "x", true));
    const pairs = this.#places.slice(1).map((after, k) => [this.#places[k], after]);
    const isPause = ([a, b]) => x[b] - x[a] > PAUSE * axis.step * (rows[b] - rows[a]);
    return pairs.filter(isPause).map(pair => pair.map(pixel));
  }

  /** Draw in CSS pixels from the corner of the plot. */
  #paint(draw) {
    const { ctx, bbox } = this.plot;
    if (!this.points) return;
    ctx.save();
    ctx.setTransform(uPlot.pxRatio, 0, 0, uPlot.pxRatio, bbox.left, bbox.top);
    ctx.setLineDash([]);
    draw(ctx, bbox.width / uPlot.pxRatio, bbox.height / uPlot.pxRatio);
    ctx.restore();
  }

  #drawBands() {
    this.#paint((pen, width, height) => {
      const pixel = x => clamp(this.plot.valToPos(x, "x"), 0, width);
      Object.assign(pen, { font: FONT, textAlign: "left", textBaseline: "bottom", lineWidth: 1 });
      const taken = [];
      for (const band of this.bands) {
        const [from, to] = [
          axis.xOf(band.start) - axis.step / 2,
          axis.xOf(band.end) + axis.step / 2,
        ];
        if (to < this.view.left || from > this.view.right) continue;
        const [left, across] = [pixel(from), Math.max(pixel(to) - pixel(from), 1)];
        pen.fillStyle =
          band === this.selected ? `${data.colours.model}1c` : `${data.colours.event}1c`;
        pen.fillRect(left, 0, across, height);
        pen.strokeStyle = `${data.colours.model}80`;
        if (band === this.selected) pen.strokeRect(left, 0, across, height);

        const room = pen.measureText(band.label).width + 6;
        const at = Math.min(left, width - room);
        if (taken.some(([start, stop]) => at < stop && start < at + room)) continue;
        taken.push([at, at + room]);
        pen.fillStyle = "#555e6c";
        pen.fillText(band.label, at, -3);
      }
    });
  }

  #drawMarks() {
    this.#paint((pen, width, height) => {
      const { points, plot } = this;
      const places = this.#places.filter(k => this.isInView(k));
      const at = (k, values) => [
        plot.valToPos(points.x[k], "x"),
        clamp(this.#top(values[k]), 0, height),
      ];

      // A measured value gets a dot if there is room, or if no line reaches it.
      const measured = plot.data[4];
      pen.fillStyle = data.colours.measured;
      this.#places.forEach((k, n) => {
        const alone = (measured[n - 1] ?? null) === null && (measured[n + 1] ?? null) === null;
        if (measured[n] === null || !this.isInView(k) || !(alone || places.length < width / 5))
          return;
        pen.beginPath();
        pen.arc(...at(k, points.given), 1.6, 0, 2 * Math.PI);
        pen.fill();
      });

      for (const mark of data.marks) {
        const [shape, path, taken] = [new Path2D(mark.path), new Path2D(), new Set()];
        for (const k of places.filter(k => mark.states.includes(points.state[k]))) {
          const [left, top] = at(k, points[mark.at]);
          const room = `${Math.round(left / MARK_ROOM)} ${Math.round(top / MARK_ROOM)}`;
          const arrow = { 0: ARROWS.up, [height]: ARROWS.down }[top];
          if (!taken.has(room)) path.addPath(arrow ?? shape, { e: left, f: top });
          taken.add(room);
        }
        Object.assign(pen, {
          strokeStyle: mark.colour,
          fillStyle: mark.solid ? mark.colour : "#fff",
          lineWidth: 1.4,
        });
        pen.fill(path);
        pen.stroke(path);
      }
    });
  }
}
