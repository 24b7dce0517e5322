"""The TLS client that a sink's settings describe."""

import ssl

from ids_plugin.errors import UsageError
from ids_plugin.sinks.settings import NetworkSettings


def client_context(settings: NetworkSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca)
    except OSError as error:
        raise UsageError(
            f"cannot load the authorities in {settings.ca}: {error.strerror}; set ca to a readable PEM file"
        ) from None
    if not settings.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if settings.certificate:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.certificate, settings.key, password="")
        except OSError as error:
            raise UsageError(
                f"cannot load the certificate {settings.certificate} with the key in "
                f"{settings.key or 'the same file'}: {error.strerror}; "
                "both must be readable PEM, belong together, and need no password"
            ) from None
    return context
