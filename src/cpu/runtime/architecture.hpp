// Which processor family this build is for. Code that is its own lies in folders of that name.
#pragma once

#if defined(__x86_64__)
#define PRIMLET_ARCHITECTURE x86
#elif defined(__aarch64__)
#define PRIMLET_ARCHITECTURE arm
#else
#error "primlet has no port for this architecture"
#endif

#define PRIMLET_QUOTED(path) #path
#define PRIMLET_QUOTED_EXPANSION(path) PRIMLET_QUOTED(path)

/// For an #include of this architecture's part of a header, such as "cpu/simd/arm/vector.hpp".
// clang-format off
#define PRIMLET_PORT(folder, file) PRIMLET_QUOTED_EXPANSION(cpu/folder/PRIMLET_ARCHITECTURE/file) // NOLINT(bugprone-macro-parentheses)
// clang-format on
