"""envlock and its rivals, timed in turns on local copies of real packages."""
