"""A push service on loopback, over TLS. It refuses what RFC 8030, 8291 and 8292 let a real one refuse."""

import base64
import datetime
import json
import os
import re
import ssl
import time

import http_ece
import jwt
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from channelkit.store import schema
from channelkit.testing.waiting import free_port

HOST = "push.test"
LARGEST_BODY_BYTES = 4096


def encoded(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem) + private)


class Device:
    """One browser's subscription, and the notifications that it could decrypt."""

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.received = []
        self.requests = 0
        self.answers = []
        """Responses to give, in order, before the service takes a message again."""
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._auth = os.urandom(16)

    @property
    def subscription(self):
        point = self._key.public_key().public_bytes(
            serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint
        )
        return {"endpoint": self.endpoint, "keys": {"p256dh": encoded(point), "auth": encoded(self._auth)}}

    @property
    def titles(self):
        return [each["title"] for each in self.received]

    def take(self, body):
        self.received.append(json.loads(http_ece.decrypt(body, private_key=self._key, auth_secret=self._auth)))


class PushService:
    def __init__(self, certificate):
        self.certificate = certificate
        self.port = free_port()
        self.origin = f"https://{HOST}:{self.port}"
        self.sender_keys = set()
        self._devices = {}
        self._runner = web.ServerRunner(web.Server(self._handle))

    async def start(self):
        write_certificate(self.certificate)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self.certificate)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls).start()

    async def close(self):
        await self._runner.cleanup()

    def device(self):
        path = f"/send/{os.urandom(16).hex()}"
        self._devices[path] = Device(self.origin + path)
        return self._devices[path]

    async def _handle(self, request):
        device = self._devices[request.path]
        body = await request.read()
        device.requests += 1
        if device.answers:
            return device.answers.pop(0)
        if len(body) > LARGEST_BODY_BYTES:
            return web.Response(status=413)
        if not request.headers.get("TTL", "").isdigit() or request.headers.get("Content-Encoding") != "aes128gcm":
            return web.Response(status=400)
        token, key = re.fullmatch(r"vapid t=(\S+), ?k=(\S+)", request.headers["Authorization"]).groups()
        public_key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), base64.urlsafe_b64decode(f"{key}="))
        claims = jwt.decode(token, public_key, ["ES256"], audience=self.origin, options={"require": ["exp", "sub"]})
        if claims["exp"] > time.time() + 86400 or not claims["sub"].startswith(("mailto:", "https:")):
            return web.Response(status=403)
        self.sender_keys.add(key)
        device.take(body)
        return web.Response(status=201)


def saved(rig):
    """Returns the subscriptions that the hub has on disk."""
    with schema.reading(rig.home / schema.FILE_NAME) as store:
        return store.notes.get("fakechat", "push_subscriptions", {})
