"""The result of `tuner tune --transfer`."""

from tuner.api.transfer import TransferTuned
from tuner.cli.output import Printer
from tuner.model.problem import format_size
from tuner.runtime.chunks import Pace
from tuner.store.records import format_throughput


def show_transfer(printer: Printer, tuned: TransferTuned) -> None:
    speeds = {(pace.chunk_bytes, pace.streams): format_throughput(pace.throughput) for pace in tuned.paces}
    chunks, streams = (sorted(set(values)) for values in zip(*speeds, strict=True))
    printer.line(f"\n{tuned.kernel}, {tuned.problem}, on {tuned.gpu}: {tuned.unit} from host memory to host memory")
    grid = [[format_size(chunk), *(speeds[chunk, count] for count in streams)] for chunk in chunks]
    printer.table([["chunk \\ streams", *streams], *grid], "<" + ">" * len(streams))
    best, share = tuned.paces[0], f"{tuned.paces[0].throughput / tuned.duplex:.1%} of the copy rate"
    rows = [[f"GPU, {Pace(best.chunk_bytes, best.streams)}", format_throughput(best.throughput), share]]
    rows.append(["copying up and down at once, with no kernel", format_throughput(tuned.duplex), ""])
    rows += [[f"CPU, {cpu.name}", format_throughput(cpu.throughput), ""] for cpu in tuned.baselines if cpu.throughput]
    printer.line()
    printer.table(rows, "<><")
