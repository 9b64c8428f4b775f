"""What the trial fork runs: the things that a Python which has not survived a fork gets wrong first."""

import os
import random
import sys
import threading

for name in filter(None, sys.argv[1].split(",")):
    __import__(name)

# By default a thread would get as much as the template's own stack has room for.
threading.stack_size(1 << 20)
thread = threading.Thread(target=random.random)
thread.start()
thread.join()

if os.fork() == 0:
    os._exit(0)
if os.wait()[1] != 0:
    raise ChildProcessError("a fork of the fork has failed")
