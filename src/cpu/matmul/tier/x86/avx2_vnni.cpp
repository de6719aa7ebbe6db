#include "cpu/matmul/tier/x86/avx512_vnni.cpp" // NOLINT(bugprone-suspicious-include)
