"""Timing calls in turns, in two ways.

One call between two events with the L2 emptied before it, and twenty calls in a CUDA graph, which leaves the L2 warm.
"""

import statistics

import torch

ROUNDS, IN_A_GRAPH = 201, 20
HEAD_START_CYCLES = 400_000  # 0.2 ms, in which Python queues the call.


def in_turns(calls, before_each, rounds=ROUNDS, head_start=HEAD_START_CYCLES):
    """Median microseconds."""
    events = {name: [] for name in calls}
    for turn in range(rounds):
        for name in list(calls)[:: -1 if turn % 2 else 1]:
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(head_start)
            before_each()
            start.record()
            calls[name]()
            stop.record()
            events[name].append((start, stop))
        torch.cuda.synchronize()
    return {name: 1e3 * statistics.median(a.elapsed_time(b) for a, b in own) for name, own in events.items()}


def as_graph(call):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(IN_A_GRAPH):
            call()
    return graph.replay


def compare(title, gigabytes, calls):
    """The first call is ours."""
    other = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda")
    graphs = in_turns({name: as_graph(call) for name, call in calls.items()}, lambda: None)
    print(title)
    for method, times in (
        ("L2 emptied", in_turns(calls, other.sum)),
        ("in a graph", {n: t / IN_A_GRAPH for n, t in graphs.items()}),
    ):
        ours, *theirs = times.values()
        cells = ", ".join(f"{name} {time:.2f} us ({gigabytes / time * 1e6:,.0f} GB/s)" for name, time in times.items())
        print(f"  {method}: {cells}: {min(theirs) / ours:.3f} times the fastest other", flush=True)
