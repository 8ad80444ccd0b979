// An asset's history as series.py packed it. It answers as the daemon's /api/series does.

const POINTS = 400;

async function unpack(text, length, scale, base) {
  const packed = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const inflated = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(inflated).arrayBuffer());
  const line = new Float64Array(length);
  for (let i = 0, sum = 0; i < length; i++) {
    let code = 0;
    for (let at = planes.length - length + i; at >= 0; at -= length) code = 256 * code + planes[at];
    const step = code % 2 ? (code - 1) / 2 : -code / 2;
    line[i] = !code ? NaN : base ? base[i] + step / scale : (sum += step) / scale;
  }
  return line;
}

// The first index whose time is not before this one.
function indexOf(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

const known = (line, [first, end]) => line.subarray(first, end).filter((value) => !Number.isNaN(value));
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
const lowest = (values) => values.reduce((a, b) => Math.min(a, b));
const highest = (values) => values.reduce((a, b) => Math.max(a, b));

export class Series {
  #lines = new Map();

  constructor({ series, gaps }) {
    Object.assign(this, { series, gaps });
  }

  async plot({ start, end, columns }) {
    const { series } = this;
    const times = await this.#line(series.times, 1000);
    const [first, stop] = [indexOf(times, start), indexOf(times, end + 0.001)];
    const groups = this.#groups(times, first, stop, (end - start) / POINTS);
    const reduced = (line, how) =>
      groups.map((group) => {
        const values = group.broken ? [] : known(line, group.rows);
        return values.length ? how(values) : null;
      });
    const sensor = async (column) => {
      const { scale, ...texts } = series.sensors[column];
      const observed = await this.#line(texts.observed, scale);
      const other = async (name) => (texts[name] ? unpack(texts[name], series.points, scale, observed) : observed);
      return {
        column,
        observed: reduced(observed, mean),
        expected: reduced(await other("expected"), mean),
        low: reduced(await other("low"), lowest),
        high: reduced(await other("high"), highest),
      };
    };
    const counts = await this.#line(series.counts, 1);
    return {
      start,
      end,
      readings: counts.subarray(first, stop).reduce((sum, count) => sum + count, 0),
      times: groups.map((group) => group.broken ?? mean(times.subarray(...group.rows))),
      score: reduced(await this.#line(series.score, 100), highest),
      sensors: await Promise.all(columns.map(sensor)),
      condensed: stop - first < POINTS && counts.subarray(first, stop).some((count) => count > 1),
    };
  }

  // The rows of each point of a chart. Lines are broken in a gap that is wide enough to be seen.
  #groups(times, first, stop, width) {
    const breaks = this.gaps.filter(({ start, end }) => end - start > 2 * width && start >= times[first]);
    const groups = [];
    for (let row = first; row < stop;) {
      const next = Math.min(Math.max(indexOf(times, times[row] + width), row + 1), stop);
      while (breaks.length && (breaks[0].start + breaks[0].end) / 2 < times[row]) {
        breaks.shift();
        if (!groups.at(-1).broken) groups.push({ broken: (times[row - 1] + times[row]) / 2 });
      }
      groups.push({ rows: [row, (row = next)] });
    }
    return groups;
  }

  #line(text, scale) {
    const key = `${scale} ${text}`;
    if (!this.#lines.has(key)) this.#lines.set(key, unpack(text, this.series.points, scale));
    return this.#lines.get(key);
  }
}
