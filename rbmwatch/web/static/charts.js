// The charts of the status page and of the backtest report. A plot is what plots.py gives.

const colour = (name, alpha = "") => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + alpha;
const FONT = "11px system-ui, sans-serif";
const TICKS = [
  // The least step in seconds; a tick; then what is added when the year, month, day, hour, minute or second turns.
  [86400 * 365, "{YYYY}", null, null, null, null, null, null, 1],
  [86400 * 28, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0.001, ":{ss}.{fff}", "\n{HH}:{mm}", null, null, null, "\n{HH}:{mm}", null, 1],
];
// Seconds between ticks. uPlot's own leap from one minute to five, which can leave a narrow chart with none.
const STEPS = [
  [1, [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30]],
  [60, [1, 2, 5, 10, 15, 30]],
  [3600, [1, 2, 3, 6, 12]],
  [86400, [1, 2, 4, 7, 15, 30, 60, 90, 180, 365, 730, 1825, 3650]],
].flatMap(([unit, counts]) => counts.map((count) => unit * count));
const WHEN = "{D} {MMM} {HH}:{mm}:{ss}";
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

class BaseChart {
  #plot;
  #figure;
  #readout;

  // `shared` has `zone`, `group` (charts with one cursor), `onZoom(start, end)` and `live`, all optional.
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
    const tzDate = (time) => (shared.zone ? uPlot.tzDate(new Date(time * 1000), shared.zone) : new Date(time * 1000));
    this.when = (time) => uPlot.fmtDate(WHEN)(tzDate(time));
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
      axes: [axis({ values: TICKS, incrs: STEPS, space: 64, size: 36 }), valueAxis(options.axis)],
      scales: {
        x: { range: () => this.span },
        y: options.scale ?? { range: (_, low, high) => (low == null ? [0, 1] : uPlot.rangeNum(low, high, 0.1, true)) },
      },
      hooks: {
        drawAxes: [(u) => this.#shade(u)],
        draw: [(u) => this.decorate?.(u)],
        setCursor: [(u) => this.#read(u)],
        setSelect: [(u) => this.#zoom(u)],
      },
      tzDate,
      ...options.plot,
    };
    this.#plot = new uPlot(
      settings,
      settings.series.map(() => []),
      canvas,
    );
    this.#followFinger(this.#plot);
    this.resizing = new ResizeObserver(
      () => canvas.clientWidth && this.#plot.setSize({ width: canvas.clientWidth, height: settings.height }),
    );
    this.resizing.observe(canvas);
    this.scheme = matchMedia("(prefers-color-scheme: dark)");
    this.scheme.onchange = () => this.#plot.redraw(false);
  }

  // `marks` has `alerts` and `labelled`, which are spans of {start, end, severity}, and `trained`, which are times.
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
    this.scheme.onchange = null;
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
    const paint = (start, end, fill, y, tall, least = 3) => {
      if (start > this.span[1] || (end ?? Infinity) < this.span[0]) return;
      const [from, to] = [start, end ?? this.span[1]].map((time) =>
        Math.min(Math.max(u.valToPos(time, "x", true), left), left + width),
      );
      const wide = Math.max(to - from, least * devicePixelRatio);
      u.ctx.fillStyle = fill;
      u.ctx.fillRect(Math.min(from, left + width - wide), y, wide, tall);
    };
    const [tones, unit] = [{ warning: colour("red", "30"), info: colour("yellow", "30") }, devicePixelRatio];
    u.ctx.save();
    for (const alert of this.marks.alerts ?? []) paint(alert.start, alert.end, tones[alert.severity], top, height);
    for (const fault of this.marks.labelled ?? [])
      paint(fault.start, fault.end, colour("violet"), top - 7 * unit, 5 * unit);
    for (const time of this.marks.trained ?? [])
      paint(time, time, colour("green"), top + height - 7 * unit, 7 * unit, 1.5);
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

  decorate({ ctx, bbox, valToPos, data: [times, scores] }) {
    const y = Math.round(valToPos(1, "y", true));
    const scored = times[scores.findIndex((score) => score != null)] ?? times.at(-1);
    const label = (text, start, end) => {
      const [from, to] = [start, end].map((time) => valToPos(time, "x", true));
      if (to - from > 150 * devicePixelRatio) ctx.fillText(text, (from + to) / 2, bbox.top + 0.85 * bbox.height);
    };
    ctx.save();
    Object.assign(ctx, { strokeStyle: colour("red"), lineWidth: devicePixelRatio });
    Object.assign(ctx, {
      font: `${12 * devicePixelRatio}px system-ui`,
      fillStyle: colour("muted"),
      textAlign: "center",
    });
    label("no readings stored", this.span[0], times[0] ?? this.span[1]);
    label("learning or off: no scores", times[0], scored);
    ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
    ctx.stroke(new Path2D(`M${bbox.left} ${y}h${bbox.width}`));
    ctx.restore();
  }
}

export class SensorChart extends BaseChart {
  constructor(element, sensor, shared) {
    const unit = sensor.rate ? `${sensor.unit || "rise"} a second` : sensor.unit;
    const edge = { stroke: "transparent", points: { show: false } };
    const series = [{}, edge, edge, line("orange"), line("blue")];
    const bands = [{ series: [1, 2], fill: () => colour("blue", "2c") }];
    const options = { remark: takenFor(sensor.kind), plot: { height: 150, series, bands } };
    super(element, unit ? `${sensor.name} (${unit})` : sensor.name, shared, options);
  }

  show(plot, { high, low, expected, observed, last }, marks) {
    this.resting =
      this.shared.live && last ? this.#words(last.observed, last.expected, `last at ${this.when(last.time)}`) : [];
    this.draw(plot, [high, low, expected, observed], marks);
  }

  describe(u, i) {
    return this.#words(u.data[4][i], u.data[3][i], this.shared.live && this.when(u.data[0][i]));
  }

  #words(observed, expected, time) {
    return [
      figure(observed, 5),
      [time, expected != null && `expected ${figure(expected, 5)}`].filter(Boolean).join(" · "),
    ];
  }
}
