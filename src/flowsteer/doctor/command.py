"""Runs the doctor's checks in turn, and says how the machine fared."""

import warnings
from pathlib import Path

import torch

from flowsteer.doctor.comparison import CPU, LIMITS, Outcome, compare, precisions_on
from flowsteer.doctor.paces import measure_paces
from flowsteer.doctor.trials import all_trials
from flowsteer.driver import installed_driver, mismatch
from flowsteer.precision import arithmetic
from flowsteer.sizing.paces import Paces, save_paces


def doctor(results_dir: Path) -> int:
    """Returns 0 if all is well, and 1 if not. A machine without a GPU is well."""
    # torch.func raises this about its own insides, and users can do nothing about it.
    warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
    fault = mismatch()
    device = torch.device("cuda", 0) if torch.cuda.is_available() and not fault else CPU
    print(f"torch {torch.__version__}, CUDA {torch.version.cuda or 'none'}, driver {installed_driver() or 'none'}")
    if device == CPU:
        print(f"FAILED  {fault}" if fault else "There is no GPU here.")
        print("Only the CPU is checked, against a second run of itself, and no paces are measured.")
    else:
        print(f"Checking the {torch.cuda.get_device_name(device)}, the first of {torch.cuda.device_count()} GPU(s).")
    outcomes = _check_pieces(device)
    failed = sum(not each.passed for each in outcomes)
    if device != CPU:
        paces = measure_paces(device)
        print(f"\n{_described(paces)}")
        print(f"`flowsteer plan` will use these paces. They are in {save_paces(results_dir, paces)}.")
    print(
        f"\n{failed} of {len(outcomes)} checks failed." if failed else f"\nAll {len(outcomes)} checks passed.", end=""
    )
    print(" No GPU was checked." if device == CPU else "")
    return int(bool(failed or fault))


def _check_pieces(device: torch.device) -> list[Outcome]:
    precisions, outcomes = precisions_on(device), []
    print("\nErrors against the CPU's float32, relative to the size of the result:")
    print(_line("", "", [arithmetic(device, each) for each in precisions]))
    print(_line("", "the most that passes", [f"{LIMITS[each]:.1e}" for each in precisions]))
    for trial in all_trials():
        outcomes.append(outcome := compare(trial, device))
        errors = [f"{error:.1e}" for error in outcome.errors.values()]
        print(_line("ok" if outcome.passed else "FAILED", f"{trial.kind} {trial.name}", errors), flush=True)
        if outcome.raised:
            print(f"        It raised {outcome.raised}")
    return outcomes


def _line(verdict: str, name: str, cells: list[str]) -> str:
    return f"{verdict:8}{name:32}" + "".join(f"{cell:>10}" for cell in cells)


def _described(paces: Paces) -> str:
    rates = {"matrix products": paces.matmul, "convolutions": paces.convolution}
    lines = [
        f"{work}: {', '.join(f'{rate / 1e12:,.1f} in {name}' for name, rate in each)} TFLOP/s"
        for work, each in rates.items()
    ]
    lines.append(f"memory: {paces.memory_gb:,.0f} GB at {paces.bytes_a_second / 1e9:,.0f} GB/s")
    return "\n".join([*lines, f"a small operation: {paces.launch_seconds * 1e6:,.1f} microseconds"])
