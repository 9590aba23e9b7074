import sys

from unmar._cli.main import main

sys.exit(main())
