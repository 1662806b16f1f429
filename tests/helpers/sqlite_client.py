"""sqlite_client.py DATABASE: runs each line of standard input, and prints as the shell does."""

import sqlite3
import sys

connection = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
for line in sys.stdin:
    for row in connection.execute(line):
        print(*row, sep="|", flush=True)
