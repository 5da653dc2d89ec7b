import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))  # so that a checkout runs without being installed

from rlnlp.cli import main

if __name__ == "__main__":
    sys.exit(main())
