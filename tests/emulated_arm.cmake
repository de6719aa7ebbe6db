# The tests of a cross build for aarch64, under qemu. Each processor there makes the library choose another tier, and
# faults on any instruction beyond it.
set(processors cortex-a53 neoverse-n1 max)
set(their_tiers baseline neon_dotprod neon_bf16)
foreach(processor tier IN ZIP_LISTS processors their_tiers)
    foreach(suite IN LISTS kernel_suites ITEMS api)
        primlet_test(${processor}.${suite}
            COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu ${processor} ${tests} --emulated=${tier} --test-suite=${suite})
    endforeach()
endforeach()
