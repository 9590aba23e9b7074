// Unpacks what packing.py has packed.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("review-data").textContent);

async function inflate(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let k = 0; k < text.length; k++) bytes[k] = text.charCodeAt(k);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function fromPlanes(base64, Type) {
  const planes = await inflate(base64);
  const size = Type.BYTES_PER_ELEMENT;
  const count = planes.length / size;
  const bytes = new Uint8Array(planes.length);
  for (let plane = 0; plane < size; plane++) {
    for (let k = 0; k < count; k++) bytes[k * size + plane] = planes[plane * count + k];
  }
  return new Type(bytes.buffer);
}

function accumulate(steps) {
  for (let k = 1; k < steps.length; k++) steps[k] += steps[k - 1];
  return steps;
}

async function unpackNumbers(packed) {
  const distinct = await fromPlanes(packed.distinct, Float64Array);
  const Code = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[packed.size];
  const codes = accumulate(await fromPlanes(packed.steps, Code));
  const values = new Float64Array(codes.length);
  for (let k = 0; k < codes.length; k++) values[k] = distinct[codes[k]];
  return values;
}

const unpackRising = async packed => accumulate(await unpackNumbers(packed));
const unpackJson = async base64 => JSON.parse(new TextDecoder().decode(await inflate(base64)));

// Each column that the page holds, by its place in the table: its name, and its points by row.
async function unpackColumns(names) {
  const { counts, rows, ...others } = data.points;
  const fields = { rows: await unpackRising(rows) };
  for (const [name, packed] of Object.entries(others)) fields[name] = await unpackNumbers(packed);
  const ends = await unpackRising(counts);
  const units = await unpackNumbers(data.units);
  const found = new Map();
  (await unpackNumbers(data.columns)).forEach((place, k) => {
    const column = { name: names[k], unit: units[k] };
    for (const name in fields) column[name] = fields[name].subarray(ends[k - 1] ?? 0, ends[k]);
    found.set(place, column);
  });
  return found;
}

// The first place in an ascending array that holds at least the value.
function placeOf(sorted, value) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The last place that holds at most the value.
function lastPlaceOf(sorted, value) {
  let place = placeOf(sorted, value);
  while (sorted[place] === value) place++;
  return place - 1;
}

const lists = await unpackJson(data.lists);
const columns = await unpackColumns(lists.names);
const EVERY_COLUMN = -1;
const STATE = Object.fromEntries(data.states.map((name, code) => [name, code]));
