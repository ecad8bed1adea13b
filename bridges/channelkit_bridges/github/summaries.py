"""The webhook provider's words for a run and a job, so that both ways in read alike."""

from channelkit_bridges.webhook.providers import Delivery, Fields, Summary
from channelkit_bridges.webhook.providers.github import GitHub
from channelkit_bridges.webhook.settings import Route

_PROVIDER = GitHub(Route.model_construct(provider="github"))


def _summarised(**body: object) -> Summary:
    return _PROVIDER.summarise(Delivery(b"", {}), Fields(body))


def of_run(run: Fields) -> Summary:
    # The display title can be that of the issue that set the run off, which anyone may have written.
    known = {key: value.value for key, value in run.items() if key != "display_title"}
    # A fork's run goes by its workflow's name and not its own, and the list gives only the workflow's file.
    workflow = {"name": run.line("path").rpartition("/")[2]}
    return _summarised(workflow_run=known, workflow=workflow, repository=run["repository"].value)


def of_job(job: Fields) -> Summary:
    """Without what the run's summary has said."""
    return _summarised(workflow_job={key: job[key].value for key in ("name", "conclusion", "steps")})
