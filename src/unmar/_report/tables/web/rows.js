// The labels of the rows, and their places on the x axis: a time in milliseconds, or else the row.
//
// An axis has `xOf(row)`; `label(row)` for the review and `shown(row)` for people; and
// `find(text, isEnd)`, which gives the x that a person has typed, or NaN.

const heldRows = await unpackRising(data.rows);

function interpolate(at, from, to) {
  const after = Math.min(placeOf(from, at), from.length - 1);
  if (after === 0 || from[after] <= at) return to[after];
  const share = (at - from[after - 1]) / (from[after] - from[after - 1]);
  return to[after - 1] + share * (to[after] - to[after - 1]);
}

function countedAxis({ first, step }) {
  const label = row => String(first + step * row);
  return {
    step: 1,
    xOf: row => row,
    label,
    shown: row => `row ${label(row)}`,
    tick: label,
    find: text => (Number.parseFloat(text.replace("row", "")) - first) / step,
  };
}

function namedAxis(texts) {
  const label = row => texts[placeOf(heldRows, row)] ?? "";
  function find(text, isEnd) {
    const exact = texts.indexOf(text);
    const matches = name => name.includes(text);
    return (
      heldRows[exact >= 0 ? exact : texts[isEnd ? "findLastIndex" : "findIndex"](matches)] ?? NaN
    );
  }
  return { step: 1, xOf: row => row, label, shown: label, tick: label, find };
}

// A year, and as many of month, day, hour, minute and second as are given. An end takes in all of
// the last of these.
function wallTime(text, isEnd) {
  const match =
    /^(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?)(?:[ T]+(\d\d?)(?::(\d\d)(?::(\d\d)(\.\d+)?)?)?)?)?)?(?:[+-]\d\d:\d\d)?$/.exec(
      text,
    );
  if (!match) return NaN;
  const fields = match.slice(1, 7).filter(Boolean).map(Number);
  if (fields.some((field, k) => field > [9999, 12, 31, 24, 59, 59][k])) return NaN;
  const fraction = match[7];
  const reaches = isEnd && !fraction;
  if (reaches) fields[fields.length - 1] += 1;
  const [year, month = 1, ...rest] = fields;
  return Date.UTC(year, month - 1, ...rest) + 1000 * (fraction ?? 0) - (reaches ? 0.001 : 0);
}

function timeAxis(seconds, nanoseconds, offsets, zoned) {
  const xs = seconds.map((second, k) => 1000 * second + nanoseconds[k] / 1e6);
  const offsetAt = x => 1000 * offsets[Math.min(placeOf(xs, x), xs.length - 1)];
  const iso = second => new Date(1000 * second).toISOString().slice(0, 19).replace("T", " ");
  const allAre = period => seconds.every((second, k) => (second + offsets[k]) % period === 0);
  const decimals = [0, 3, 6, 9].find(n => nanoseconds.every(part => part % 10 ** (9 - n) === 0));
  const length = decimals || !allAre(60) ? 29 : allAre(86400) ? 10 : 16;

  function wall(row) {
    const k = placeOf(heldRows, row);
    const fraction = String(nanoseconds[k]).padStart(9, "0").slice(0, decimals);
    return iso(seconds[k] + offsets[k]) + (fraction && `.${fraction}`);
  }
  function zone(row) {
    const offset = offsets[placeOf(heldRows, row)];
    return zoned ? (offset < 0 ? "-" : "+") + iso(Math.abs(offset)).slice(11, 16) : "";
  }
  function find(text, isEnd) {
    const time = wallTime(text, isEnd);
    return time - offsetAt(time - offsetAt(time));
  }
  const stride = Math.ceil(xs.length / 1000);
  const steps = [];
  for (let k = 1; k < xs.length; k += stride) {
    if (xs[k] > xs[k - 1]) steps.push((xs[k] - xs[k - 1]) / (heldRows[k] - heldRows[k - 1]));
  }
  const holdsAll = heldRows.length === data.height;
  return {
    isTime: true,
    step: steps.sort((a, b) => a - b)[steps.length >> 1] ?? 1000,
    xOf: row => (holdsAll ? xs[clamp(row, 0, xs.length - 1)] : interpolate(row, heldRows, xs)),
    label: row => wall(row) + zone(row),
    shown: row => wall(row).slice(0, length),
    offsetAt,
    find,
  };
}

async function unpackAxis(labels) {
  if (labels.texts) return namedAxis(await unpackJson(labels.texts));
  if (!labels.seconds) return countedAxis(labels);
  const seconds = await unpackRising(labels.seconds);
  const parts = await Promise.all([labels.nanoseconds, labels.offsets].map(unpackNumbers));
  return timeAxis(seconds, ...parts, labels.zoned);
}

const axis = await unpackAxis(data.labels);

const when = ({ start, end }) =>
  start === end ? axis.shown(start) : `${axis.shown(start)} to ${axis.shown(end)}`;
