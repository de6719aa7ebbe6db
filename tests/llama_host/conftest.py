import os

# The tests of operations count primlet's calls in its trace. Both are read as the libraries load.
os.environ.update(PRIMLET_VERBOSE="1", PRIMLET_GGML="1")
