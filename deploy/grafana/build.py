"""Writes dashboards/*.json with Grafana's SDK. Edit this file, then run it: python deploy/grafana/build.py"""

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
INSTANCES = 'instance=~"$instance"'
# A raw string of PromQL. In quotes, Grafana's own escaping would break on a name with an apostrophe or a quote.
ASSET = "asset=`${asset:raw}`"
NOTE = 'kind="drift", severity="info"'  # open, but not firing
STATES = {"alerting": "red", "stale": "orange", "learning": "blue", "normal": "green", "off": "text"}
SCORE = "1 is the threshold, and higher is worse."


def steps(base: str, at: float | None = None, above: str = "red") -> dashboard.ThresholdsConfig:
    levels = [models.Threshold(None, base)] + ([] if at is None else [models.Threshold(at, above)])
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(levels)


def words(*meanings: tuple[str, str]) -> list[Any]:
    """Show 0, 1, 2... as these texts in these colours."""
    return [models.ValueMap({str(i): models.ValueMappingResult(*one) for i, one in enumerate(meanings)})]


def query(expr: str, legend: str = "", key: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(key).expr(expr).legend_format(legend)


def placed(panel: Any, title: str, width: int, height: int = 8) -> Any:
    return panel.title(title).datasource(SOURCE).span(width).height(height)


def figure(title: str, expr: str, colours: dashboard.ThresholdsConfig | None = None) -> Any:
    panel = placed(stat.Panel(), title, 4, 4).with_target(query(expr).instant()).no_value("none")
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    return panel.reduce_options(last).graph_mode(styles.BigValueGraphMode.NONE).thresholds(colours or steps("text"))


def graph(title: str, series: dict[str, str], unit: str = "short", width: int = 12) -> Any:
    """`series` gives each legend its query."""
    targets = [query(expr, legend, chr(65 + i)).range() for i, (legend, expr) in enumerate(series.items())]
    legend = common.VizLegendOptions().show_legend(True)
    return placed(timeseries.Panel(), title, width).targets(targets).unit(unit).legend(legend)


def score_graph(title: str, series: dict[str, str]) -> Any:
    line = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED)
    panel = graph(title, series, width=24).description(SCORE)
    return panel.thresholds(steps("transparent", 1)).thresholds_style(line).axis_soft_min(0).axis_soft_max(1.2)


def listing(title: str, expr: str, value: str | None = None) -> Any:
    """A row for each series, its asset linked to that asset's dashboard. `value` names the column of values."""
    columns = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value or ""}}
    url = "/d/rbmwatch-asset?var-asset=${__value.raw:percentencode}&${datasource:queryparam}&${__url_time_range}"
    panel = (
        placed(table.Panel(), title, 12)
        .with_target(query(expr).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig("organize", options=columns))
        .override_by_name("asset", [models.DynamicConfigValue("links", [{"title": "Open", "url": url}])])
    )
    return panel.sort_by([common.TableSortByFieldState().display_name(value).desc(True)]) if value else panel


def timeline(title: str, target: prometheus.Dataquery, meanings: list[Any]) -> Any:
    panel = placed(statetimeline.Panel(), title, 24, 5).with_target(target.range()).mappings(meanings)
    return panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED))


def variable(name: str, series: str) -> dashboard.QueryVariable:
    choice = dashboard.QueryVariable(name).label(name.title()).datasource(SOURCE)
    choice = choice.query(f"label_values({series}, {name})").sort(models.VariableSort.ALPHABETICAL_ASC)
    return choice.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)


def instances() -> dashboard.QueryVariable:
    everything = models.VariableOption(text="All", value="$__all")
    return variable("instance", 'up{job="rbmwatch"}').multi(True).include_all(True).current(everything)


def board(name: str, choice: dashboard.QueryVariable, panels: list[Any]) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("rbmwatch").type(models.DashboardLinkType.DASHBOARDS).tags(["rbmwatch"])
    result = (
        dashboard.Dashboard(f"rbmwatch: {name}")
        .uid(f"rbmwatch-{name}")
        .tags(["rbmwatch"])
        .time("now-6h", "now")
        .refresh("1m")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(choice)
    )
    for number, panel in enumerate(panels, 1):
        result.with_panel(panel.id(number))
    return result


def rate(counter: str, by: str = "instance") -> str:
    return f"sum by ({by}) (rate({counter}{{{INSTANCES}}}[$__rate_interval]))"


def fleet() -> dashboard.Dashboard:
    scores = f"rbmwatch_anomaly_score{{{INSTANCES}}}"
    counts = [
        figure(state.title(), f'sum(rbmwatch_assets{{state="{state}", {INSTANCES}}})', steps("text", 1, colour))
        for state, colour in STATES.items()
    ]
    # Chosen once for the whole range: a plain topk would draw every asset that was ever among the ten.
    worst = f"topk(10, max by (asset) (max_over_time({scores}[$__range] @ end())))"
    peaks = f"max by (asset) (max_over_time({scores}[$__rate_interval]))"
    notes = f"rbmwatch_alert{{{NOTE}, {INSTANCES}}}"
    alerts = f"rbmwatch_alert{{{INSTANCES}}} unless {notes}"
    figures = [
        figure("Need attention", f"sum(rbmwatch_alert_firing{{{INSTANCES}}})", steps("green", 1)),
        *counts,
        figure("Silenced", f"count(rbmwatch_silenced_until_timestamp_seconds{{{INSTANCES}}}) or vector(0)"),
        figure("Instances down", f'sum(1 - up{{job="rbmwatch", {INSTANCES}}})', steps("text", 1)),
    ]
    panels = [
        *(panel.span(3) for panel in figures),
        listing("Open alerts", f"max without (job, instance, pod) ({alerts})").no_value("none"),
        listing("Highest scores now", f"topk(25, max by (asset) ({scores}))", "score").decimals(2).description(SCORE),
        score_graph("The ten highest scores of this period", {"{{asset}}": f"{peaks} and on (asset) {worst}"}),
        graph("Assets by state", {"{{state}}": f"sum by (state) (rbmwatch_assets{{{INSTANCES}}})"}).decimals(0),
        listing(
            "Still learning", f"topk(100, max by (asset) (rbmwatch_learning_progress_ratio{{{INSTANCES}}}))", "progress"
        ).unit("percentunit"),
        listing("Notes for review", f"max by (asset, sensor) ({notes})").span(24).no_value("none"),
    ]
    return board("fleet", instances(), panels)


def asset() -> dashboard.Dashboard:
    def own(metric: str) -> str:
        """Without the instance, so that an asset which moves stays one line."""
        return f"max(rbmwatch_{metric}{{{ASSET}}})"

    numbered = (f'rbmwatch_asset_state{{{ASSET}, state="{state}"}} * {i}' for i, state in enumerate(STATES))
    state, meanings = f"min({' or '.join(numbered)})", words(*STATES.items())
    shown = f"rbmwatch_alert{{{ASSET}}} or rbmwatch_alert_recent{{{ASSET}}}"
    notes = f"rbmwatch_alert{{{NOTE}, {ASSET}}} or rbmwatch_alert_recent{{{NOTE}, {ASSET}}}"
    alerts = f"max by (kind, sensor) (0 * ({notes}) or {shown})"
    peak = f"max(max_over_time(rbmwatch_anomaly_score{{{ASSET}}}[$__rate_interval]))"
    readings = f"sum(rate(rbmwatch_readings_total{{{ASSET}}}[$__rate_interval]))"
    panels = [
        figure("State", state).mappings(meanings),
        figure("Score", own("anomaly_score"), steps("green", 1)).decimals(2).description(SCORE),
        figure("Last reading", own("last_reading_timestamp_seconds") + " * 1000").unit("dateTimeFromNow"),
        # The ratio goes once learning is done; the model's version to the power of 0 then stands for 100%.
        figure("Learned", f"{own('learning_progress_ratio')} or {own('model_version')} ^ 0").unit("percentunit"),
        figure("Model version", own("model_version")),
        figure("Silenced until", own("silenced_until_timestamp_seconds") + " * 1000").unit("dateTimeAsLocal"),
        score_graph("Score over time", {"score": peak}),
        timeline("State over time", query(state, "state"), meanings),
        timeline(
            "Alerts, by blamed sensor", query(alerts, "{{kind}} {{sensor}}"), words(("note", "gray"), (" ", "red"))
        )
        .description("Each is drawn until five minutes after its end, so that a short one shows.")
        .no_value("no alerts"),
        graph("Free energy", {"free energy": own("free_energy")}, width=8),
        graph("Reconstruction error", {"error": own("reconstruction_error")}, width=8),
        graph("Readings a second", {"readings": readings}, width=8),
    ]
    return board("asset", variable("asset", "rbmwatch_asset_state"), panels)


def health() -> dashboard.Dashboard:
    def check(title: str, fine: str, bad: str, good: str) -> Any:
        return figure(title, f"min({fine})").mappings(words((bad, "red"), (good, "green")))

    def gauge(name: str) -> str:
        return f"{name}{{{INSTANCES}}}"

    flow = {"messages": rate("rbmwatch_messages_received_total"), "scored": rate("rbmwatch_readings_scored_total")}
    lost = {"readings": rate("rbmwatch_readings_unstored_total"), "alerts": rate("rbmwatch_outbox_dropped_total")}
    problems = f"{gauge('rbmwatch_mqtt_problem')} or {gauge('rbmwatch_trouble')}"
    thinned = f"increase({gauge('rbmwatch_store_thinned_bytes_total')}[1h])"
    failing = f"sum({gauge('rbmwatch_assets_failing_training')})"
    trainings = f"sum by (outcome) (increase({gauge('rbmwatch_trainings_total')}[1h]))"
    panels = [
        check("Scrape", gauge("up"), "down", "up"),
        check("Scoring", gauge("rbmwatch_healthy"), "stalled", "turning"),
        check("Broker", gauge("rbmwatch_mqtt_connected"), "lost", "connected"),
        check("Store", "1 - " + gauge("rbmwatch_store_problem"), "failing", "writable"),
        check("Configuration", "1 - " + gauge("rbmwatch_reload_failed"), "refused", "loaded"),
        check("Load", "1 - " + gauge("rbmwatch_behind"), "behind", "keeping up"),
        graph("Throughput a second", {f"{name} {{{{instance}}}}": expr for name, expr in flow.items()}),
        graph("Rejected messages a second", {"{{reason}}": rate("rbmwatch_messages_rejected_total", "reason")}),
        graph("Broker problems", {"{{reason}}": f"sum by (reason) ({problems})"}, width=8),
        graph("Trainings an hour", {"{{outcome}}": trainings, "assets failing": failing}, width=8),
        graph("Alerts waiting", {"{{route}}": f"sum by (route) ({gauge('rbmwatch_outbox_alerts')})"}, width=8),
        graph("Lost a second", {f"{name} {{{{instance}}}}": expr for name, expr in lost.items()}),
        graph("History thinned an hour, to keep within max_disk", {"{{instance}}": thinned}, "bytes"),
        graph("CPU, without training", {"{{instance}}": rate("process_cpu_seconds_total")}, "percentunit", 8),
        graph("Memory, without training", {"{{instance}}": gauge("process_resident_memory_bytes")}, "bytes", 8),
        graph("Time for a scrape", {"{{instance}}": gauge("scrape_duration_seconds")}, "s", 8),
    ]
    return board("health", instances(), panels)


def files() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {f"{make.__name__}.json": encoder.encode(make().build()) + "\n" for make in (fleet, asset, health)}


if __name__ == "__main__":
    for name, text in files().items():
        (Path(__file__).parent / "dashboards" / name).write_text(text)
