// Draws the report's charts. It follows charts.js in one script, so it shares that file's names.

const report = JSON.parse(document.getElementById("plots").textContent);
const marks = { alerts: report.alerts, labelled: report.labelled };

function drawScore(element, plot, shared, height) {
  const chart = new ScoreChart(element, { zone: "UTC", ...shared }, height);
  chart.show(plot, { ...marks, trained: report.trained });
  return chart;
}

class CurveChart extends BaseChart {
  constructor(element, curve) {
    const x = axis({ size: 24, incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000] });
    const plot = {
      height: 170,
      series: [{}, line("blue", 1.5)],
      axes: [x, valueAxis()],
      scales: { x: { time: false } },
    };
    super(element, "Training curve", {}, { plot });
    this.draw({ times: curve.map((_, i) => i + 1), start: 1, end: curve.length }, [curve], {});
  }

  describe(u, i) {
    return [figure(u.data[1][i]), `at step ${u.data[0][i]}`];
  }
}

drawScore(document.getElementById("overview"), report.overview, {}, 240);
for (const [id, plot] of Object.entries(report.incidents)) {
  const [score, ...cells] = document.getElementById(`alert-${id}`).querySelectorAll(".grid > div");
  drawScore(score, plot, { group: id }, 150);
  plot.sensors.forEach((lines, i) =>
    new SensorChart(cells[i], report.sensors[lines.column], { zone: "UTC", group: id }).show(plot, lines, marks),
  );
}
if (report.curve.length > 1) new CurveChart(document.getElementById("curve"), report.curve);
