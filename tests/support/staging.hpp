// Lets the tests pass host memory to a GPU. The linker sends every execute here, which copies the arguments over and
// back. Each copy keeps its alignment and ends with its allocation, where a memory checker guards it.
#pragma once

namespace primlet::test {

/// The tested engine is a GPU, and not the emulator.
bool is_real_gpu();

/// Within this scope, this thread's calls reach the library as they are.
class without_staging {
public:
    without_staging();
    without_staging(const without_staging&) = delete;
    without_staging& operator=(const without_staging&) = delete;
    ~without_staging();
};

} // namespace primlet::test
