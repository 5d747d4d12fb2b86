"""Names phases from Python, in each way that control can leave one."""

import asyncio
import contextlib
import threading

from phasor import phase


def mark(name):
    with phase(name):
        pass


def on_a_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


@phase("recurse")
def recurse(depth):
    return recurse(depth - 1) if depth else 1 / 0


@phase("generate")
def generate():
    try:
        yield (yield 1)
    except KeyError:
        mark("caught")
    return 3


def hold():
    with phase("held"):
        yield


@phase("stream")
async def stream():
    for item in range(2):
        await asyncio.sleep(0)
        yield item


@phase("task")
async def task():
    async for _ in stream():
        mark("item")
    return 7


async def tasks():
    return await asyncio.gather(*(task() for _ in range(500)))


with contextlib.suppress(ZeroDivisionError):
    recurse(1)
assert recurse.__name__ == "recurse"

generator = generate()
assert next(generator) == 1 and generator.send(2) == 2
mark("between")
try:
    generator.throw(KeyError())
except StopIteration as stop:
    mark(f"returned {stop.value}")

holder = hold()
with phase("outer"):
    next(holder)
mark("inside")
on_a_thread(list, holder)
on_a_thread(mark, "größe")
assert asyncio.run(tasks()) == [7] * 500
