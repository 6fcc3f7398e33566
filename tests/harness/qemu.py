"""A Cortex-M55 under QEMU, driven through its gdb stub on a pipe."""

import subprocess

LINK_REGISTER, PROGRAM_COUNTER, STACK_POINTER = 14, 15, 13
PACKET_BYTES = 2000  # of memory; QEMU takes 4,096 characters
TIME_LIMIT_SECONDS = 300


class Machine:
    """An MPS3 board with the Corstone-300, stopped before its first instruction. The UART writes to `log`."""

    def __init__(self, qemu, firmware, loads, log):
        command = ["timeout", str(TIME_LIMIT_SECONDS), qemu, "-M", "mps3-an547", "-display", "none", "-nic", "none"]
        command += ["-S", "-gdb", "stdio", "-monitor", "none", "-serial", f"file:{log}", "-kernel", firmware]
        for address, path in loads.items():
            command += ["-device", f"loader,file={path},addr={address:#x},force-raw=on"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # The stub gives single registers only to a debugger that has asked for their description.
        self.ask("qXfer:features:read:target.xml:0,fff")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def ask(self, text):
        self.process.stdin.write(f"+${text}#{sum(text.encode()) % 256:02x}".encode())
        self.process.stdin.flush()
        reply = b""
        while reply[-3:-2] != b"#":
            more = self.process.stdout.read1()
            if not more:
                raise EOFError("QEMU has ended")
            reply += more
        return reply[reply.index(b"$") + 1 : -3].decode()

    def do(self, text):
        reply = self.ask(text)
        assert reply == "OK", f"{text[:30]}: {reply}"

    def register(self, number):
        return int.from_bytes(bytes.fromhex(self.ask(f"p{number:x}")), "little")

    def set_register(self, number, value):
        self.do(f"P{number:x}={value.to_bytes(4, 'little').hex()}")

    def read(self, address, size):
        starts = range(0, size, PACKET_BYTES)
        return bytes.fromhex("".join(self.ask(f"m{address + at:x},{min(PACKET_BYTES, size - at):x}") for at in starts))

    def write(self, address, data):
        for at in range(0, len(data), PACKET_BYTES):
            piece = data[at : at + PACKET_BYTES]
            self.do(f"M{address + at:x},{len(piece):x}:{piece.hex()}")

    def word(self, address):
        return int.from_bytes(self.read(address, 4), "little")

    def set_word(self, address, value):
        self.write(address, value.to_bytes(4, "little"))

    def run_to(self, *addresses):
        """Runs until it reaches one of the addresses, and returns which."""
        for address in addresses:
            self.do(f"Z0,{address:x},2")
        self.ask("c")
        for address in addresses:
            self.do(f"z0,{address:x},2")
        return self.register(PROGRAM_COUNTER)

    def enter(self, function, argument, return_address):
        """Sets the processor at the start of a call."""
        self.set_register(0, argument)
        self.set_register(LINK_REGISTER, return_address | 1)  # the low bit keeps it in Thumb state
        self.set_register(PROGRAM_COUNTER, function)
