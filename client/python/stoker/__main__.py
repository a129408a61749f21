"""python -m stoker SCRIPT ARGS, or python -m stoker -m MODULE ARGS."""

import os
import sys

from stoker._integrations.installation import pass_on

_USAGE = """\
usage: python -m stoker SCRIPT [ARGS]
       python -m stoker -m MODULE [ARGS]

Runs it as Python would, with Stoker behind its DataLoaders. The `stoker` command does the rest."""


def main() -> None:
    words = sys.argv[1:]
    if words in ([], ["-h"], ["--help"]):
        print(_USAGE, file=sys.stdout if words else sys.stderr)
        sys.exit(0 if words else 2)
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit("stoker: with -E, -I or -S, call stoker.install() in the script")
    # Python's own options end with "-m stoker", which may also be written "-umstoker".
    *options, last = sys.orig_argv[1 : -len(words)]
    joined = (options.pop() if last == "stoker" else last.removesuffix("stoker")).removesuffix("m")
    pass_on({})
    # A new interpreter has imported nothing, so the script can still set OMP_NUM_THREADS.
    os.execv(sys.executable, [sys.executable, *options, *[joined] * (joined != "-"), *words])


if __name__ == "__main__":
    main()
