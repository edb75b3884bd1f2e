"""HTTP by hand, for what no well-behaved client would send."""

import json
import socket
from http.client import HTTPResponse, parse_headers

import numpy as np

from hornbill import demo

PIXELS, DIGIT = demo.sample()
BODY = json.dumps({"instances": [PIXELS]}).encode()


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)


def head(*fields, model="digits"):
    lines = [f"POST /v1/models/{model}:predict HTTP/1.1", "Host: localhost", *fields, "", ""]
    return "\r\n".join(lines).encode()


def whole(body=BODY, model="digits"):
    return head(f"Content-Length: {len(body)}", model=model) + body


def reply_on(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())


def replies(connection, count):
    with connection.makefile("rb") as stream:
        for _ in range(count):
            status = int(stream.readline().split()[1])
            yield status, json.loads(stream.read(int(parse_headers(stream)["content-length"])))


def is_right(status, document):
    return status == 200 and set(np.argmax(document["predictions"], 1)) == {DIGIT}
