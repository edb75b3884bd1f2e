"""Hornbill's own HTTP server, against clients that are odd, slow or gone."""

import json
import select
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime

import pytest

from hornbill.server.http.parsing import Parser
from hornbill.server.service.capacity import Capacity
from tests.server.limits.wire import BODY, PIXELS, connect, head, is_right, replies, reply_on, whole
from tests.server.rest.listening import listening, service_of
from tests.support import wait_until

HEALTH = b"GET /healthz HTTP/1.1\r\n\r\n"


@pytest.fixture(scope="module")
def client(digits):
    with listening(service_of({"digits": digits})) as client:
        yield client


@pytest.fixture
def impatient(digits, gated):
    capacity = Capacity(client_timeout_seconds=0.3)
    with listening(service_of({"digits": digits, "gated": gated}, capacity=capacity)) as client:
        yield client


def test_a_request_may_be_cut_anywhere(client):
    request = whole()
    with connect(client) as connection:
        for cut in range(1, len(request), 3):
            connection.sendall(request[:cut])
            assert client.get("/healthz").is_success  # so the first part has been read
            connection.sendall(request[cut:])
            assert is_right(*reply_on(connection))


def test_pipelined_requests_are_answered_in_order(client):
    with connect(client) as connection:
        connection.sendall((whole() + HEALTH + whole(b"{")) * 50)
        assert [status for status, _ in replies(connection, 150)] == [200, 200, 400] * 50


def test_pipelined_requests_are_read_no_faster_than_they_are_answered(client, monkeypatch):
    backlogs, feed = [], Parser.feed

    def watched(parser, data):
        backlogs.append(len(parser.waiting))
        feed(parser, data)

    monkeypatch.setattr(Parser, "feed", watched)
    with connect(client) as connection, ThreadPoolExecutor(1) as sender:
        sender.submit(connection.sendall, (HEALTH[:-2] + b"X: " + b"x" * 999 + b"\r\n\r\n") * 2000)
        assert {status for status, _ in replies(connection, 2000)} == {200}
    assert len(backlogs) > 1 and max(backlogs) <= 1


def test_a_repeated_head_is_no_reason_to_skip_anything(client):
    other = whole(b"{".ljust(len(BODY)))  # the same head, and a bad body
    hidden = whole(whole())  # a body that looks like a request
    with connect(client) as connection:
        for parts, statuses in [
            ([whole()], [200]),
            ([other], [400]),
            ([whole(BODY + b" " * 999)], [200]),
            ([whole(b"")[:-4], b"\r\n\r\n"], [400]),
            ([whole() + HEALTH], [200, 200]),
            ([hidden[: -len(whole())], whole()], [400]),
            ([whole()[:-5], whole()[-5:]], [200]),
        ]:
            for part in parts:
                connection.sendall(part)
                assert client.get("/healthz").is_success
            assert [status for status, _ in replies(connection, len(statuses))] == statuses


def test_a_repeated_head_may_hold_any_text(client):
    start = head("X-Note: 100%d %s content-length: 5", f"CONTENT-LENGTH:{len(BODY)}")
    with connect(client) as connection:
        for _ in range(3):
            connection.sendall(start + BODY)
            assert is_right(*reply_on(connection))


def test_a_body_that_nobody_reads_is_passed_over(client):
    with connect(client) as connection:
        connection.sendall(b"POST /elsewhere HTTP/1.1\r\nContent-Length: 3000000\r\n\r\n")
        assert reply_on(connection)[0] == 404
        connection.sendall(b"x" * 3_000_000 + whole())
        assert is_right(*reply_on(connection))


def test_a_client_that_asks_first_is_told_to_continue(client):
    with connect(client) as connection:
        connection.sendall(head(f"Content-Length: {len(BODY)}", "Expect: 100-continue"))
        assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(BODY)
        assert is_right(*reply_on(connection))


def test_an_http_1_0_client_is_not_told_to_continue(client):
    start = head(f"Content-Length: {len(BODY)}", "Expect: 100-continue")
    with connect(client) as connection, connection.makefile("rb") as stream:
        connection.sendall(start.replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert client.get("/healthz").is_success  # so the head has been read
        connection.sendall(BODY)
        assert stream.readline() == b"HTTP/1.1 200 OK\r\n"


def test_trailers_are_not_headers(digits):
    def chunked(fields, trailer):
        start = head("Transfer-Encoding: chunked", *fields)
        return start + b"%x\r\n%b\r\n0\r\n%b\r\n\r\n" % (len(BODY), BODY, trailer)

    key = "Authorization: Bearer key"
    service = service_of({"digits": digits}, api_key="key")
    with listening(service) as client, connect(client) as connection:
        connection.sendall(
            chunked([], key.encode())
            + chunked([key], b"Authorization: Bearer other")
            + chunked([key], b"Content-Encoding: gzip")
        )
        assert [status for status, _ in replies(connection, 3)] == [401, 200, 200]


def test_replies_have_the_present_date(client):
    def date(path):
        return parsedate_to_datetime(client.get(path).headers["date"]).timestamp()

    before, first = int(time.time()), date("/healthz")
    assert before <= first <= date("/absent") <= time.time()
    wait_until(lambda: date("/healthz") > first)


def test_an_idle_connection_is_closed_when_its_own_limit_says(digits):
    service = service_of({"digits": digits}, capacity=Capacity(idle_timeout_seconds=0.5))
    with listening(service) as client, connect(client) as connection:
        connection.sendall(whole())
        assert is_right(*reply_on(connection))
        assert connection.recv(1) == b""  # the socket gives up before the default limit


@pytest.mark.parametrize(
    "request_",
    [b"HEAD /healthz HTTP/1.0\r\n\r\n", b"HEAD /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"],
)
def test_head_gets_no_body_and_a_last_request_closes(client, request_):
    with connect(client) as connection, connection.makefile("rb") as stream:
        connection.sendall(request_)
        answer = stream.read()
    assert answer.startswith(b"HTTP/1.1 200 OK\r\n") and answer.endswith(b"length: 14\r\n\r\n")


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 a TLS handshake", 400),
        (b"CONNECT example.invalid:1 HTTP/1.1\r\n\r\n", 400),
        (head("Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (head("Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (b"GET / HTTP/1.1\r\nCookie: " + b"x" * 1_000_000, 431),
    ],
    ids=["tls", "connect", "two lengths", "bad chunk", "endless header"],
)
def test_what_is_not_http_is_told_so_and_closed(client, sent, status):
    with connect(client) as connection:
        connection.sendall(sent)
        assert reply_on(connection)[0] == status
        assert connection.recv(1) == b""


@pytest.mark.parametrize("start", [head()[:-2] + b"X-Slow: ", head("Content-Length: 99999")])
@pytest.mark.parametrize("drip", [b"", b"1"], ids=["silent", "dripping"])
def test_a_client_that_stalls_gets_408(impatient, start, drip):
    with connect(impatient) as connection:
        connection.sendall(start)
        wait_until(lambda: select.select([connection], [], [], 0)[0] or connection.sendall(drip))
        status, document = reply_on(connection)
    assert status == 408 and "--client_timeout_seconds" in document["error"]


def test_neither_idling_nor_waiting_for_the_model_is_stalling(impatient, gated):
    with connect(impatient) as idle, connect(impatient) as waits, connect(impatient) as stalls:
        waits.sendall(whole(model="gated"))
        wait_until(lambda: gated.came)
        stalls.sendall(b"POST")
        assert reply_on(stalls)[0] == 408
        gated.gate.set()
        idle.sendall(whole())
        assert is_right(*reply_on(waits)) and is_right(*reply_on(idle))


def test_a_client_that_reads_no_replies_is_cut_off(impatient):
    request = whole(json.dumps({"instances": [PIXELS] * 200}).encode())
    with connect(impatient) as connection, pytest.raises(ConnectionError):
        while True:
            connection.sendall(request)


def test_a_long_reply_reaches_a_client_that_reads_it_late(client):
    body = json.dumps({"instances": [PIXELS] * 20_000}).encode()
    with connect(client) as connection:
        connection.sendall(head(f"Content-Length: {len(body)}", "Connection: close") + body)
        select.select([connection], [], [], 60)
        assert client.get("/healthz").is_success
        status, document = reply_on(connection)
    assert is_right(status, document) and len(document["predictions"]) == 20_000


def test_the_work_of_a_client_that_leaves_is_dropped(impatient, gated):
    for count in range(1, 21):
        with connect(impatient) as connection:
            connection.sendall(whole(model="gated"))
            wait_until(lambda count=count: gated.came == count)
    wait_until(lambda: gated.dropped == 20)
    assert gated.ran == 0
    assert 'model_name="gated",version="7",status="CANCELLED"} 20' in impatient.get("/metrics").text
