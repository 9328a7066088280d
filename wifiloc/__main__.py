import sys

from wifiloc.cli import main

sys.exit(main())
