"""python -m benchmarks.static_server FOLDER DELAY: serves files on loopback, and prints its address."""

import asyncio
import socket
import sys
from pathlib import Path

from aiohttp import web


async def handle(request):
    await asyncio.sleep(float(sys.argv[2]))
    return web.FileResponse(Path(sys.argv[1], request.path.lstrip("/")))


listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
application = web.Application()
application.router.add_get("/{path:.*}", handle)
web.run_app(application, sock=listener, print=None, access_log=None)
