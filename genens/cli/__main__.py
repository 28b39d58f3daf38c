import sys

from genens.cli import main

sys.exit(main())
