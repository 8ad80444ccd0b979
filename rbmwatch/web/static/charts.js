// The charts of the status page and of the backtest report. A plot is what plots.py gives.

import { tickLabels, ticks, written } from "./clock.js";

const colour = (name, alpha = "") => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + alpha;
const FONT = "11px system-ui, sans-serif";
// Seconds between ticks. uPlot's own leap from one minute to five, which can leave a narrow chart with none.
const STEPS = [
  [1, [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]],
  [60, [1, 2, 5, 10, 15, 30]],
  [3600, [1, 2, 3, 6, 12]],
  [86400, [1, 2, 4, 7, 15, 30, 60, 90, 180, 365, 730, 1825, 3650]],
].flatMap(([unit, counts]) => counts.map((count) => unit * count));
const KINDS = { level: "level", total: "running total", direction: "direction", switch: "switch", state: "state" };

export const takenFor = (kind) => (kind ? `taken for a ${KINDS[kind] ?? kind}` : "");

function add(parent, tag, className) {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

export function figure(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  return size >= 1e9 || (size && size < 1e-4)
    ? value.toExponential(2)
    : String(size >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits));
}

function axis(more) {
  const lines = { stroke: () => colour("line"), width: 1 };
  return { font: FONT, stroke: () => colour("muted"), grid: lines, ticks: { show: false }, gap: 4, ...more };
}

function timeAxis() {
  return axis({
    incrs: STEPS,
    space: 64,
    size: 36,
    splits: (_, __, start, end, step) => ticks(start, end, step),
    values: (_, times, __, ___, step) => tickLabels(times, step),
  });
}

function valueAxis(more) {
  return axis({
    space: 26,
    values: (_, ticks) => ticks.map((tick) => figure(tick, 9)),
    size: (_, labels) => Math.max(40, 10 + 7 * Math.max(...(labels ?? [""]).map((label) => label.length))),
    ...more,
  });
}

function line(name, width = 1.25) {
  // A reading between two gaps would draw no line, so it gets a dot.
  const alone = (u, index) =>
    u.data[index].flatMap((v, i, all) => (v != null && all[i - 1] == null && all[i + 1] == null ? [i] : []));
  return {
    stroke: () => colour(name),
    width,
    points: { show: false, filter: alone, size: 4, fill: () => colour(name) },
  };
}

const padded = (low, high) => (low == null ? [0, 1] : uPlot.rangeNum(low, high, 0.1, true));

// A limit is brought into view, unless it is so far off that the readings would become a flat line.
function withLimits(low, high, limits) {
  if (low == null) return [];
  const near = limits.filter((limit) => low === high || Math.max(low - limit, limit - high) <= 3 * (high - low));
  return [Math.min(low, ...near), Math.max(high, ...near)];
}

function dashed({ ctx, bbox, valToPos }, value, label = "", drawn = true) {
  const [y, unit] = [Math.round(valToPos(value, "y", true)), devicePixelRatio];
  ctx.save();
  Object.assign(ctx, { strokeStyle: colour("red"), fillStyle: colour("red"), lineWidth: unit });
  Object.assign(ctx, { font: `${11 * unit}px system-ui`, textAlign: "left", textBaseline: "middle" });
  ctx.setLineDash([5 * unit, 4 * unit]);
  if (drawn) ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
  ctx.fillText(label, bbox.left + 4 * unit, y + (y < bbox.top + 14 * unit ? 8 : -7) * unit);
  ctx.restore();
}

class BaseChart {
  #plot;
  #figure;
  #readout;

  // `shared` has `group` (charts with one cursor), `onZoom(start, end)` and `live`, all optional.
  constructor(element, title, shared, options) {
    const bar = add(element, "div", "bar");
    Object.assign(add(bar, "h3", ""), { textContent: title, title });
    if (options.remark) add(bar, "span", "remark muted").textContent = options.remark;
    this.#figure = add(bar, "b", "figure push");
    this.#readout = add(bar, "span", "readout muted");
    const canvas = add(element, "div", "canvas");
    canvas.tabIndex = 0;
    canvas.setAttribute("role", "application");
    canvas.setAttribute("aria-label", `Chart of ${title}. The arrow keys step through its values.`);
    // Only the chart with the focus is read aloud, though all of them follow its cursor.
    canvas.onfocus = () => bar.setAttribute("aria-live", "polite");
    canvas.onblur = () => bar.removeAttribute("aria-live");
    canvas.onkeydown = (event) => this.#press(event);
    bar.setAttribute("aria-atomic", true);
    element.classList.add("chart");
    Object.assign(this, { element, shared });
    this.when = (time) => written(time, !shared.live);
    this.span = [0, 1];
    this.marks = {};
    const settings = {
      width: canvas.clientWidth,
      padding: [10, 12, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { x: !!shared.onZoom, setScale: false },
        bind: { dblclick: () => null },
        sync: { key: shared.group, filters: { pub: (type) => type !== "mousedown" && type !== "mouseup" } },
      },
      axes: [timeAxis(), valueAxis(options.axis)],
      scales: {
        x: { range: () => this.span },
        y: options.scale,
      },
      hooks: {
        drawAxes: [(u) => this.#shade(u)],
        draw: [(u) => this.decorate?.(u)],
        setCursor: [(u) => this.#read(u)],
        setSelect: [(u) => this.#zoom(u)],
      },
      ...options.plot,
    };
    this.#plot = new uPlot(
      settings,
      settings.series.map(() => []),
      canvas,
    );
    this.#followFinger(this.#plot);
    const fit = () => canvas.clientWidth && this.#plot.setSize({ width: canvas.clientWidth, height: settings.height });
    this.resizing = new ResizeObserver(fit);
    this.resizing.observe(canvas);
    // Paper has its own width and colours, and is printed before an observer would be told.
    this.media = ["(prefers-color-scheme: dark)", "print"].map((query) => matchMedia(query));
    for (const media of this.media) media.onchange = () => this.#plot.batch(fit);
  }

  // `marks` has `alerts`, `gaps` and `events`, which are spans of {start, end}, and the id of any `chosen` alert.
  draw(plot, lines, marks) {
    [this.span, this.marks] = [[plot.start, plot.end], marks];
    this.#plot.setData([plot.times, ...lines]);
    this.#read(this.#plot);
  }

  // The time under the cursor, if it is on the chart.
  get pointedAt() {
    return this.#plot.data[0][this.#plot.cursor.idx];
  }

  close() {
    this.resizing.disconnect();
    for (const media of this.media) media.onchange = null;
    this.#plot.destroy();
  }

  // `describe` gives a figure and a text for one point, and `resting` the same for when there is no cursor.
  #read(u) {
    const [value = "", text = ""] =
      u.data[0][u.cursor.idx] == null ? (this.resting ?? []) : this.describe(u, u.cursor.idx);
    if (this.#figure.textContent !== value) this.#figure.textContent = value;
    if (this.#readout.textContent !== text) this.#readout.textContent = text;
  }

  #point(left) {
    this.#plot.setCursor({ left, top: left < 0 ? left : 1 }, true, true);
  }

  #press(event) {
    const {
      data: [times],
      cursor,
      valToPos,
    } = this.#plot;
    const [start, end] = this.span;
    const at = this.pointedAt ?? (start + end) / 2;
    const go = (index) =>
      times.length && this.#point(valToPos(times[Math.min(Math.max(index, 0), times.length - 1)], "x"));
    const step = (by) => go(cursor.idx == null ? Infinity : cursor.idx + by * (event.shiftKey ? 10 : 1));
    const scale = (by) => this.shared.onZoom?.(at - by * (at - start), at + by * (end - at));
    const action = {
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      Home: () => go(0),
      End: () => go(Infinity),
      Escape: () => this.#point(-10),
      "+": () => scale(0.5),
      "=": () => scale(0.5),
      "-": () => scale(2),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  // uPlot knows only the mouse. A finger points where it is, and selects as it moves sideways.
  #followFinger(u) {
    let from;
    const left = ({ clientX }) =>
      Math.min(Math.max(clientX - u.over.getBoundingClientRect().left, 0), u.over.clientWidth);
    const on = (type, handle) =>
      u.over.addEventListener(type, (event) => event.pointerType === "mouse" || handle(left(event)));
    const select = (to, done) => {
      const width = this.shared.onZoom && Math.abs(to - from) > 24 ? Math.abs(to - from) : 0;
      u.setSelect({ left: Math.min(from, to), width, top: 0, height: u.over.clientHeight }, done);
    };
    on("pointerdown", (at) => this.#point((from = at)));
    on("pointermove", (at) => {
      this.#point(at);
      select(at, false);
    });
    on("pointerup", (at) => {
      select(at, true);
      from = undefined;
    });
    on("pointercancel", () => {
      u.setSelect({ width: 0, height: 0 }, false);
      this.#point(-10);
      from = undefined;
    });
  }

  #shade(u) {
    const { left, top, width, height } = u.bbox;
    const paths = new Map(); // one for each colour, so that spans which overlap are no darker
    const paint = (start, end, fill, y, tall, least = 3) => {
      if (start > this.span[1] || (end ?? Infinity) < this.span[0]) return;
      const [from, to] = [start, end ?? this.span[1]].map((time) =>
        Math.min(Math.max(u.valToPos(time, "x", true), left), left + width),
      );
      const wide = Math.max(to - from, least * devicePixelRatio);
      if (!paths.has(fill)) paths.set(fill, new Path2D());
      paths.get(fill).rect(Math.min(from, left + width - wide), y, wide, tall);
    };
    const { alerts = [], gaps = [], events = [], chosen } = this.marks;
    const unit = devicePixelRatio;
    for (const { start, end } of gaps) paint(start, end, colour("muted", "38"), top, height, 1);
    for (const { start, end } of events) paint(start, end, colour("violet"), top - 9 * unit, 4 * unit);
    for (const { id, start, end, severity, sensors } of alerts) {
      // The chosen alert stands out from the others, and on a sensor's chart so do those that blame it.
      const faint = (chosen && id !== chosen) || (this.sensor && sensors && !sensors.includes(this.sensor));
      const tone = severity === "warning" ? "red" : "yellow";
      paint(start, end, colour(tone, faint ? "14" : "38"), top, height);
      if (!faint) paint(start, end, colour(tone), top - 4 * unit, 4 * unit);
      if (id && id === chosen)
        for (const edge of [start, end]) if (edge) paint(edge, edge, colour(tone), top, height, 1);
    }
    u.ctx.save();
    for (const [fill, path] of paths) {
      u.ctx.fillStyle = fill;
      u.ctx.fill(path);
    }
    u.ctx.restore();
  }

  #zoom(u) {
    const { left, width } = u.select;
    u.setSelect({ width: 0, height: 0 }, false);
    if (width > 8) this.shared.onZoom?.(u.posToVal(left, "x"), u.posToVal(left + width, "x"));
  }
}

export class ScoreChart extends BaseChart {
  constructor(element, shared, height = 190) {
    // Linear around the threshold and logarithmic above it, or one bad fault would flatten all the rest.
    const scale = { distr: 4, asinh: 0.5, range: (_, __, high) => [0, Math.max(1.6, 1.15 * (high ?? 0))] };
    const splits = (u) => {
      const top = u.scales.y.max;
      const powers = [10, 100, 1e3, 1e4, 1e5, 1e6].filter((_, i) => top < 1e4 || i % 2);
      return [0, 1, ...(top < 8 ? [0.5, 2, 5] : top < 100 ? [3, 10, 30] : powers)]
        .filter((tick) => tick <= top)
        .sort((a, b) => a - b);
    };
    const series = [{}, line("blue", 1.5)];
    super(element, "Score", shared, { scale, axis: { splits, filter: (_, ticks) => ticks }, plot: { height, series } });
    if (shared.onZoom) this.resting = ["", "Tap or point for values. Drag to zoom."];
  }

  show(plot, marks) {
    this.draw(plot, [plot.score], marks);
  }

  describe(u, i) {
    return [figure(u.data[1][i], 3), this.when(u.data[0][i])];
  }

  decorate(u) {
    const { ctx, bbox, valToPos } = u;
    const [times, scores] = u.data;
    const scored = times[scores.findIndex((score) => score != null)] ?? times.at(-1);
    const label = (text, start, end) => {
      const [from, to] = [start, end].map((time) => valToPos(time, "x", true));
      if (to - from > 150 * devicePixelRatio) ctx.fillText(text, (from + to) / 2, bbox.top + 0.85 * bbox.height);
    };
    ctx.save();
    Object.assign(ctx, {
      font: `${12 * devicePixelRatio}px system-ui`,
      fillStyle: colour("muted"),
      textAlign: "center",
    });
    label("no readings stored", this.span[0], times[0] ?? this.span[1]);
    label("learning or off: no scores", times[0], scored);
    ctx.restore();
    dashed(u, 1);
  }
}

export class SensorChart extends BaseChart {
  constructor(element, sensor, shared) {
    const unit = sensor.rate ? `${sensor.unit || "rise"} a second` : sensor.unit;
    const edge = { stroke: "transparent", points: { show: false } };
    const series = [{}, edge, edge, line("orange"), line("blue")];
    const bands = [{ series: [1, 2], fill: () => colour("blue", "2c") }];
    const limits = sensor.rate ? [] : (sensor.limits ?? []).filter((limit) => limit != null);
    const scale = { range: (_, low, high) => padded(...withLimits(low, high, limits)) };
    const options = { remark: takenFor(sensor.kind), scale, plot: { height: 150, series, bands } };
    super(element, unit ? `${sensor.name} (${unit})` : sensor.name, shared, options);
    Object.assign(this, { limits, sensor: sensor.name });
  }

  decorate(u) {
    const { min, max } = u.scales.y;
    for (const limit of this.limits) {
      const beyond = limit > max ? " ↑" : limit < min ? " ↓" : "";
      dashed(u, Math.min(Math.max(limit, min), max), `limit ${figure(limit, 6)}${beyond}`, !beyond);
    }
  }

  show(plot, { high, low, expected, observed, last }, marks) {
    this.resting =
      this.shared.live && last ? this.#words(last.observed, last.expected, `last at ${this.when(last.time)}`) : [];
    this.draw(plot, [high, low, expected, observed], marks);
  }

  describe(u, i) {
    return this.#words(u.data[4][i], u.data[3][i], this.when(u.data[0][i]));
  }

  #words(observed, expected, time) {
    return [
      figure(observed, 5),
      [time, expected != null && `expected ${figure(expected, 5)}`].filter(Boolean).join(" · "),
    ];
  }
}
