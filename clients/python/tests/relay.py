"""A network between the client and the real gateway, which fails as a test tells it to."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from dsec import AsyncDsec

_NO_BODY = "Content-Length: 0\r\nConnection: close\r\n\r\n"
_BEAT_S = 0.05


async def _beat(sink):
    while not sink.is_closing():
        sink.write(b"HTTP/1.1 102 Processing\r\n\r\n")
        await asyncio.sleep(_BEAT_S)


class Relay:
    """Each fault is used up by the first request whose line holds its text."""

    def __init__(self, url, api_key):
        self.requests = []
        self.faults = []
        self.has_struck = asyncio.Event()
        self.open_connections = self.most_connections = 0
        self._target = urlsplit(url)
        self._api_key = api_key
        self._tasks = set()

    def client(self, *more_urls, **options):
        client = AsyncDsec([self.url, *more_urls], api_key=self._api_key, **options)
        client._transport.gateways.current = 0
        return client

    def count(self, text):
        return sum(text in it for it in self.requests)

    def cut_answer(self, text, after_bytes=0):
        self.faults.append((text, "cut", after_bytes))

    def hold_answer(self, text, heartbeats=0):
        """As `delay_answer`, but then nothing more comes."""
        self.faults.append((text, "hold", heartbeats))

    def delay_answer(self, text, heartbeats):
        """Sends heartbeats, 50 ms apart, until the gateway has answered, and then so many more."""
        self.faults.append((text, "delay", heartbeats))

    def delay_request(self, text, gate):
        self.faults.append((text, "gate", gate))

    def answer_as_balancer(self, text, head):
        self.faults.append((text, "answer", head))

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, client_in, client_out):
        self.open_connections += 1
        self.most_connections = max(self.most_connections, self.open_connections)
        gateway_in, gateway_out = await asyncio.open_connection(
            self._target.hostname, self._target.port
        )
        link = {"fault": None}
        pumps = [
            asyncio.create_task(self._pass_requests(client_in, gateway_out, client_out, link)),
            asyncio.create_task(self._pass_answers(gateway_in, client_out, link)),
        ]
        self._tasks.update([*pumps, asyncio.current_task()])
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        self.open_connections -= 1
        for pump in pumps:
            pump.cancel()
        client_out.transport.abort()
        gateway_out.transport.abort()

    def _fault_for(self, line):
        self.requests.append(line)
        for fault in self.faults:
            if fault[0] in line:
                self.faults.remove(fault)
                return fault[1:]
        return None

    async def _pass_requests(self, source, sink, back, link):
        while data := await source.read(2**16):
            line = data.partition(b"\r\n")[0]
            if line.endswith(b" HTTP/1.1"):
                match self._fault_for(line.decode()):
                    case "answer", head:
                        back.write(f"HTTP/1.1 {head}\r\n{_NO_BODY}".encode())
                        await source.read()
                        return
                    case "gate", gate:
                        self.has_struck.set()
                        await gate()
                    case ("hold" | "delay", _) as fault:
                        link.update(fault=fault, beating=asyncio.create_task(_beat(back)))
                        self._tasks.add(link["beating"])
                    case fault:
                        link["fault"] = fault
            sink.write(data)
            await sink.drain()

    async def _pass_answers(self, source, sink, link):
        while data := await source.read(2**16):
            match link["fault"]:
                case "cut", left_bytes if len(data) > left_bytes:
                    sink.write(data[:left_bytes])
                    await sink.drain()
                    return
                case "cut", left_bytes:
                    link["fault"] = ("cut", left_bytes - len(data))
                case kind, heartbeats:
                    self.has_struck.set()
                    for _ in range(heartbeats):
                        await asyncio.sleep(_BEAT_S)
                    link["beating"].cancel()
                    if kind == "hold":
                        await asyncio.Event().wait()
                    link["fault"] = None
            sink.write(data)
            await sink.drain()
