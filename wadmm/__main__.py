"""``python -m wadmm``."""

import sys

from wadmm.cli import main

sys.exit(main())
