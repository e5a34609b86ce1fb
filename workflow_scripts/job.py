"""The entry point of every stage: make the artifact whose folder is given. Its spec.json names the function to call."""

import sys

from flowsteer.study.warm import delegate

if __name__ == "__main__":
    if (status := delegate(sys.argv[1])) is not None:
        sys.exit(status)
    from flowsteer.study.job import main

    main(sys.argv[1])
