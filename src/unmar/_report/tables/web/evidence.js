// Why some rows are suspect: the cells in them that are furthest off.

const MOST_EVIDENCE = 5; // as many columns as a thinned table holds of such rows

// The worst cell of each column that has a flag in these rows, worst first.
function worstCells({ start, end }) {
  const cells = [];
  for (const [column, { rows, z }] of columns) {
    let worst = null;
    for (let k = placeOf(rows, start); rows[k] <= end; k++) {
      if (Math.abs(z[k]) > (worst === null ? -1 : Math.abs(z[worst]))) worst = k;
    }
    if (worst !== null) cells.push({ column, place: worst, z: z[worst] });
  }
  return cells.sort((a, b) => Math.abs(b.z) - Math.abs(a.z));
}

function showEvidence(item, onColumn) {
  const isBrief = item && (item.column === EVERY_COLUMN || item.kind === "spike" || !data.timed);
  const cells = isBrief ? worstCells(item) : [];
  const own = cells.filter(cell => cell.column === item.column);
  const shown = [...new Set([...own, ...cells])].slice(0, MOST_EVIDENCE);
  const isLong = item && item.start < item.end;

  function line({ column, place, z }) {
    const points = pointsOf(column);
    const name = element("button", { onclick: () => onColumn(column) }, points.name);
    const direction =
      points.given[place] > points.expected[place] ? "\u2191\u00a0high" : "\u2193\u00a0low";
    const texts = [
      direction,
      asGiven(points.given[place]),
      asEstimate(points.expected[place], column),
      String(toDigits(z, 3)),
      outcome(points, place),
      ...(isLong ? [axis.shown(points.rows[place])] : []),
    ];
    return element("tr", {}, ...[name, ...texts].map(content => element("td", {}, content)));
  }
  const titles = [
    "column",
    "is",
    "given",
    "expected",
    "z",
    "in cleaned",
    ...(isLong ? ["worst at"] : []),
  ];
  const rest =
    cells.length > shown.length
      ? `: the worst ${shown.length} of ${counted(cells.length)} columns`
      : "";
  const table = element(
    "table",
    {},
    element("caption", {}, `What stands out in ${isLong ? "these rows" : "this row"}${rest}`),
    element("tr", {}, ...titles.map(title => element("th", {}, title))),
    ...shown.map(line),
  );
  byId("evidence").replaceChildren(...(shown.length ? [table] : []));
}

// For rows in no order: the column's histogram from further down the page, with the cell on it.
function showHistogram(item, column) {
  const original = document.querySelector(`.histograms [data-column="${column}"]`);
  const points = original && pointsOf(column);
  const place = points ? points.rows.indexOf(item.start) : -1;
  byId("histogram").replaceChildren();
  if (place < 0) return;

  const figure = original.cloneNode(true);
  const [low, high] = [Number(figure.dataset.low), Number(figure.dataset.high)];
  const cleaned = points.cleaned[place];
  const pointers = [[`given: ${asGiven(points.given[place])}`, points.given[place]]];
  if (cleaned === points.given[place] || Number.isNaN(cleaned)) {
    pointers.push([
      `expected: ${asEstimate(points.expected[place], column)}`,
      points.expected[place],
    ]);
  } else {
    pointers.push([outcome(points, place), cleaned]);
  }
  for (const [text, value] of pointers) {
    const share = clamp((value - low) / (high - low), 0, 1);
    const pointer = element(
      "div",
      { className: `pointer ${share > 0.5 ? "from-right" : "from-left"}` },
      text,
    );
    pointer.style.setProperty("--at", `${100 * share}%`);
    figure.append(pointer);
  }
  byId("histogram").append(figure);
}
