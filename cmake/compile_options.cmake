# The name of the folders that hold this processor family's own code, as in src/cpu/runtime/architecture.hpp.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(PRIMLET_ARCHITECTURE x86)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(PRIMLET_ARCHITECTURE arm)
else()
    message(FATAL_ERROR "primlet needs x86-64 or aarch64, and this build is for ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

# The options that every target of this project is compiled with.
function(primlet_compile_options target)
    set_target_properties(${target} PROPERTIES
        CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF
        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON)
    # Results must not depend on where the compiler fuses a multiply and an add, nor on a parent project's flags.
    target_compile_options(${target} PRIVATE -fno-fast-math -ffp-contract=off
        -Wall -Wextra -Wpedantic -Wshadow $<$<BOOL:${PRIMLET_WERROR}>:-Werror>)
    if(PRIMLET_ARCHITECTURE STREQUAL arm) # GCC notes each struct of floats that releases before 10 passed differently.
        target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-psabi>)
    endif()
    if(PRIMLET_SANITIZE)
        target_compile_options(${target} PRIVATE
            -fsanitize=${PRIMLET_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
            $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>) # Instrumenting <regex> makes GCC see some.
        target_link_options(${target} PRIVATE -fsanitize=${PRIMLET_SANITIZE})
        set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX) # A C program needs their C++ runtimes too.
    endif()
    # Fuzzers are guided by the code that checks and plans. Counting in kernels and oracles would only slow them.
    if(PRIMLET_FUZZ AND target MATCHES "^primlet(_core|_common|_perf|-fuzz-.*)$")
        target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    endif()
endfunction()
