"""Print the GPUs and the driver's version as JSON, or fail with the reason why there are none.

This asks the driver itself, which honours CUDA_VISIBLE_DEVICES as the jobs will. It is a program
of its own because a call into a broken driver may never return.
"""

import ctypes
import json
import re
import sys
from pathlib import Path


class Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            sys.exit(f"the NVIDIA driver does not load ({error})")
        self.call("cuInit", 0)

    def call(self, function: str, *arguments: object) -> None:
        if error := getattr(self.library, function)(*arguments):
            sys.exit(f"the NVIDIA driver's {function} returned error {error}")

    def number(self, function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        self.call(function, ctypes.byref(answer), *arguments)
        return answer.value

    def name_of(self, index: int) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self.number("cuDeviceGet", index))
        return name.value.decode(errors="replace")

    def version(self) -> str:
        cuda = self.number("cuDriverGetVersion")
        module = Path("/proc/driver/nvidia/version")
        release = re.search(r" (\d{3}\.[\d.]+) ", module.read_text() if module.exists() else "")
        name = release[1] if release else "unknown release"
        return f"{name}, for CUDA {cuda // 1000}.{cuda % 1000 // 10}"


if __name__ == "__main__":
    driver = Driver()
    gpus = [driver.name_of(index) for index in range(driver.number("cuDeviceGetCount"))]
    if not gpus:
        sys.exit("the NVIDIA driver lists no device")
    print("answer:", json.dumps({"names": gpus, "driver": driver.version()}))
