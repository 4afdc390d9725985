"""Transfers, waits and events in an event loop."""

import asyncio
import errno
import signal
from concurrent.futures import ThreadPoolExecutor

import dmafs
import pytest
from support import descriptors, freeze, raises_errno


async def started(coroutine):
    """Its task, once that has run up to its first wait."""
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(0)
    assert not task.done()
    return task


def test_loops_on_many_threads_each_get_their_own_completions(pool, name):
    async def round_trip(index):
        data, back = index.to_bytes(2) * (index + 1), bytearray(2 * (index + 1))
        assert await file.write_at_async(data, index * 4096) == len(data)
        assert await file.readinto_at_async(back, index * 4096) == len(data)
        return back == data

    async def many(first):
        return all(await asyncio.gather(*map(round_trip, range(first, first + 300))))

    with pool.open(name, "w+") as file, ThreadPoolExecutor(3) as threads:
        assert all(threads.map(lambda first: asyncio.run(many(first)), (0, 300, 600)))


def test_errors_reach_their_own_task(server, peer):
    async def main():
        server.expose("kept", b"abc")
        with server.expose("gone", b"abc"):
            kept, gone = peer.open("kept"), peer.open("gone")
        results = await asyncio.gather(
            gone.readinto_at_async(bytearray(3), 0), kept.readinto_at_async(bytearray(9), 0),
            kept.write_at_async(b"x", 0), return_exceptions=True)
        assert [getattr(each, "errno", each) for each in results] == [errno.ESTALE, 3, errno.EBADF]

    asyncio.run(main())


def test_waits_and_events(server, peer):
    async def main():
        inbox = server.expose("inbox", bytearray(3), writable=True)
        file = peer.open("inbox", "r+")
        generation = await file.wait_async()
        wait = await started(file.wait_async(generation))
        event = await started(server.next_event_async())
        inbox.announce()
        assert await wait > generation
        assert not event.done()
        await file.write_at_async(b"abc", 0)
        file.close()
        assert (await event).buffer is inbox

    asyncio.run(main())


def test_cancelled_waits_leave_nothing_and_lose_nothing(server, peer):
    async def main():
        server.expose("inbox", bytearray(3), writable=True)
        file = peer.open("inbox", "r+")
        generation, before = await file.wait_async(), descriptors()
        for wait in (file.wait_async(generation), server.next_event_async()):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(wait, 0.01)
        assert descriptors() == before
        file.write(b"abc")
        file.close()
        assert (await server.next_event_async()).closed

    asyncio.run(main())


def test_a_cancelled_read_needs_no_peer_and_lands_nothing_later(victim):
    async def main():
        file, memory = peer.open("data"), bytearray(b"x" * (1 << 20))
        await file.readinto_at_async(bytearray(1), 0)
        freeze(victim.process)
        read = await started(file.readinto_at_async(memory, 0))
        read.cancel()
        await asyncio.sleep(0)
        read.cancel()
        with pytest.raises(asyncio.CancelledError):
            await read
        victim.process.send_signal(signal.SIGCONT)
        assert await file.readinto_at_async(bytearray(1 << 20), 0) == 1 << 20
        assert memory == b"x" * (1 << 20)

    with dmafs.connect(victim.address, timeout="1h") as peer:
        asyncio.run(main())


def test_closing_ends_the_tasks_that_wait(server, peer):
    async def main():
        server.expose("data", b"x")
        one, other = peer.open("data"), peer.open("data")
        on_file, on_peer = [await started(file.wait_async(1 << 60)) for file in (one, other)]
        on_server = await started(server.next_event_async())
        one.close()
        with raises_errno(errno.ECANCELED):
            await on_file
        await asyncio.to_thread(peer.close)
        with raises_errno(errno.EBADF):
            await on_peer
        server.close()
        with pytest.raises(ValueError, match="is closed"):
            await on_server

    asyncio.run(main())


@pytest.mark.parametrize("step", ["the start", "the reaping"])
def test_a_signal_at_the_worst_moment_leaves_nothing(server, peer, monkeypatch, step):
    server.expose("data", b"abc")
    call, raised = dmafs._handle.Handle.call, []

    def fail_once(*_):
        raised.append(True)
        monkeypatch.undo()
        raise TimeoutError

    def call_and_fail(handle, function, *arguments):
        call(handle, function, *arguments)
        if function is dmafs._library.lib.dmafs_queue_read or "lambda" in repr(function):
            fail_once()

    async def read(file):
        asyncio.get_running_loop().set_exception_handler(lambda *_: task.cancel())
        if step == "the start":
            monkeypatch.setattr(dmafs._handle.Handle, "call", call_and_fail)
        else:
            monkeypatch.setattr(dmafs._asyncio, "outcomes", fail_once)
        task = asyncio.create_task(file.readinto_at_async(bytearray(3), 0))
        await asyncio.wait([task])
        assert raised and (task.cancelled() or task.exception())
        assert await file.readinto_at_async(bytearray(3), 0) == 3
        assert not peer._dialer.connection().loop_queue()._memory

    with peer.open("data") as file:
        asyncio.run(read(file))
