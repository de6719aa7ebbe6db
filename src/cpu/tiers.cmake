# Builds the kernels once for each tier, and lists the objects in tier_objects.
#
# Each cpu/*/tier/*.cpp goes into every whole tier. A file cpu/*/tier/<architecture>/<tier>.cpp goes into that tier alone.
file(GLOB kernel_sources CONFIGURE_DEPENDS cpu/*/tier/*.cpp)

# A polynomial is a long chain of steps. Without this GCC emits one vector's chain after another's, and the processor
# cannot look far enough ahead to overlap them.
file(GLOB with_polynomials cpu/attention/tier/*.cpp cpu/attention/tier/*/*.cpp cpu/eltwise/tier/*.cpp
    cpu/group_norm/tier/*.cpp cpu/*/tier/helpers.cpp)
set_source_files_properties(${with_polynomials}
    PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

# xsimd's exp of doubles converts any lane to an integer, and then discards those that were out of range.
if(PRIMLET_SANITIZE)
    set_source_files_properties(cpu/softmax/tier/kernels.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=float-cast-overflow)
endif()

# Builds kernels once more, in namespaces that end in <name>.
function(primlet_add_tier name)
    cmake_parse_arguments(PARSE_ARGV 1 tier "" WIDTH "FLAGS;SOURCES")
    set(target primlet_${name})
    file(GLOB own_sources CONFIGURE_DEPENDS cpu/*/tier/${PRIMLET_ARCHITECTURE}/${name}.cpp)
    add_library(${target} OBJECT ${tier_SOURCES} ${own_sources})
    primlet_compile_options(${target})
    target_include_directories(${target} PRIVATE . ../include)
    target_include_directories(${target} SYSTEM PRIVATE ${PRIMLET_XSIMD_INCLUDE_DIR})
    # The linker keeps one copy of each inline function, so each tier gets an xsimd namespace of its own, and no
    # link-time optimisation. Kernels rely on inlining, so they are optimised in every build type.
    target_compile_definitions(${target} PRIVATE
        PRIMLET_TIER=${name} PRIMLET_TIER_WIDTH=${tier_WIDTH} xsimd=primlet_xsimd_${name})
    target_compile_options(${target} PRIVATE ${tier_FLAGS} -O2 -fno-lto -fno-exceptions -fno-math-errno)
    if(PRIMLET_SANITIZE MATCHES "address|undefined") # Checking every temporary makes kernels ten times as slow to build.
        target_compile_options(${target} PRIVATE
            -O1 -fno-sanitize=null,alignment,vptr,object-size,pointer-overflow -fno-sanitize-address-use-after-scope
            $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
    endif()
    set_target_properties(${target} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF)
    set(tier_objects ${tier_objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

set(tier_objects "")
primlet_add_tier(baseline WIDTH 128 SOURCES ${kernel_sources})
if(PRIMLET_ARCHITECTURE STREQUAL x86)
    set(avx2_flags -mavx2 -mfma -mbmi -mbmi2 -mf16c -mpopcnt)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512cd -mavx512bw -mavx512dq -mavx512vl)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
        # GCC 12 warns about the undefined vectors inside its own AVX-512 intrinsics.
        list(APPEND avx512_flags -Wno-uninitialized -Wno-maybe-uninitialized)
    endif()
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12)
        # Or it copies a struct of vectors 16 bytes at a time, and the next load of a whole vector stalls.
        list(APPEND avx2_flags -mmove-max=256 -mstore-max=256)
    endif()
    primlet_add_tier(avx2 WIDTH 256 FLAGS ${avx2_flags} SOURCES ${kernel_sources})
    primlet_add_tier(avx512 WIDTH 512 FLAGS ${avx512_flags} SOURCES ${kernel_sources})
    primlet_add_tier(avx512_vbmi2 WIDTH 512 FLAGS ${avx512_flags} -mavx512ifma -mavx512vbmi -mavx512vbmi2
        SOURCES cpu/masked_select/tier/kernels.cpp)
    primlet_add_tier(avx2_vnni WIDTH 256 FLAGS ${avx2_flags} -mavxvnni)
    primlet_add_tier(avx512_vnni WIDTH 512 FLAGS ${avx512_flags} -mavx512vnni)
    primlet_add_tier(avx512_bf16 WIDTH 512 FLAGS ${avx512_flags} -mavx512bf16 SOURCES cpu/convert/tier/kernels.cpp)
    primlet_add_tier(avx512_amx WIDTH 512 FLAGS ${avx512_flags} -mavx512bf16 -mamx-tile -mamx-bf16 -mamx-int8)
elseif(PRIMLET_ARCHITECTURE STREQUAL arm)
    primlet_add_tier(neon_dotprod WIDTH 128 FLAGS -march=armv8.2-a+dotprod)
    primlet_add_tier(neon_i8mm WIDTH 128 FLAGS -march=armv8.2-a+dotprod+i8mm)
    primlet_add_tier(neon_bf16 WIDTH 128 FLAGS -march=armv8.2-a+dotprod+i8mm+bf16 SOURCES cpu/convert/tier/kernels.cpp)
endif()
