"""The entry point of the frozen application."""

import os
import sys

from recs_desktop.cli import main

if sys.platform == "linux":
    # The loader has read the bundle's path by now. A viewer or browser that we open must not inherit it.
    os.environ.pop("LD_LIBRARY_PATH", None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original

sys.exit(main())
