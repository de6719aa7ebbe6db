# The tests of a cross build for aarch64, under qemu. Each of its processors makes the library choose another tier, and
# faults on any instruction beyond that tier.
function(emulated_test processor name)
    primlet_test(${processor}.${name} COMMAND ${CMAKE_COMMAND} -E env QEMU_CPU=${processor} ${ARGN})
endfunction()

set(processors cortex-a53 neoverse-n1 max)
set(their_tiers baseline neon_dotprod neon_bf16)
set(suites_with_own_kernels . low_precision|convolution low_precision|conversion|convolution)
foreach(processor tier own_kernels IN ZIP_LISTS processors their_tiers suites_with_own_kernels)
    foreach(suite IN LISTS kernel_suites)
        set(command ${tests} --emulated=${tier} --test-suite=${suite})
        if(suite MATCHES ${own_kernels})
            emulated_test(${processor} ${suite} ${command} --quick)
        else()
            emulated_test(${processor} ${suite} ${command} --source-file-exclude=*matmul/same_bits.cpp)
        endif()
    endforeach()
    emulated_test(${processor} api ${tests} --emulated=${tier} --test-suite=api,manual)
    emulated_test(${processor} perf
        $<TARGET_FILE:primlet-perf> --matmul --mode=CP --max-ms-per-prb=10 --dt=f32,bf16,s8:s8:s32 24x64:64x32)
endforeach()

emulated_test(max low_precision.neon_i8mm ${tests} --isa=neon_i8mm --emulated=neon_i8mm --test-suite=low_precision)
emulated_test(max internal $<TARGET_FILE:primlet-internal-tests> --quick)
emulated_test(cortex-a53 sharing ${tests} --test-suite=sharing --quick)
# These two count the process's threads, and qemu adds one.
emulated_test(cortex-a53 guest ${tests} --test-suite=guest
    "--test-case-exclude=loading the library*,the affinity mask*")

set_target_properties(primlet-perf-tests PROPERTIES EXCLUDE_FROM_ALL ON) # They start the tool without qemu.
