"""The address and TLS settings of a service, checked before anything is sent."""

import os
import ssl
from typing import NoReturn, TypeAlias

import httpx2

_File: TypeAlias = str | os.PathLike[str] | None


def read_endpoint(endpoint: str) -> httpx2.URL:
    """The errors don't quote the URL, which may hold a token."""
    try:
        url = httpx2.URL(endpoint.strip())
        host = url.host
    except (httpx2.InvalidURL, UnicodeError):
        raise ValueError("the endpoint is not a valid URL") from None
    if url.scheme not in ("http", "https"):
        raise ValueError("the endpoint must start with http:// or https://")
    if url.userinfo:
        raise ValueError("the endpoint holds credentials; pass them with headers_from_env")
    if not host or (url.port is not None and not 0 < url.port < 65536):
        raise ValueError("the endpoint needs a host, and a port from 1 to 65535 if it has one")
    return url


def tls_context(
    url: httpx2.URL, ca_bundle: _File, certificate: _File, key: _File
) -> ssl.SSLContext:
    if key is not None and certificate is None:
        raise ValueError("client_key needs client_certificate")
    # Verifies certificates and host names, and trusts nobody until told to.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if url.scheme == "http":
        if ca_bundle is not None or certificate is not None:
            raise ValueError("ca_bundle and client_certificate need an https:// endpoint")
        return context
    try:
        if ca_bundle is None:
            context.load_default_certs()
        else:
            context.load_verify_locations(ca_bundle)
    except OSError as error:
        raise ValueError(f"ca_bundle {ca_bundle} can't be read: {_cause(error)}") from None
    if certificate is not None:
        try:
            context.load_cert_chain(certificate, key, _refuse_password)
        except OSError as error:
            files = f"client_certificate {certificate} and its key {key or '(in the same file)'}"
            raise ValueError(f"{files} can't be read: {_cause(error)}") from None
    return context


def _cause(error: OSError) -> str | None:
    if not isinstance(error, ssl.SSLError):
        return error.strerror
    return "they don't match" if error.reason == "KEY_VALUES_MISMATCH" else "expected PEM"


def _refuse_password() -> NoReturn:
    """Otherwise OpenSSL would prompt for one on the terminal."""
    raise ValueError("the client key is encrypted; give an unencrypted one")
