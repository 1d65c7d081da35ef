import sys

from gar.cli import main

sys.exit(main())
