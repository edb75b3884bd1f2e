"""usage: python -m benchmarks.peers PEER MODEL PORT [BATCH_SIZE]     (the size is for mosec)"""

import sys
from pathlib import Path

from benchmarks.peers import PEERS

if __name__ == "__main__":
    PEERS[sys.argv[1]](Path(sys.argv[2]), *map(int, sys.argv[3:]))
