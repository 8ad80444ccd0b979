"""The whole configuration. configs/full.toml explains each key."""

from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ByteSize, Field, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from rbmwatch.clock import DAY, MINUTE
from rbmwatch.config.assets import AssetSettings, matches
from rbmwatch.config.connections import BrokerSettings, HttpSettings, MqttSettings, RouteSettings, WebhookSettings
from rbmwatch.config.decoding import DecodeSettings
from rbmwatch.config.schedule import Schedule, local_zone
from rbmwatch.config.section import Duration, DurationOrZero, Section

_UNCONFIGURED = AssetSettings()


def _schedule(text: str) -> str:
    Schedule(text, ZoneInfo("UTC"))
    return text


ScheduleText = Annotated[str, AfterValidator(_schedule)]


class StateSettings(Section):
    dir: Path | None = None
    retention: Duration = 400 * DAY
    alert_retention: Duration = 365 * DAY
    forget_after: Duration = 365 * DAY
    keep_models: int = Field(5, ge=2)
    max_disk: ByteSize = Field(ByteSize(2 * 10**9), ge=10**6)
    max_assets: int = Field(20_000, ge=1)


class ModelSettings(Section):
    kind: Literal["rbm", "dbn", "dbm"] = "rbm"
    hidden_units: int | None = Field(None, ge=0, le=1024)
    sensitivity: float = Field(1.0, gt=0, le=1000)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _deep_kinds_have_hidden_units(self) -> Self:
        if self.kind != "rbm" and self.hidden_units == 0:
            raise ValueError(f'kind = "{self.kind}" needs hidden units; set hidden_units above 0, or use kind = "rbm"')
        return self


class TrainingSettings(Section):
    min_readings: int = Field(400, ge=50)
    window: Duration = 365 * DAY
    schedule: ScheduleText = "1d"
    timezone: ZoneInfo | None = None
    timeout: Duration = 10 * MINUTE

    def timetable(self) -> Schedule:
        return Schedule(self.schedule, self.timezone)


class AlertSettings(Section):
    stale_after: Duration = 5 * MINUTE
    home_assistant: bool = False
    home_assistant_prefix: str = Field("homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")
    home_assistant_buttons: bool = False
    mqtt: BrokerSettings | None = None
    webhook: WebhookSettings | None = None
    routes: tuple[RouteSettings, ...] = ()
    group_wait: DurationOrZero = Field(10.0, le=10 * MINUTE)
    reminder_schedule: ScheduleText = "0 8 * * *"
    report_schedule: ScheduleText = "0 7 * * mon"
    timezone: ZoneInfo | None = None

    @model_validator(mode="after")
    def _buttons_need_devices(self) -> Self:
        if self.home_assistant_buttons and not self.home_assistant:
            raise ValueError("home_assistant_buttons needs home_assistant = true")
        return self


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RBMWATCH_", env_nested_delimiter="__", extra="forbid", frozen=True, hide_input_in_errors=True
    )

    mqtt: MqttSettings = MqttSettings()
    http: HttpSettings = HttpSettings()
    state: StateSettings = StateSettings()
    decode: DecodeSettings = DecodeSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    alerts: AlertSettings = AlertSettings()
    log: LogSettings = LogSettings()
    assets: dict[str, AssetSettings] = Field(default_factory=dict)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return (sources["init_settings"],)  # `load` layers the sources, so that the demo can do without them

    def of(self, asset: str) -> AssetSettings:
        """Every section that matches the asset, later keys over earlier ones."""
        merged = _UNCONFIGURED
        for pattern, section in self.assets.items():
            if matches(asset, [pattern]):
                merged = merged.model_copy(update={key: getattr(section, key) for key in section.model_fields_set})
        return merged

    @property
    def daemon_name(self) -> str:
        """The asset of the alerts that rbmwatch raises about itself."""
        return "-".join(filter(None, ["rbmwatch", self.mqtt.instance]))

    @property
    def message_zone(self) -> tzinfo:
        return self.alerts.timezone or self.training.timezone or local_zone()

    def sensitivity(self, asset: str) -> float:
        return self.of(asset).sensitivity or self.model.sensitivity
