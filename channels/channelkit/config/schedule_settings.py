"""The `[schedules.NAME]` tables of config.toml, and the times at which their cron expressions fall due."""

from datetime import datetime
from typing import Self

from pydantic import field_validator, model_validator

from channelkit.api.messages import Mode, split_chat_id
from channelkit.config.tables import Table

_FIELDS = "minute, hour, day of the month, month and day of the week"


def next_run(cron: str, after: float) -> float | None:
    """Returns the first Unix time after this one that the expression names, in this machine's time zone.

    A time of day that a change to summer time skips falls due at the change. One that happens twice falls due once.
    """
    from cronsim import CronSim
    from dateutil.tz import tzlocal

    runs = (each.timestamp() for each in CronSim(cron, datetime.fromtimestamp(after, tzlocal())))
    # During an hour that happens twice, cronsim can start with a time in the first of them, which has passed.
    return next((each for each in runs if each > after), None)


class ScheduleSettings(Table):
    """One schedule, which sends the summary to a chat, or a question to Claude, or both."""

    cron: str
    reply_to: str = ""
    summary: bool = False
    text: str = ""
    session: str = ""
    mode: Mode | None = None

    @field_validator("cron")
    @classmethod
    def _is_a_cron_expression(cls, cron: str) -> str:
        from cronsim import CronSimError

        count = len(cron.split())
        if count != 5:
            raise ValueError(f'it needs 5 fields, and has {count}; they are {_FIELDS}, as in "0 7 * * 1-5"')
        try:
            first_run = next_run(cron, datetime.now().astimezone().timestamp())
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()} in {cron!r}; its fields are {_FIELDS}") from None
        if first_run is None:
            raise ValueError(f"no date matches {cron!r}")
        return cron

    @field_validator("reply_to")
    @classmethod
    def _names_a_chat(cls, chat_id: str) -> str:
        if chat_id:
            split_chat_id(chat_id)  # This raises an error if the ID is malformed.
        return chat_id

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.summary and not self.text.strip():
            raise ValueError("it would do nothing; give it summary = true, or a text for Claude")
        return self
