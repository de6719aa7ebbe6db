find_package(doctest QUIET)
primlet_require(doctest_FOUND "doctest for its tests" doctest-dev)
find_package(nlohmann_json 3.9 REQUIRED)
set(PRIMLET_BENCHDNN_INPUTS ${PROJECT_SOURCE_DIR}/../shared/benchdnn CACHE PATH "benchdnn's inputs folder")

add_library(primlet_test_support OBJECT support/main.cpp support/support.cpp)
primlet_compile_options(primlet_test_support)
target_include_directories(primlet_test_support PUBLIC .)
target_link_libraries(primlet_test_support PUBLIC primlet_oracle doctest::doctest)
target_compile_definitions(primlet_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS DOCTEST_CONFIG_USE_STD_HEADERS)

function(add_test_program name)
    cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;LIBRARIES")
    add_executable(${name} ${program_SOURCES})
    primlet_compile_options(${name})
    target_link_libraries(${name} PRIVATE primlet_test_support ${program_LIBRARIES})
    target_compile_options(${name} PRIVATE -O1) # Their time goes to the library and the oracle.
endfunction()

add_subdirectory(manual)

# Every other folder is a primitive's, and the suites that begin in it run on every tier.
file(GLOB primitive_tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */*.cpp)
list(FILTER primitive_tests EXCLUDE REGEX "^(api|fuzz|gpu|hardening|hosts|internal|manual|perf|support)/")
set(kernel_suites "")
foreach(source IN LISTS primitive_tests)
    file(STRINGS ${source} suites REGEX "^TEST_SUITE_BEGIN")
    string(REGEX MATCHALL "[a-z][a-z0-9_]*" suites "${suites}")
    list(APPEND kernel_suites ${suites})
endforeach()
list(REMOVE_DUPLICATES kernel_suites)
list(REMOVE_ITEM kernel_suites api)

file(GLOB api_tests CONFIGURE_DEPENDS api/*.cpp gpu/*.cpp)
add_test_program(primlet-tests LIBRARIES primlet_manual_tests primlet_vendor primlet::primlet TBB::tbb
    SOURCES ${primitive_tests} ${api_tests} hardening/every_primitive.cpp hardening/sharing.cpp support/staging.cpp)
target_link_options(primlet-tests PRIVATE LINKER:--wrap=primlet_execute,--wrap=primlet_pack_weights)
file(GLOB internal_tests CONFIGURE_DEPENDS internal/*.cpp)
add_test_program(primlet-internal-tests LIBRARIES primlet_core primlet_common
    SOURCES ${internal_tests} ../src/gpu/reduction/plan.cpp ${PRIMLET_TIER_OBJECTS})
file(GLOB tool_tests CONFIGURE_DEPENDS perf/*.cpp)
add_test_program(primlet-perf-tests LIBRARIES primlet::primlet nlohmann_json::nlohmann_json SOURCES ${tool_tests})
target_compile_definitions(primlet-perf-tests PRIVATE
    PRIMLET_PERF_TOOL="$<TARGET_FILE:primlet-perf>" PRIMLET_BENCHDNN_INPUTS="${PRIMLET_BENCHDNN_INPUTS}")
add_dependencies(primlet-perf-tests primlet-perf)

# A test exits with 77 to say that it was skipped. If NEEDS, a shell command, fails, it does so with the reason.
function(primlet_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test COUNTS_THREADS "NEEDS;REASON;LABEL" COMMAND)
    if(CMAKE_CROSSCOMPILING_EMULATOR)
        list(TRANSFORM test_COMMAND PREPEND "${CMAKE_CROSSCOMPILING_EMULATOR};" REGEX "^\\$<TARGET_FILE:primlet-")
        if(test_COUNTS_THREADS)
            set(test_NEEDS false)
            set(test_REASON "it counts the process's threads, and qemu adds one")
        endif()
    endif()
    if(DEFINED test_NEEDS)
        set(test_COMMAND ${PROJECT_SOURCE_DIR}/tests/support/run_if.sh ${test_NEEDS} ${test_REASON} ${test_COMMAND})
    endif()
    add_test(NAME ${name} COMMAND ${test_COMMAND})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS "${test_LABEL}" TIMEOUT 1200
        ENVIRONMENT "ASAN_OPTIONS=allocator_may_return_null=1;TSAN_OPTIONS=allocator_may_return_null=1")
endfunction()

# A sweep that other tests nearly repeat. A plain run takes a seventh of it, and a full one takes it whole instead.
function(primlet_sweep name)
    primlet_test(${name} LABEL part ${ARGN} --quick)
    primlet_test(${name}.whole LABEL full ${ARGN})
endfunction()

set(tests $<TARGET_FILE:primlet-tests>)
set(perf_tests $<TARGET_FILE:primlet-perf-tests>)
set(thinning "")
if(PRIMLET_SANITIZE)
    set(thinning --quick)
endif()

if(NOT PRIMLET_SANITIZE)
    add_test(NAME layers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/internal/layers.sh)
    add_test(NAME cuda_architectures COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/gpu/architectures.cmake)
    list(JOIN PRIMLET_TIER_OBJECTS $<SEMICOLON> tier_objects)
    add_test(NAME tier_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${tier_objects}"
        -P ${CMAKE_CURRENT_SOURCE_DIR}/internal/tier_symbols.cmake)
    add_test_program(primlet-allocation-tests LIBRARIES primlet::primlet
        SOURCES hardening/allocations.cpp hardening/allocator.cpp hardening/every_primitive.cpp)
    primlet_test(allocations COMMAND $<TARGET_FILE:primlet-allocation-tests>)
    add_subdirectory(hosts)
endif()

set(tiers baseline)
if(PRIMLET_ARCHITECTURE STREQUAL x86)
    list(APPEND tiers avx2 avx512_core avx512)
endif()
if(CMAKE_CROSSCOMPILING_EMULATOR AND PRIMLET_ARCHITECTURE STREQUAL arm)
    include(emulated_arm.cmake)
    return()
endif()

add_library(primlet_plain_threads OBJECT EXCLUDE_FROM_ALL support/plain_threads.cpp)
primlet_compile_options(primlet_plain_threads)
target_link_libraries(primlet_plain_threads PRIVATE primlet::primlet)
primlet_test(sharing COMMAND ${tests} --test-suite=sharing)
if(PRIMLET_SANITIZE STREQUAL thread) # Every tier shares its work alike, so one is enough. sgemm always takes oneTBB.
    target_link_libraries(primlet-tests PRIVATE primlet_plain_threads)
    target_link_options(primlet-tests PRIVATE LINKER:--wrap=primlet_stream_create)
    set_target_properties(primlet-internal-tests primlet-perf-tests PROPERTIES EXCLUDE_FROM_ALL ON)
    foreach(suite IN LISTS kernel_suites ITEMS api)
        primlet_test(${suite} COMMAND ${tests} --test-suite=${suite} --source-file-exclude=*sgemm.cpp --quick)
    endforeach()
    return()
endif()

foreach(tier IN LISTS tiers)
    foreach(suite IN LISTS kernel_suites)
        set(command ${tests} --isa=${tier} --test-suite=${suite} ${thinning})
        if(tier STREQUAL avx512_core AND NOT suite MATCHES "low_precision|masked_select|conversion|convolution")
            primlet_test(${suite}.${tier} LABEL full COMMAND ${command}) # Their own kernels are those of avx512.
        elseif(tier STREQUAL baseline AND avx2 IN_LIST tiers AND NOT PRIMLET_SANITIZE)
            primlet_sweep(${suite}.${tier} COMMAND ${command}) # A tuning and the emulated Nehalem run other parts.
        else()
            primlet_test(${suite}.${tier} COMMAND ${command})
        endif()
    endforeach()
    primlet_test(slow.${tier} LABEL full COMMAND ${tests} --isa=${tier} --test-suite=slow)
endforeach()
if(avx2 IN_LIST tiers) # These two add only kernels for low precision.
    primlet_test(low_precision.avx2_vnni COMMAND ${tests} --isa=avx2_vnni --test-suite=low_precision ${thinning})
    primlet_test(convolution.avx2_vnni COMMAND ${tests} --isa=avx2_vnni --test-suite=convolution --quick)
    if(PRIMLET_SHARED)
        add_subdirectory(matmul/amx_emulator)
    endif()
    foreach(suite low_precision attention convolution experts)
        set(on_amx ${tests} --isa=avx512_amx --test-suite=${suite} ${thinning})
        primlet_test(${suite}.avx512_amx COMMAND ${on_amx})
        if(PRIMLET_SHARED)
            primlet_test(${suite}.amx_emulator
                COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/amx_emulator ${on_amx})
        endif()
    endforeach()
endif()
if(PRIMLET_ARCHITECTURE STREQUAL arm) # So do these, and the last also converts to bf16.
    foreach(tier neon_dotprod neon_i8mm neon_bf16)
        foreach(suite low_precision convolution)
            primlet_test(${suite}.${tier} COMMAND ${tests} --isa=${tier} --test-suite=${suite} ${thinning})
        endforeach()
    endforeach()
    primlet_test(conversion.neon_bf16 COMMAND ${tests} --isa=neon_bf16 --test-suite=conversion ${thinning})
endif()
primlet_test(api COMMAND ${tests} --test-suite=api)
primlet_test(manual COMMAND ${tests} --test-suite=manual)
primlet_test(guest COMMAND ${tests} --test-suite=guest)
primlet_test(internal COMMAND $<TARGET_FILE:primlet-internal-tests> ${thinning})
primlet_test(perf COMMAND ${perf_tests} --test-suite=perf)
include(tunings.cmake)
add_subdirectory(fuzz)
function(engine_test name program)
    cmake_parse_arguments(PARSE_ARGV 2 engine "" "LABEL;SCRIPT" "ENVIRONMENT;ARGUMENTS")
    primlet_test(${name} LABEL "${engine_LABEL}"
        NEEDS [["${PRIMLET_TEST_PYTHON:-python3}" -c 'import jinja2, ml_dtypes, safetensors, transformers']]
        REASON "PRIMLET_TEST_PYTHON lacks tests/engine/requirements.txt"
        COMMAND ${CMAKE_COMMAND} -E env PRIMLET_ENGINE=${program} ${engine_ENVIRONMENT}
            sh -c [["${PRIMLET_TEST_PYTHON:-python3}" "$0" "$@"]] ${CMAKE_CURRENT_SOURCE_DIR}/engine/${engine_SCRIPT}
            ${engine_ARGUMENTS})
endfunction()
if(PRIMLET_SANITIZE)
    engine_test(engine $<TARGET_FILE:primlet-engine> SCRIPT test_engine.py ENVIRONMENT PRIMLET_SANITIZED=1)
    return()
endif()

primlet_test(soak LABEL full COMMAND ${tests} --test-suite=soak)
if(PRIMLET_SHARED)
    primlet_test(abi NEEDS "command -v clang-19" REASON "clang-19, which reads the header, is not installed"
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/hardening/abi.py clang-19 $<TARGET_FILE:primlet>)
endif()
primlet_test(amx_refused NEEDS "grep -q amx_tile /proc/cpuinfo" REASON "this processor lacks AMX"
    COMMAND ${tests} --test-suite=amx_refused)
primlet_test(perf.benchmark NEEDS "command -v python3" REASON "python3 is not installed"
    COMMAND ${CMAKE_COMMAND} -E env PRIMLET_PERF=$<TARGET_FILE:primlet-perf>
        python3 ${CMAKE_CURRENT_SOURCE_DIR}/perf/test_benchmark.py)
primlet_test(perf.suites LABEL full COMMAND ${perf_tests} --test-suite=slow)
primlet_sweep(perf.benchdnn NEEDS "test -d '${PRIMLET_BENCHDNN_INPUTS}'" REASON "PRIMLET_BENCHDNN_INPUTS is not a folder"
    COMMAND ${perf_tests} --test-suite=benchdnn)
primlet_test(perf.terminal NEEDS "test -c /dev/pts/ptmx" REASON "/dev/pts is not mounted"
    COMMAND ${perf_tests} --test-suite=terminal)
primlet_test(perf.onednn NEEDS "'$<TARGET_FILE:primlet-perf>' --peer=onednn --version" REASON "CMake found no oneDNN 3"
    COMMAND ${perf_tests} --test-suite=onednn)
primlet_test(perf.pytorch LABEL full NEEDS [["${PRIMLET_PERF_PYTHON:-python3}" -c 'import torch']]
    REASON "PRIMLET_PERF_PYTHON has no PyTorch" COMMAND ${perf_tests} --test-suite=pytorch)

if(avx2 IN_LIST tiers)
    set(old_processors Nehalem Haswell)
    set(their_tiers baseline avx2)
    foreach(processor tier IN ZIP_LISTS old_processors their_tiers)
        foreach(suite IN LISTS kernel_suites ITEMS api)
            set(label "")
            if(processor STREQUAL Haswell AND NOT suite STREQUAL api) # qemu's FMA is slow, and these take minutes.
                set(label LABEL full)
            endif()
            primlet_test(qemu.${processor}.${suite} ${label}
                NEEDS "command -v qemu-x86_64" REASON "qemu-x86_64 is not installed"
                COMMAND qemu-x86_64 -cpu ${processor} ${tests} --emulated=${tier} --test-suite=${suite}
                    --source-file-exclude=*matmul/same_bits.cpp) # It takes minutes, and reaches no other kernel.
        endforeach()
    endforeach()
endif()

set(gpu_suites attention norm gather scatter top_k masked_select eltwise rope quantize blocks reduction softmax conversion float_matmul gpu_matmul
    low_precision gpu_weights experts gpu)
foreach(backend cuda rocm)
    set(suites ${gpu_suites} gpu_hardware gpu_large)
    if(backend STREQUAL cuda)
        list(APPEND suites cuda_matmul)
    endif()
    foreach(suite IN LISTS suites)
        primlet_test(${backend}.${suite} LABEL gpu COMMAND ${tests} --engine=${backend} --test-suite=${suite})
    endforeach()
endforeach()
primlet_test(cuda.tiles LABEL gpu
    COMMAND ${CMAKE_COMMAND} -E env PRIMLET_VENDOR_GEMM=0 ${tests} --engine=cuda --test-suite=float_matmul,gpu_matmul)

find_package(Boost QUIET CONFIG COMPONENTS context)
if(Boost_FOUND AND PRIMLET_SHARED)
    add_subdirectory(gpu/emulator)
    set(emulated ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator)
    set(devices rocm:0 rocm:1)
    set(their_lanes 64 32)
    foreach(device lanes IN ZIP_LISTS devices their_lanes)
        foreach(suite IN LISTS gpu_suites)
            primlet_sweep(emulator${lanes}.${suite} COMMAND ${emulated} ${tests} --engine=${device} --test-suite=${suite})
        endforeach()
    endforeach()
    primlet_test(emulator.loader
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/gpu/loader.sh $<TARGET_FILE:example-gpu> ${PROJECT_BINARY_DIR}/emulator)
    primlet_test(emulator.perf COMMAND ${emulated} ${perf_tests} --test-suite=emulator)
else()
    primlet_test(emulator NEEDS false REASON "the GPU emulator needs Boost.Context and a shared library" COMMAND false)
endif()

if(PRIMLET_INSTALL AND PRIMLET_SHARED)
    foreach(kind installed static)
        primlet_test(package.${kind} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check.sh ${kind} ${PROJECT_BINARY_DIR})
    endforeach()
    set(installed_engine ${PROJECT_BINARY_DIR}/package-installed/engine/primlet-engine)
    engine_test(engine ${installed_engine} SCRIPT test_engine.py)
    set(engine_tests engine)
    foreach(device lanes IN ZIP_LISTS devices their_lanes) # Without the emulator, there are none.
        set(on_gpu ${installed_engine} SCRIPT on_gpu.py ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/emulator)
        engine_test(engine.emulator${lanes} ${on_gpu} ARGUMENTS ${device} Quick)
        engine_test(engine.emulator${lanes}.long ${on_gpu} LABEL full ARGUMENTS ${device} Long)
        list(APPEND engine_tests engine.emulator${lanes} engine.emulator${lanes}.long)
    endforeach()
    set_tests_properties(package.installed PROPERTIES FIXTURES_SETUP installed_engine)
    set_tests_properties(${engine_tests} PROPERTIES FIXTURES_REQUIRED installed_engine)
endif()
