"""A minimal web server on loopback, so that it takes little of the cores from ingest. It serves /N as photo N.

python photo_server.py SAMPLE    # prints its port
"""

import asyncio
import sys
from pathlib import Path

from photo_sets import made_distinct, real_photos

JPEGS = real_photos(Path(sys.argv[1]))


class Responder(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, request: bytes) -> None:
        number = int(request.split(maxsplit=2)[1][1:])
        jpeg = made_distinct(JPEGS[number % len(JPEGS)], number)
        self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(jpeg), jpeg))


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(Responder, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve())
