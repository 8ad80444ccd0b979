"""Commands that talk to a broker."""

from pathlib import Path
from typing import Annotated

import typer

from rbmwatch.cli import options as o
from rbmwatch.cli.options import app
from rbmwatch.errors import UserError


@app.command()
def demo(
    listen: o.Listen = None,
    duration: Annotated[str | None, typer.Option("--for", metavar="TIME", help="Stop after, say, 60s.")] = None,
) -> None:
    """Watch a simulated pump fail, on a broker of its own."""
    from importlib.util import find_spec

    if not find_spec("amqtt"):
        raise UserError('the demo needs its extra; in a clone, run: pip install ".[demo]"')
    from rbmwatch.demo.show import show

    show(listen, o.seconds(duration) if duration else None)


@app.command()
def run(
    config: o.Config = None,
    broker: o.Broker = None,
    topics: o.Topics = None,
    listen: o.Listen = None,
    state_dir: o.StateDir = None,
) -> None:
    """Run the daemon."""
    from functools import partial

    load = partial(o.settings_from, config, state_dir, broker, topics, listen)
    load()  # a bad setting is reported before the slow imports
    from rbmwatch.daemon.service import started

    with started(load) as (daemon, _):
        daemon.run()


@app.command()
def discover(
    broker: o.Broker = None,
    topics: o.Topics = None,
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="How long to listen.")] = "30s",
    as_json: o.AsJson = False,
    write_config: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a starting configuration.")] = None,
    config: o.Config = None,
) -> None:
    """Listen, and show what would be watched and what ignored. Publishes nothing."""
    from rbmwatch.cli.discovery import listen, starting_config
    from rbmwatch.cli.output import remark

    if write_config and write_config.exists():
        raise UserError(f"{write_config} exists already; choose another name")
    settings = o.settings_from(config, broker=broker, topics=topics)
    inventory, ignored = listen(settings, o.seconds(duration))
    inventory.show(ignored, as_json)
    if not inventory.assets:
        remark("No readings were heard. Listen longer with --for, widen --topic, or check the broker's access list.")
    if write_config:
        write_config.write_text(starting_config(settings, inventory), encoding="utf-8")
        remark(f"Wrote {write_config}; start with: rbmwatch run --config {write_config}")
        if config:
            remark(f"note: of {config}, it has only the broker, its login, the topics and [decode]")


@app.command()
@o.reads_files
def replay(
    context: typer.Context,
    files: o.Files,
    topic: Annotated[str, typer.Option("--topic", metavar="TOPIC", help="Where to publish; may hold {asset}.")],
    broker: o.Broker = None,
    speed: Annotated[float, typer.Option(min=0, help="Times faster than it was recorded; 0 for no pauses.")] = 1.0,
    asset: o.Asset = None,
    config: o.Config = None,
) -> None:
    """Publish a file as JSON readings, with their own times. Each of several assets gets a topic below TOPIC."""
    if not topic or set(topic) & set("+#"):
        raise UserError(f"--topic {topic}: a topic to publish on cannot be empty or hold + or #")
    from rbmwatch.cli.replaying import publish
    from rbmwatch.cli.tables import Export

    settings = o.settings_from(config, broker=broker)
    publish(Export(context.params, settings).assets, topic, speed, settings)


@app.command("check-config")
def check_config(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]")] = None, config: o.Config = None
) -> None:
    """Validate a configuration."""
    from rbmwatch.cli.output import say
    from rbmwatch.config.load import find_config, state_folder
    from rbmwatch.mqtt.connect import check_certificates
    from rbmwatch.notify.channels import open_channels

    settings = o.settings_from(file or config)
    check_certificates(settings.mqtt, settings.alerts.mqtt)
    open_channels(settings)
    say(f"{find_config(file or config) or 'The default configuration'} is valid")
    say(f"broker {settings.mqtt.address}; topics {', '.join(settings.mqtt.topics)}; state in {state_folder(settings)}")
    if "topics" not in settings.mqtt.model_fields_set:
        say("mqtt.topics is not set, so rbmwatch subscribes to #, which is every topic on the broker")
    if warning := o.retention_warning(settings):
        say(warning)
