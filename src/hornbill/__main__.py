import sys

from hornbill.cli import main

sys.exit(main())
