# What every backend shares. Each GPU module has a copy.
add_library(primlet_core OBJECT
    core/arguments.cpp
    core/backend.cpp
    core/operation.cpp
    core/ops/attention.cpp
    core/ops/cast_transpose.cpp
    core/ops/eltwise.cpp
    core/ops/gather.cpp
    core/ops/masked_select.cpp
    core/ops/matmul.cpp
    core/ops/norm.cpp
    core/ops/post_ops.cpp
    core/ops/quantization.cpp
    core/ops/quantize.cpp
    core/ops/reduction.cpp
    core/ops/registry.cpp
    core/ops/reorder.cpp
    core/ops/rope.cpp
    core/ops/softmax.cpp
    core/overlap.cpp
    core/request.cpp
    core/tensor.cpp
    core/trace.cpp)
primlet_compile_options(primlet_core)
target_include_directories(primlet_core PUBLIC . ../include)

# A module shares these headers' classes with the library, so the loader refuses one that was built from others.
file(GLOB_RECURSE shared_headers core/*.hpp)
set(hashes "")
foreach(header IN LISTS shared_headers ITEMS ${PROJECT_SOURCE_DIR}/include/primlet/primlet.h)
    file(SHA1 ${header} hash)
    string(APPEND hashes ${hash})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
string(SHA1 hash ${hashes})
string(SUBSTRING ${hash} 0 12 hash)
set(build_id_definition "PRIMLET_BUILD_ID=\"build ${PROJECT_VERSION}+${hash}\"")
set_source_files_properties(api/loader.cpp PROPERTIES COMPILE_DEFINITIONS "${build_id_definition}")

# The API and the CPU backend but for its kernels, compiled for the oldest supported processor.
add_library(primlet_common OBJECT
    api/engine.cpp
    api/errors.cpp
    api/loader.cpp
    api/memory.cpp
    api/primitive.cpp
    api/sgemm.cpp
    api/tensor.cpp
    cpu/attention/careful.cpp
    cpu/attention/few_queries.cpp
    cpu/attention/many_queries.cpp
    cpu/attention/primitive.cpp
    cpu/cast_transpose/primitive.cpp
    cpu/convert/tile_mover.cpp
    cpu/eltwise/mapper.cpp
    cpu/eltwise/primitive.cpp
    cpu/engine.cpp
    cpu/gather/primitive.cpp
    cpu/masked_select/primitive.cpp
    cpu/matmul/block.cpp
    cpu/matmul/cost.cpp
    cpu/matmul/epilogue.cpp
    cpu/matmul/method.cpp
    cpu/matmul/operands.cpp
    cpu/matmul/packing.cpp
    cpu/matmul/plan.cpp
    cpu/matmul/planner.cpp
    cpu/matmul/primitive.cpp
    cpu/matmul/src_block.cpp
    cpu/matmul/types.cpp
    cpu/matmul/weights_block.cpp
    cpu/matmul/workspace.cpp
    cpu/norm/careful.cpp
    cpu/norm/primitive.cpp
    cpu/quantize/primitive.cpp
    cpu/reduction/plan.cpp
    cpu/reduction/primitive.cpp
    cpu/reorder/permutation.cpp
    cpu/reorder/primitive.cpp
    cpu/rope/primitive.cpp
    cpu/runtime/cpu_quota.cpp
    cpu/runtime/executor.cpp
    cpu/runtime/fork_lock.cpp
    cpu/runtime/host_libraries.cpp
    cpu/runtime/host_memory.cpp
    cpu/runtime/isa.cpp
    cpu/runtime/tbb_pool.cpp
    cpu/runtime/topology.cpp
    cpu/softmax/primitive.cpp)
primlet_compile_options(primlet_common)
# It copies structs with wide loads just after narrow stores have filled them, which stalls each tile of a product.
target_compile_options(primlet_common PRIVATE -fno-tree-slp-vectorize)
set(dependencies TBB::tbb primlet::hwloc Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(primlet_common PUBLIC . ../include)
target_link_libraries(primlet_common PUBLIC ${dependencies})
set_source_files_properties(api/tensor.cpp PROPERTIES COMPILE_DEFINITIONS PRIMLET_VERSION_TEXT="${PROJECT_VERSION}")

set(kernel_sources
    cpu/attention/tier/kernels.cpp
    cpu/cast_transpose/tier/kernels.cpp
    cpu/convert/tier/kernels.cpp
    cpu/eltwise/tier/kernels.cpp
    cpu/masked_select/tier/kernels.cpp
    cpu/matmul/tier/floats.cpp
    cpu/matmul/tier/helpers.cpp
    cpu/matmul/tier/integers.cpp
    cpu/norm/tier/kernels.cpp
    cpu/quantize/tier/kernels.cpp
    cpu/reduction/tier/kernels.cpp
    cpu/rope/tier/kernels.cpp
    cpu/softmax/tier/kernels.cpp)

# A polynomial is a long chain of steps. Without this GCC emits one vector's chain after another's, and the processor
# cannot look far enough ahead to overlap them.
set_source_files_properties(
    cpu/attention/tier/amx.cpp cpu/attention/tier/kernels.cpp cpu/eltwise/tier/kernels.cpp cpu/matmul/tier/helpers.cpp
    PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

# xsimd's exp of doubles converts any lane to an integer, and then discards those that were out of range.
if(PRIMLET_SANITIZE)
    set_source_files_properties(cpu/softmax/tier/kernels.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=float-cast-overflow)
endif()

# Builds kernels once more, in the namespace primlet::cpu::<name>.
function(primlet_add_tier name)
    cmake_parse_arguments(PARSE_ARGV 1 tier "" WIDTH "FLAGS;SOURCES")
    set(target primlet_${name})
    add_library(${target} OBJECT ${tier_SOURCES})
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
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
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
    primlet_add_tier(avx2_vnni WIDTH 256 FLAGS ${avx2_flags} -mavxvnni SOURCES cpu/matmul/tier/vnni.cpp)
    primlet_add_tier(avx512_vnni WIDTH 512 FLAGS ${avx512_flags} -mavx512vnni SOURCES cpu/matmul/tier/vnni.cpp)
    primlet_add_tier(avx512_bf16 WIDTH 512 FLAGS ${avx512_flags} -mavx512bf16
        SOURCES cpu/convert/tier/kernels.cpp cpu/matmul/tier/bf16.cpp)
    primlet_add_tier(avx512_amx WIDTH 512 FLAGS ${avx512_flags} -mavx512bf16 -mamx-tile -mamx-bf16 -mamx-int8
        SOURCES cpu/attention/tier/amx.cpp cpu/matmul/tier/amx.cpp)
endif()
set(PRIMLET_TIER_OBJECTS ${tier_objects} PARENT_SCOPE)

if(PRIMLET_SHARED)
    add_library(primlet SHARED)
    # Never unloaded, since oneTBB's workers and the fork handler outlive any handle.
    target_link_options(primlet PRIVATE
        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)
else()
    add_library(primlet STATIC)
    target_link_libraries(primlet INTERFACE "$<$<LINK_LANGUAGE:C>:stdc++;m>")
endif()
add_library(primlet::primlet ALIAS primlet)
target_sources(primlet PRIVATE $<TARGET_OBJECTS:primlet_core> $<TARGET_OBJECTS:primlet_common> ${tier_objects})
primlet_compile_options(primlet)
set_target_properties(primlet PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0 LINKER_LANGUAGE CXX)
target_compile_features(primlet INTERFACE cxx_std_20)
target_link_libraries(primlet PRIVATE ${dependencies})
target_include_directories(primlet PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

add_subdirectory(gpu)
