"""Times and checks llama-cpp-python with primlet's backend against the same build without it."""
