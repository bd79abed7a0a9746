"""Exits 0 if the server on this machine is ready."""

import http.client
import os
import ssl
import sys

port = int(os.environ.get("HANDVOX_HTTP_PORT", 8000))
if os.environ.get("HANDVOX_TLS_CERT"):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # its certificate names a public host
    connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=2, context=context)
else:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
try:
    connection.request("GET", "/readyz")
    sys.exit(connection.getresponse().status != 200)
except OSError as error:
    sys.exit(str(error))
