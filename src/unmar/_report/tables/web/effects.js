// A column's points as they will be under the decisions. The next run fits again without what is
// rejected, so its replacements can differ a little from those shown here.

const previews = new Map();

function pointsOf(column) {
  if (previews.get(column)?.lines !== decisions.lines) {
    previews.set(column, { lines: decisions.lines, points: preview(column) });
  }
  return previews.get(column).points;
}

function preview(column) {
  const found = columns.get(column);
  found.x ??= found.rows.map(axis.xOf);
  const written = found.given.map((given, k) =>
    found.state[k] > STATE.suspect ? found.cleaned[k] : given,
  );
  const points = { ...found, column, cleaned: written.slice(), state: found.state.slice() };
  const own = line =>
    touches(line, column) && (line.decision === "keep" || !data.protected.includes(column));

  function cover(line, effect) {
    for (let k = placeOf(found.rows, line.start); found.rows[k] <= line.end; k++) {
      [points.cleaned[k], points.state[k]] = effect(k);
    }
  }
  const isGap = k => found.state[k] >= STATE.filled;
  const asWritten = k => [written[k], found.state[k]];
  const keep = k => (isGap(k) ? asWritten(k) : [found.given[k], STATE.measured]);
  const blank = k => [NaN, isGap(k) ? STATE.empty : STATE.blanked];
  function replace(k) {
    if ([STATE.replaced, STATE.filled].includes(found.state[k])) return asWritten(k);
    if (Number.isNaN(found.expected[k])) return blank(k);
    return [found.expected[k], isGap(k) ? STATE.filled : STATE.replaced];
  }
  const correct = line => k =>
    isGap(k)
      ? asWritten(k)
      : [found.given[k] - line.size * progress(line, found.x[k]), STATE.corrected];

  const withdrawn = appliedLines.filter(line => own(line) && !decisions.of(line)?.applied);
  for (const line of withdrawn) cover(line, keep);
  for (const line of decisions.lines.filter(own)) {
    const disturbed = withdrawn.some(other => other.start <= line.end && line.start <= other.end);
    const effects = { keep, replace, blank, correct: correct(line) };
    cover(line, line.applied && !disturbed ? asWritten : effects[line.decision]);
  }
  return points;
}

// The share of its size that a correction subtracts at x. A drift grows evenly in time.
function progress(line, x) {
  if (line.kind !== "drift") return 1;
  const before = axis.xOf(line.start) - axis.step;
  return (x - before) / (axis.xOf(line.end) - before);
}

// For a marked stretch, the size that would join it to the values beside it: at its end for a
// drift, and at both ends on average for a shift.
function sizeToJoin({ column, start, end }, shape) {
  const { rows, given } = columns.get(column);
  const [first, last] = [placeOf(rows, start), lastPlaceOf(rows, end)];
  const ends = [given[last] - given[last + 1], given[first] - given[first - 1]];
  const steps = ends.slice(0, shape === "drift" ? 1 : 2).filter(Number.isFinite);
  return steps.length ? roundedSize(steps.reduce((a, b) => a + b) / steps.length, column) : null;
}
