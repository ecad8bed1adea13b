"""Signs a body as each service does. Written from their documentation, and sharing no code with the bridge."""

import base64
import hmac
import time
import uuid

SECRET = "whsec_" + base64.b64encode(b"a-secret-for-tests-0123456789abc").decode()
"""In the form that Standard Webhooks needs. Every other provider uses it as plain text."""
OTHER_SECRET = "whsec_" + base64.b64encode(b"another-secret-0123456789abcdefg").decode()


def hex_mac(secret, data):
    return hmac.new(secret.encode(), data, "sha256").hexdigest()


def standard(secret, body, delivery, at, prefix="webhook"):
    key = base64.b64decode(secret.removeprefix("whsec_"))
    mac = base64.b64encode(hmac.digest(key, f"{delivery}.{at}.".encode() + body, "sha256")).decode()
    return {f"{prefix}-id": delivery, f"{prefix}-timestamp": str(at), f"{prefix}-signature": f"v1,{mac}"}


def headers(provider, body, event="", *, secret=SECRET, delivery=None, age_s=0):
    delivery, at, mac = delivery or str(uuid.uuid4()), int(time.time() - age_s), hex_mac(secret, body)
    bearer = {"Authorization": f"Bearer {secret}"}
    as_github = {"X-Hub-Signature-256": f"sha256={mac}", "X-GitHub-Event": event, "X-GitHub-Delivery": delivery}
    as_gitea = {**as_github, "X-Gitea-Signature": mac, "X-Gitea-Event": event, "X-Gitea-Delivery": delivery}
    timed_mac = hex_mac(secret, f"{at}.".encode() + body)
    proof = {
        "github": as_github,
        "gitea": as_gitea,
        "forgejo": {**as_gitea, "X-Forgejo-Signature": mac, "X-Forgejo-Event": event, "X-Forgejo-Delivery": delivery},
        "alertmanager": bearer,
        "cloudevents": bearer,
        "token": {**bearer, "Webhook-Id": delivery},
        "grafana": {"X-Grafana-Alerting-Signature": mac},
        "sentry": {"Sentry-Hook-Signature": mac, "Sentry-Hook-Resource": event, "Request-ID": delivery},
        "pagerduty": {"X-PagerDuty-Signature": f"v1={mac}", "X-Webhook-Id": delivery},
        "buildkite": {"X-Buildkite-Signature": f"timestamp={at},signature={timed_mac}", "X-Buildkite-Event": event},
        "circleci": {"circleci-signature": f"v1={mac}", "circleci-event-type": event},
        "hmac": {"X-Signature": mac},
    }.get(provider) or standard(secret, body, delivery, at)
    if provider == "gitlab":
        proof |= {"X-Gitlab-Event": event, "Idempotency-Key": delivery}
    return {"Content-Type": "application/json", **proof}
