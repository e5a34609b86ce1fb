"""Why torch cannot use a machine's NVIDIA GPUs, and what to do about it."""

import subprocess
from shutil import which

import torch

# A build for any CUDA of one major version runs on these drivers and newer ones.
OLDEST_DRIVER = {"12": 525, "13": 580}
SMI_SECONDS = 60
OTHER_BUILD = (
    "pip install --force-reinstall torch=={version} torchvision --index-url ADDRESS, with the address that PyTorch's "
    "installation page gives for CUDA {cuda}"
)


def installed_driver() -> str | None:
    """Its version, if the machine has one that answers. Torch cannot tell that of a driver too old for it."""
    if which("nvidia-smi") is None:
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=SMI_SECONDS).stdout
    except subprocess.SubprocessError:
        return None
    return next((word for word in answer.split() if word.partition(".")[0].isdecimal()), None)


def mismatch() -> str | None:
    """How this build of torch fails to suit the machine's driver or cards, if it does."""
    if torch.cuda.is_available():
        return next(filter(None, map(_lacking_kernels, range(torch.cuda.device_count()))), None)
    if (driver := installed_driver()) is None:
        return None
    number, build = int(driver.partition(".")[0]), torch.version.cuda
    suited = [cuda for cuda, oldest in OLDEST_DRIVER.items() if number >= oldest]
    if build is None:
        fault = f"torch {torch.__version__} is built without CUDA, and this machine has NVIDIA's driver {driver}."
    elif number < (oldest := OLDEST_DRIVER.get(build.partition(".")[0], 0)):
        fault = f"NVIDIA's driver {driver} is too old for torch's CUDA {build} build, which needs {oldest} or newer."
    else:
        return None
    return f"{fault} {_install(suited[-1]) if suited else 'Have the driver updated.'}"


def _lacking_kernels(gpu: int) -> str | None:
    """Torch counts such a card, and fails at its first kernel."""
    major, minor = torch.cuda.get_device_capability(gpu)
    built = [int(name.partition("_")[2].rstrip("af")) for name in torch.cuda.get_arch_list() if "_" in name]
    if not built or 10 * major + minor >= min(built):
        return None
    return (
        f"The {torch.cuda.get_device_name(gpu)} has compute capability {major}.{minor}, and torch's CUDA "
        f"{torch.version.cuda} build needs {min(built) / 10} or more. {_install('12.6')}"
    )


def _install(cuda: str) -> str:
    return f"Install a CUDA {cuda} build: {OTHER_BUILD.format(version=torch.__version__.partition('+')[0], cuda=cuda)}."
