"""The server's address is a secret only if it may hold one."""

import pytest

from channelkit.api.redaction import redact
from channelkit_bridges.nats.settings import NatsSettings


@pytest.mark.parametrize("url", ["nats://queue.test:4222", "tls://a.test,tls://b.test:4222", "wss://queue.test/"])
def test_claude_may_quote_a_plain_address_and_send_files_that_hold_it(url):
    NatsSettings.model_validate({"url": url})
    assert redact(f"NATS_URL={url}") == f"NATS_URL={url}"


@pytest.mark.parametrize(
    "url", ["nats://hub:made-up@queue.test", "nats://a.test,nats://made-up@b.test", "wss://other.test/?token=made-up"]
)
def test_an_address_with_credentials_is_redacted(url):
    NatsSettings.model_validate({"url": url})
    assert redact(url) == "[secret]"
