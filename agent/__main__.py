import sys

from spystats.agent.cli import main

sys.exit(main())
