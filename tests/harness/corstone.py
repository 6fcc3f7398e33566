"""Runs a compiled .tflite in Arm's own firmware for the Corstone-300: TFLite Micro and the core driver, unmodified.

The firmware is the inference runner that Arm ships in `mlia-ethos-u`. QEMU has no NPU, so the driver is given plain
RAM as its registers. When it has started a job there, npus's simulator runs that job on the board's memory, and the
driver's interrupt handler is called. This tests the file, its memory plan and the driver's checks, and not the NPU.
"""

import ctypes
import functools
import os
import struct
import subprocess
from importlib import metadata

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from harness.qemu import LINK_REGISTER, PROGRAM_COUNTER, STACK_POINTER, Machine

# Where the runner looks for the model and its inputs, and leaves its outputs. Tensors follow one another.
MODEL, INPUTS, OUTPUTS = 0x90000000, 0x92000000, 0x93000000
# The NPU's registers, in RAM that the firmware does not use.
NPU = 0x6F000000
ID, STATUS, QBASE, QSIZE, PROT, CONFIG, BASES = (NPU + offset for offset in (0, 4, 0x10, 0x20, 0x24, 0x28, 0x80))
NPU_ID, PRIVILEGED_AND_SECURE, STREAM_ENDED = 0x10064201, 1, 0x20
CONFIG_WORDS = {"ethos-u55-128": 0x00001807, "ethos-u55-256": 0x00003008, "ethos-u65-256": 0x10003008}
# So much of the tensor arena starts as noise, as a board's RAM does.
NOISY_BYTES = 64 << 10


class FirmwareError(Exception):
    """The firmware gave up. The message is its log."""


@functools.cache
def firmware(nm, family):
    """The runner for "U55" or "U65", and the addresses of its symbols by their names without parameters."""
    files = metadata.files("mlia-ethos-u")
    (path,) = (file.locate() for file in files if file.match(f"*sse-300-*-tflm-ethos-{family}-*/*.axf"))
    lines = subprocess.check_output([nm, "--demangle", "--defined-only", path], text=True).splitlines()
    rows = (line.split(" ", 2) for line in lines)
    return path, {name.split("(")[0]: int(address, 16) for address, _, name in rows}


def simulate_job(library, target, commands, regions):
    """Runs a command stream on these arrays, through tests/ethosu/firmware/simulated_driver.c."""
    count = len(commands) // 4
    start = 2 | (count >> 16) << 8 | (count & 0xFFFF) << 16
    header = struct.pack("<4s7I", b"COP1", 0x00100001, CONFIG_WORDS[target], 0x10060000, 5, 5, 5, start)
    payload = np.frombuffer(header + commands, np.uint8).copy()
    bases = np.uint64([region.ctypes.data for region in regions])
    sizes = np.uintp([region.size for region in regions])
    os.environ["NPU"] = target
    library.ethosu_reserve_driver.restype = ctypes.c_void_p
    driver = ctypes.c_void_p(library.ethosu_reserve_driver())
    status = library.ethosu_invoke_v3(
        driver, payload.ctypes, payload.size, bases.ctypes, sizes.ctypes, len(sizes), None
    )
    library.ethosu_release_driver(driver)
    assert status == 0, "the simulator has refused the job"


class Corstone:
    """The board, with the NPU of `target`. Without `fast_memory` the driver is given none, even on a U65."""

    def __init__(self, npus, need, target, fast_memory=True):
        self.npus = npus
        self.target = target
        self.fast_memory = fast_memory
        self.qemu = need("qemu-system-arm")
        self.firmware, self.symbols = firmware(need("arm-none-eabi-nm"), target.split("-")[1].upper())
        self.log = npus.folder / "uart.log"
        self.simulator = ctypes.CDLL(npus.build / "tests/libsimulated_driver.so")
        self.noise = np.random.default_rng(0)
        self.machine = None
        self.jobs = 0

    def run(self, compiled, *inferences):
        """The outputs of each inference. Each of those is a list of inputs."""
        path = self.npus.folder / compiled
        with Machine(self.qemu, self.firmware, {MODEL: path}, self.log) as self.machine:
            self.start_driver()
            self.run_to("arm::app::RunInferenceHandler")
            application = self.machine.register(0)
            return [self.infer(application, inputs, output_types(path)) for inputs in inferences]

    def run_to(self, *names):
        by_address = {self.symbols[name]: name for name in (*names, "exit", "HardFault_Handler")}
        reached = by_address[self.machine.run_to(*by_address)]
        if reached not in names:
            raise FirmwareError(self.log.read_text())
        return reached

    def start_driver(self):
        machine = self.machine
        self.run_to("ethosu_init")  # (driver, registers, fast memory, its size, ...)
        machine.set_register(1, NPU)
        if not self.fast_memory:
            machine.set_register(2, 0)
            machine.set_register(3, 0)
        machine.set_word(ID, NPU_ID)
        machine.set_word(PROT, PRIVILEGED_AND_SECURE)
        machine.set_word(CONFIG, CONFIG_WORDS[self.target])
        machine.write(self.symbols["arm::app::activationBuf"], self.noise.bytes(NOISY_BYTES))

    def infer(self, application, inputs, types):
        """The runner makes one inference and ends, so its handler is called from here, once for each."""
        machine = self.machine
        machine.write(INPUTS, b"".join(value.tobytes() for value in inputs))
        machine.enter(self.symbols["arm::app::RunInferenceHandler"], application, self.symbols["main"])
        reached = self.run_to("ethosu_invoke_async", "main")
        while reached != "main":
            reached = self.serve_job()
        if not machine.register(0):
            raise FirmwareError(self.log.read_text())
        outputs, address = [], OUTPUTS
        for dtype, shape in types:
            data = machine.read(address, int(np.prod(shape)) * dtype.itemsize)
            outputs.append(np.frombuffer(data, dtype).reshape(shape))
            address += len(data)
        return outputs

    def serve_job(self):
        """Goes from the start of `ethosu_invoke_async` to that of the next, or to the end of the inference."""
        machine = self.machine
        driver = machine.register(0)
        sizes = struct.unpack("<3I", machine.read(machine.word(machine.register(STACK_POINTER)), 12))
        if self.run_to("ethosu_semaphore_take", "main") == "main":
            return "main"  # the driver has refused the job
        self.run_job(sizes)
        machine.set_word(STATUS, STREAM_ENDED)
        # The processor is at the start of a function, so only its arguments and return address are live.
        saved = {number: machine.register(number) for number in (0, 1, 2, 3, LINK_REGISTER, PROGRAM_COUNTER)}
        machine.enter(self.symbols["ethosu_irq_handler"], driver, self.symbols["main"])
        self.run_to("main")
        for number, value in saved.items():
            machine.set_register(number, value)
        return self.run_to("ethosu_invoke_async", "main")

    def run_job(self, sizes):
        machine = self.machine
        constants, arena, fast = (machine.word(BASES + 8 * region) for region in range(3))
        constant_bytes, arena_bytes, fast_bytes = sizes
        # Where region 2 lies over the arena the simulator is not given it, and so refuses a stream that uses it.
        if fast < arena + arena_bytes and arena < fast + fast_bytes:
            fast_bytes = 0
        places = [(constants, constant_bytes), (arena, arena_bytes), (fast, fast_bytes)]
        regions = [np.frombuffer(machine.read(*place), np.uint8).copy() for place in places]
        simulate_job(self.simulator, self.target, machine.read(machine.word(QBASE), machine.word(QSIZE)), regions)
        machine.write(arena, regions[1].tobytes())
        machine.write(fast, self.noise.bytes(fast_bytes))  # A job leaves nothing of use there.
        self.jobs += 1


def output_types(path):
    graph = schema.Model.GetRootAs(path.read_bytes()).Subgraphs(0)
    names = {number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()}
    tensors = [graph.Tensors(index) for index in graph.OutputsAsNumpy()]
    return [(np.dtype(names[t.Type()]), [t.Shape(axis) for axis in range(t.ShapeLength())]) for t in tensors]
