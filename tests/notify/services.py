"""Stand-ins on loopback, which refuse what each service's documentation forbids and keep what a reader would see."""

import asyncio
import html
import json
import re
import ssl
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from html.parser import HTMLParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.smtp import SMTP, AuthResult
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram
from markdown_it import MarkdownIt

from tests.notify.office import SECRET
from tests.web.site import self_signed

URL = re.compile(r"https://watch\S+")


def seen(text, links):
    return SimpleNamespace(text=text.replace("\u200b", ""), raw=text, links=links)


def read_slack(path, body):
    """Incoming webhooks: <...> is a mention or a link, so only the three entities may stand for &, < and >."""
    assert path == f"/T0/B0/{SECRET}"
    (attachment,) = json.loads(body)["attachments"]
    text = f"{attachment['title']}\n{attachment['text']}"
    assert not re.search("[<>]|&(?!amp;|lt;|gt;)", text) and len(text) <= 40_000
    return seen(html.unescape(text), URL.findall(html.unescape(text))), 200, b"ok"


class _Html(HTMLParser):
    def __init__(self, markup, allowed):
        super().__init__()
        self.text, self.links, self.allowed = "", [], allowed
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag, attributes):
        assert tag in self.allowed
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.text += data


def read_telegram(path, body):
    """sendMessage in HTML mode: an unknown tag or a bare & is refused, and so are more than 4,096 characters."""
    assert path == f"/bot123456:{SECRET}/sendMessage"
    message = json.loads(body)
    assert (message["chat_id"], message["parse_mode"]) == (42, "HTML")
    assert not re.search(r"&(?!amp;|lt;|gt;|quot;|#\w+;)", message["text"])
    page = _Html(message["text"], {"a", "b"})
    assert 1 <= len(page.text) <= 4096 and message["text"].count("<b>") == 1
    return seen(page.text.replace("\r\n", "\n"), page.links), 200, b'{"ok": true}'


def read_teams(path, body):
    """An Adaptive Card of 28 kB at most. Each TextBlock is CommonMark, with <at> for mentions and {{...}} for dates."""
    assert path.startswith("/workflows/flow1/triggers/manual/paths/invoke?") and f"sig={SECRET}" in path
    (attachment,) = json.loads(body)["attachments"]
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive" and len(body) <= 28_000
    card = attachment["content"]
    text = "\n\n".join(block["text"] for block in card["body"])
    assert "entities" not in card["msteams"] and "{{" not in text
    markup = MarkdownIt("commonmark").render(text)
    page = _Html(markup, {"a", "p", "strong"})
    assert markup.count("<strong>") == 1
    return seen(page.text, page.links), 202, b""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message, status, answer = self.server.read(self.path, self.rfile.read(int(self.headers["Content-Length"])))
        self.server.messages.append(message)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@contextmanager
def chat(name, folder, monkeypatch):
    """Yields the URL of a route to it, and its messages."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.read = {"slack": read_slack, "telegram": read_telegram, "teams": read_teams}[name]
        server.messages = []
        address = f"127.0.0.1:{server.server_port}"
        monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{address}")
        monkeypatch.setattr(NotifyTelegram, "notify_url", f"http://{address}/bot")
        if name == "teams":
            server.socket = _tls(folder, monkeypatch).wrap_socket(server.socket, server_side=True)
        urls = {
            "slack": f"slack://T0/B0/{SECRET}",
            "telegram": f"tgram://123456:{SECRET}/42",
            "teams": f"workflows://{address}/flow1/{SECRET}",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield SimpleNamespace(url=urls[name], messages=server.messages)
        finally:
            server.shutdown()


def _tls(folder, monkeypatch):
    """With a certificate of the plant's own, which only the system trusts."""
    files, context = self_signed(folder), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*files.values())
    monkeypatch.setenv("SSL_CERT_FILE", str(files["cert_file"]))
    return context


class _Mailbox:
    def __init__(self):
        self.messages, self.refusals = [], {}  # refusals: for an address, the answers to its next RCPT commands

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if self.refusals.get(address):
            return self.refusals[address].pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        assert mail.get_content_type() == "text/plain" and "Bcc" not in mail
        text = f"{mail['Subject']}\n{mail.get_content()}".replace("\r\n", "\n")
        self.messages.append(seen(text, URL.findall(text)))
        self.messages[-1].to = envelope.rcpt_tos
        return "250 OK"


@contextmanager
def mail(folder, monkeypatch):
    """A real SMTP server that wants STARTTLS and a login."""
    box, context, loop = _Mailbox(), _tls(folder, monkeypatch), asyncio.new_event_loop()

    def login(_server, _session, _envelope, _mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"watch", SECRET.encode()), handled=False)

    def session():
        options = {"require_starttls": True, "auth_required": True, "authenticator": login}
        return SMTP(box, hostname="localhost", tls_context=context, loop=loop, **options)

    server = loop.run_until_complete(loop.create_server(session, "127.0.0.1", 0))
    port = server.sockets[0].getsockname()[1]
    box.url = f"mailtos://watch:{SECRET}@127.0.0.1:{port}?from=watch@example.com&to=crew@example.com"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield box
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
