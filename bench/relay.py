"""A distant network, played by a relay on 127.0.0.1 that holds every byte for half a round trip.

It adds TCP's own handshake too. It does not play slow start, loss or a limit on bandwidth.
"""

import asyncio
import sys
from contextlib import suppress

from tests.support.tools import eventually, free_port, listens, serving


def distant(sshd, port, milliseconds):
    """Return a port that leads to another, with this round-trip delay. It lasts as long as the server."""
    near = free_port()
    sshd.enter_context(serving([sys.executable, "-m", __name__, near, port, milliseconds], sshd.log))
    eventually(lambda: listens(near))
    sshd.trust(near)
    return near


async def _carry(reader, writer, delay):
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(2**20):
            loop.call_later(delay, lambda data=data: writer.is_closing() or writer.write(data))
    await asyncio.sleep(delay)
    writer.close()


async def _serve(near, far, round_trip):
    async def relay(from_client, to_client):
        # The client's first byte can leave after one round trip, and the server accepts half of one later.
        await asyncio.sleep(round_trip)
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", far)
            await asyncio.gather(
                _carry(from_client, to_server, round_trip / 2), _carry(from_server, to_client, round_trip / 2)
            )
        to_client.close()

    server = await asyncio.start_server(relay, "127.0.0.1", near, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]) / 1000))
