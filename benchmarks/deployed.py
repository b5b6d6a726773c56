"""Each command that needs a cluster, on a `local` stack of ten workers, beside the same on one worker."""

from functools import partial

from benchmarks.measure import in_turns, of_command, project, seconds_and_megabytes, time_and_memory
from tests.harness import SMALL, UP


def whole_life(workers):
    """The time and the memory of each command. The folder that is submitted has 500 files for each worker."""
    with project() as made:

        def pulumi(*arguments):
            return seconds_and_megabytes(*made.command(*arguments), cwd=made.folder, env=made.env)

        def rayform(command, *arguments):
            return of_command(made, command, made.stack, *arguments)

        made.configure({"main": {"head": SMALL, "workers": {f"w{n}": SMALL for n in range(workers)}}})
        (code := made.folder / "code").mkdir()
        for number in range(500 * workers):
            (code / f"module_{number}.py").write_text(f"VALUE = {number}\n" * 100)
        job = ("--name", "nap", "--working-dir", code, "--no-wait", "--", "sleep", "600")
        return {
            "pulumi preview": pulumi("preview"),
            "pulumi up": pulumi(*UP),
            "verify": rayform("verify"),
            "status": rayform("status"),
            "connect": rayform("connect", "--", "true"),
            "shell": rayform("shell", "w0", "--", "true"),
            "submit": rayform("submit", *job),
            "cancel": rayform("cancel", "nap"),
            "pulumi destroy": pulumi("destroy", "--yes", "--skip-preview"),
        }


def measure(runs):
    sides = in_turns(runs, partial(whole_life, 10), partial(whole_life, 1))
    for command in sides[0][0]:
        results = ([life[command] for life in side] for side in sides)
        yield time_and_memory(f"`{command}`, 10 groups on `local`", *results)
