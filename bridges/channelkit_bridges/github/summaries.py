"""Words a run or a job from GitHub's API with the webhook bridge's GitHub provider.

So a run reads the same, and has the same cause, whichever bridge reports it.
"""

from channelkit_bridges.webhook.providers import Delivery, Fields, Summary
from channelkit_bridges.webhook.providers.github import GitHub
from channelkit_bridges.webhook.settings import Route

_WEBHOOK_PROVIDER = GitHub(Route.model_construct(provider="github"))


def summarise_run(run: Fields) -> Summary:
    # The display title is left out. It can be the title of the issue that started the run, which anyone can write.
    workflow_run = {key: value.value for key, value in run.items() if key != "display_title"}
    # If a stranger can start the run, the provider shows the workflow's name in place of the run's. GitHub's list of
    # runs does not have that name, so the workflow's file name stands in for it.
    workflow = {"name": run.line("path").rpartition("/")[2]}
    return _summarise_as_webhook(workflow_run=workflow_run, workflow=workflow, repository=run["repository"].value)


def summarise_job(job: Fields) -> Summary:
    """Summarises only the job's name, result and steps, because the run's summary already has the rest."""
    return _summarise_as_webhook(workflow_job={key: job[key].value for key in ("name", "conclusion", "steps")})


def _summarise_as_webhook(**body: object) -> Summary:
    return _WEBHOOK_PROVIDER.summarise(Delivery(b"", {}), Fields(body))
