"""How an exchange ended, from the words of another program that watched it."""

from turntap.wire.exchange import Ending

_WORDS = {
    Ending.CLIENT_LEFT: (
        *("client disconnected", "reset by client"),  # mitmproxy 12
        "err_aborted",  # Chrome
    ),
    Ending.UNREACHABLE: (
        *("connect call failed", "name or service not known", "nodename nor servname", "name resolution"),
        *("is unreachable", "no route to host", "certificate verify failed", "tls handshake", "speak tls"),
        *("err_connection_refused", "err_connection_timed_out", "err_name_not_resolved", "err_cert_"),
        *("err_ssl_", "err_address_unreachable", "err_internet_disconnected"),
    ),
    Ending.NOT_CAPTURED: ("connection killed", "err_blocked_by"),  # by mitmproxy's user, or by the browser
}


def ending_of(error: str) -> Ending:
    error = error.lower()
    shown = (ending for ending, words in _WORDS.items() if any(word in error for word in words))
    return next(shown, Ending.UPSTREAM_CUT)
