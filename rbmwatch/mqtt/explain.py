"""Saying in words what a broker did."""

import ssl
from collections.abc import Iterator

from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from rbmwatch.clock import spoken
from rbmwatch.config.connections import BrokerSettings
from rbmwatch.errors import ConfigError
from rbmwatch.mqtt.connect import Session
from rbmwatch.mqtt.ledger import Request
from rbmwatch.mqtt.terms import Offer, Terms
from rbmwatch.views import LinkProblem

_STRICT_CHECKS = (78, *range(80, 95))  # OpenSSL 3's codes for what only X509_V_FLAG_X509_STRICT refuses


def explain(error: BaseException) -> tuple[LinkProblem, str]:
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = "check the host name and ca_file"
        if error.verify_code in _STRICT_CHECKS:
            advice = (
                "Python 3.13 and later hold the system's authorities strictly to RFC 5280, so name this one as "
                "ca_file, or issue the certificates again with keyUsage, critical basicConstraints and key identifiers"
            )
        return LinkProblem.CERTIFICATE, f"its certificate is not trusted ({error.verify_message}); {advice}"
    if isinstance(error, ssl.SSLError | ConfigError):
        advice = "check the port, and whether it needs alpn or a client certificate"
        return LinkProblem.CERTIFICATE, f"TLS failed ({error}); {advice}"
    return LinkProblem.UNREACHABLE, f"it cannot be reached ({getattr(error, 'strerror', None) or error})"


def explain_refusal(reason: ReasonCode, properties: Properties | None, client_id: str) -> tuple[LinkProblem, str]:
    words = stated(reason, properties)
    if reason in ("Bad user name or password", "Bad authentication method"):
        return LinkProblem.CREDENTIALS, f"it refused the user name or password ({words})"
    if reason == "Not authorized":
        return LinkProblem.CREDENTIALS, (
            f"it refused the user name or password, or the client id {client_id} ({words}); "
            "check the login, and set client_id if the broker admits only some"
        )
    if reason == "Client identifier not valid":
        advice = "set client_id to one that it admits"
        return LinkProblem.REFUSED, f"it refused the client id {client_id} ({words}); {advice}"
    return LinkProblem.REFUSED, f"it refused the connection ({words})"


def explain_hang_up(settings: BrokerSettings) -> tuple[LinkProblem, str]:
    if settings.url.scheme in ("mqtts", "wss"):
        wants = "another client certificate, alpn or client_id"
        return LinkProblem.CERTIFICATE, f"it hung up after the TLS handshake; it may want {wants}"
    advice = "check the port, and whether it needs mqtts:// or a client_id"
    return LinkProblem.REFUSED, f"it hung up or did not answer; {advice}"


def explain_bar(request: Request) -> str:
    return (
        f"it refuses a message on {request.topic}, so rbmwatch listens on and will try to publish {request.kind} "
        "later; let this user publish there, or name another broker in [alerts.mqtt]"
    )


def stated(reason: ReasonCode, properties: Properties | None) -> str:
    parts = (str(reason), getattr(properties, "ReasonString", ""), getattr(properties, "ServerReference", ""))
    return ": ".join(dict.fromkeys(part[:200] for part in parts if part))


def shortcomings(session: Session, offer: Offer, terms: Terms, connack: Properties | None) -> Iterator[str]:
    """Where a connection gives less than was asked for."""
    expiry = getattr(connack, "SessionExpiryInterval", session.expiry)
    if expiry < int(session.expiry):
        yield (
            f"it keeps a session for {spoken(expiry)}, not the {spoken(session.expiry)} of mqtt.session_expiry, "
            "so a longer outage loses readings"
        )
    if not session.status_topic:
        return
    if not terms.qos:
        yield "it allows only QoS 0, so it does not confirm that it got an alert"
    if not terms.retain:
        yield "it does not allow retained messages, so a new subscriber learns a state only when it changes"
    if not offer.will:
        yield f"it does not allow a will, so {session.status_topic} will not say offline after a crash"
