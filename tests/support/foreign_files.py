"""Kernel Tuner's caches and T4 files, made up."""

import json

TIMES = {(32, "a"): 4.0, (32, "b"): 2.5, (64, "a"): "RuntimeFailedConfig", (64, "b"): 3.0}


def cache(times=TIMES, **header):
    entries = {f"{x},{mode}": {"x": x, "mode": mode, "time": time} for (x, mode), time in times.items()}
    about = {"device_name": "NVIDIA GeForce RTX 3090", "kernel_name": "Stencil", "problem_size": [512, 256]}
    return json.dumps(about | {"tune_params_keys": ["x", "mode"]} | header | {"cache": entries}, indent=1)


def t4(unit="miliseconds", scale=1):
    def result(x, mode, time):
        failed = isinstance(time, str)
        measured = [{"name": "time", "value": time if failed else time * scale, "unit": ""}]
        outcome = {"invalidity": "runtime" if failed else "correct", "correctness": int(not failed)}
        return {"configuration": {"x": x, "mode": mode}, "times": {}, "measurements": measured} | outcome

    results = [result(*knobs, time) for knobs, time in TIMES.items()]
    return json.dumps({"schema_version": "1.0.0", "metadata": {"timeunit": unit}, "results": results})
