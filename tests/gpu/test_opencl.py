"""What is particular to pyopencl's arrays: events, queues, contexts and kinds of memory."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
import pytest
from gpu_tools import OPENCL, refused
from views import noise, same_bits

import armcl
from armcl._gpu import opencl

COMPLETE = cl.command_execution_status.COMPLETE


@pytest.fixture
def queue():
    return OPENCL.queue


@pytest.mark.parametrize("waiting", ["x", "out"])
def test_the_kernel_waits_for_the_events_of_both_arrays_and_the_host_does_not(queue, waiting):
    host = noise((40, 50), "f4")
    arrays = {"x": OPENCL.put(host), "out": OPENCL.put(np.zeros((50, 40), "f4"))}
    armcl.permute(arrays["x"]).finish()  # Some drivers compile at the first launch.
    gate = cl.UserEvent(queue.context)
    arrays[waiting].add_event(gate)
    try:
        armcl.permute(arrays["x"], out=arrays["out"])
        queue.flush()
        time.sleep(0.1)
        launched = arrays["out"].events[-1]
        assert launched.command_execution_status != COMPLETE
        assert arrays["x"].events[-1] == launched
    finally:
        gate.set_status(COMPLETE)
    assert same_bits(arrays["out"].get(), host.T)


def test_many_calls_can_be_queued_without_the_host_waiting(queue):
    host = noise((40, 50), "f4")
    x, gate = OPENCL.put(host), cl.UserEvent(queue.context)
    out = armcl.permute(x)
    out.finish()
    x.add_event(gate)
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(lambda: [armcl.permute(x, out=out) for _ in range(30)]).result(10)
        finally:
            gate.set_status(COMPLETE)
    assert same_bits(out.get(), host.T)


@pytest.mark.parametrize("by_value", [False, True])
def test_a_table_arrives_as_an_argument_or_in_a_buffer(queue, monkeypatch, by_value):
    monkeypatch.setattr(opencl, "takes_tables_by_value", lambda device: by_value)
    host, fresh = noise((9, 70, 90), "f4"), cl.CommandQueue(cl.Context([queue.device]))
    assert same_bits(armcl.permute(cla.to_device(fresh, host)).get(), host.T)
    assert ("TABLE_BY_VALUE" in str(armcl.CLCompileContext(fresh.context).get_built_programs())) == by_value


@pytest.mark.parametrize("then", ["set", "pool"])
def test_the_sources_queue_waits_before_its_memory_is_written_again(queue, then):
    host, busy = noise((30, 20), "f4"), cl.CommandQueue(queue.context)
    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    x, out = cla.to_device(queue, host, allocator=pool), cla.zeros(busy, (20, 30), "f4")
    armcl.permute(x, out=out).finish()
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(busy, [gate])
    threading.Timer(0.2, gate.set_status, [COMPLETE]).start()
    armcl.permute(x, out=out)
    if then == "pool":
        del x
        x = cla.empty(queue, host.shape, "f4", allocator=pool)
    x.set(np.zeros_like(host))
    assert same_bits(out.get(), host.T)


def test_threads_that_make_their_first_calls_at_once_share_one_device(queue, monkeypatch):
    build = opencl.OpenclDevice.__init__
    monkeypatch.setattr(
        opencl.OpenclDevice, "__init__", lambda *arguments: time.sleep(0.05) or build(*arguments)
    )
    host, fresh = noise((30, 20), "f4"), cl.CommandQueue(cl.Context([queue.device]))
    pairs = [(cla.to_device(fresh, host), cla.empty(fresh, (20, 30), "f4")) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda pair: armcl.permute(pair[0], out=pair[1]), pairs))
    assert all(same_bits(result.get(), host.T) for result in results)


def test_the_gaps_of_records_on_a_device_keep_their_bytes(queue):
    some = np.dtype({"names": ["a", "c"], "formats": ["u2", "u1"], "offsets": [0, 3], "itemsize": 4})
    x, out = (cla.to_device(queue, np.full(6, fill, "u4")).view(some) for fill in (0x11111111, 0x22222222))
    armcl.copy(x, out=out)
    assert out.view("u4").get().tolist() == [0x11221111] * 6


def test_arrays_on_two_queues_stay_in_order(queue):
    host, other = noise((300, 200), "f4"), cl.CommandQueue(queue.context)
    x, out = cla.zeros(queue, host.shape, "f4"), cla.zeros(other, (200, 300), "f4")
    gate = cl.UserEvent(queue.context)
    upload = cl.enqueue_copy(queue, x.data, host, wait_for=[gate], is_blocking=False)  # Unknown to x.events.
    try:
        armcl.permute(x, out=out)
        time.sleep(0.1)
    finally:
        gate.set_status(COMPLETE)
    assert same_bits(out.get(), host.T)
    upload.wait()


def test_arrays_of_two_contexts_are_refused(queue):
    other = cl.CommandQueue(cl.Context([queue.device]))
    x, out = OPENCL.put(np.ones((2, 3), "f4")), cla.to_device(other, np.zeros((3, 2), "f4"))
    with refused(ValueError, "x is on OpenCL", "in context", "but out is on OpenCL"):
        armcl.permute(x, out=out)
    with refused(ValueError, "out is in another OpenCL context"):
        armcl.permute(x, out=out.with_queue(None))
    assert not out.get().any()


def test_a_source_needs_a_queue_and_out_can_borrow_it(queue):
    host = noise((2, 3), "f4")
    with refused(ValueError, "x.with_queue(queue)"):
        armcl.permute(OPENCL.put(host).with_queue(None))
    out = armcl.permute(OPENCL.put(host), out=cla.Array(queue.context, (3, 2), "f4"))
    assert same_bits(out.get(queue), host.T)


def test_a_buffers_access_flags_are_honoured(queue):
    def array(flags):
        return cla.Array(queue, (4, 4), "f4", data=cl.Buffer(queue.context, flags, 64))

    with refused(ValueError, "out is in a READ_ONLY buffer"):
        armcl.permute(array(cl.mem_flags.READ_ONLY), out=array(cl.mem_flags.READ_ONLY))
    with refused(ValueError, "x is in a WRITE_ONLY buffer"):
        armcl.permute(array(cl.mem_flags.WRITE_ONLY))


def test_the_result_comes_from_the_sources_pool(queue):
    host, pool = noise((30, 50), "u2"), pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    x = cla.to_device(queue, host, allocator=pool)
    result = armcl.permute(x)
    assert pool.active_blocks == 2
    assert same_bits(result.get(), host.T)


def test_shared_virtual_memory_and_buffers_can_take_turns(queue):
    host = noise((50, 50), "u2")
    x = cla.to_device(queue, host, allocator=pyopencl.tools.SVMAllocator(queue.context, queue=queue))
    assert same_bits(armcl.permute(x).get(), host.T)
    assert same_bits(armcl.permute(x, out=OPENCL.put(host)).get(), host.T)
    assert same_bits(armcl.permute(OPENCL.put(host)).get(), host.T)
    assert same_bits(armcl.permute(x, out=x).get(), host.T)


def test_a_sub_buffer_is_known_to_overlap_its_parent(queue):
    host = noise((1 << 18,), "u1")
    whole = OPENCL.put(host)
    part = cla.Array(queue, (256, 256), "u1", data=whole.data.get_sub_region(4096, 1 << 16))
    out = whole[8192 : 8192 + (1 << 16)].reshape(256, 256)
    assert "overlap" in repr(armcl.explain(part, out=out))
    assert "overlap" not in repr(armcl.explain(part, out=whole[-(1 << 16) :].reshape(256, 256)))
    assert same_bits(armcl.permute(part, out=out).get(), host[4096:][: 1 << 16].reshape(256, 256).T)


@pytest.mark.parametrize("shift", [1, 4])
def test_buffers_over_unaligned_host_memory_work(queue, shift):
    def over_host(seed):
        host = noise((64 * 48 * 4 + shift,), "u1", seed)[shift:]
        return host, cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)

    (host, src), (_, dst) = over_host(0), over_host(1)
    x, out = cla.Array(queue, (64, 48), "u4", data=src), cla.Array(queue, (48, 64), "u4", data=dst)
    assert same_bits(armcl.permute(x, out=out).get(), host.view("u4").reshape(64, 48).T)


def test_swapped_byte_order_and_numpy_integers_are_kept_and_understood(queue):
    host = np.array([[1, 2], [256, 513]], ">u2")
    data = OPENCL.put(host).data
    x = cla.Array(queue, np.array([2, 2], "u1"), ">u2", data=data, strides=np.array([4, 2], "i1"))
    assert armcl.permute(x, np.array([1, 0])).get().tolist() == [[1, 256], [2, 513]]


def test_a_result_too_large_for_the_device_is_a_memory_error(queue):
    huge = cla.Array(queue, (1 << 20, 1 << 20), "u1", data=OPENCL.put(np.ones(1, "u1")).data, strides=(0, 0))
    with refused(MemoryError, "1,099,511,627,776 bytes", "in parts"):
        armcl.permute(huge)


def test_a_failed_build_gives_the_log_and_what_to_do(queue, monkeypatch):
    monkeypatch.setattr(opencl, "source", lambda rule: "__kernel void direct() { no_such_name; }")
    x = cla.to_device(cl.CommandQueue(cl.Context([queue.device])), np.ones((2, 3), "f4"))
    with refused(RuntimeError, "building armcl's kernels", "choose another", "no_such_name"):
        armcl.permute(x)


def test_a_failed_launch_names_the_kernel(queue, monkeypatch):
    prepare, too_many = opencl.OpenclDevice.prepare, 2 * queue.device.max_work_group_size
    monkeypatch.setattr(
        opencl.OpenclDevice, "prepare", lambda self, job: prepare(self, job._replace(lanes=too_many))
    )
    x = cla.to_device(cl.CommandQueue(cl.Context([queue.device])), np.ones((2, 3), "f4"))
    with refused(RuntimeError, "starting kernel tile_4", "INVALID_WORK_"):
        armcl.permute(x)


def test_new_shapes_build_nothing(queue, monkeypatch):
    armcl.permute(OPENCL.put(np.ones((2, 3), "f4")))
    monkeypatch.setattr(cl, "Program", None)
    for shape, dtype in [((17, 5, 9), "u1"), ((33, 65), "f8"), ((3, 4, 5, 64), "f2")]:
        host = noise(shape, dtype)
        assert same_bits(armcl.permute(OPENCL.put(host)).get(), host.T)
