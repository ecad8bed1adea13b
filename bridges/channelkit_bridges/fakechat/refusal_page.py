"""A refusal for a person in a browser. It stands alone, since a refused address gets no style sheet either."""

from base64 import b64encode
from hashlib import sha256
from html import escape

from aiohttp import web

from channelkit_bridges.http_server import HttpRefusal

_STYLE = (
    ":root{color-scheme:light dark;background:Canvas}"
    "main{max-width:32rem;margin:15vh auto;padding:1rem;font:1rem/1.5 system-ui,sans-serif;overflow-wrap:anywhere}"
    "h1{font-size:1.3rem}p::first-letter{text-transform:uppercase}"
)
_POLICY = f"default-src 'none'; style-src 'sha256-{b64encode(sha256(_STYLE.encode()).digest()).decode()}'"
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>channelkit</title><style>{style}</style>
<main><h1>channelkit cannot show this</h1><p>{problem}.</p></main></html>"""


def is_wanted_by(request: web.BaseRequest) -> bool:
    return request.headers.get("Accept", "").startswith("text/html")


def of(refusal: HttpRefusal) -> web.Response:
    pieces = escape(str(refusal)).split("`")
    problem = "".join(f"<code>{piece}</code>" if index % 2 else piece for index, piece in enumerate(pieces))
    headers = {**(refusal.headers or {}), "Content-Security-Policy": f"{_POLICY}; frame-ancestors 'none'"}
    page = _PAGE.format(style=_STYLE, problem=problem)
    return web.Response(text=page, status=refusal.status, content_type="text/html", headers=headers)
