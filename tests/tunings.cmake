# Runs the kernels' suites under each row of the table of tunings, so that every processor's branches run on every
# machine. The caches are capped so low that small tensors take the paths that prefetch and that bypass the cache.
set(tuning_table ${PROJECT_SOURCE_DIR}/src/cpu/runtime/tuning.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tuning_table})
file(STRINGS ${tuning_table} tunings REGEX "\\.name = ")
list(TRANSFORM tunings REPLACE ".*\\.name = \"([a-z0-9_]+)\".*" "\\1")
list(JOIN kernel_suites , swept_suites)

foreach(tuning IN LISTS tunings)
    set(settings PRIMLET_TUNING=${tuning} PRIMLET_MAX_L2_BYTES=32768 PRIMLET_MAX_L3_BYTES=131072)
    # These processors have narrower vectors, and so take other branches of the kernels.
    if(tuning STREQUAL zen2 AND avx2 IN_LIST tiers)
        list(APPEND settings PRIMLET_MAX_ISA=avx2)
    elseif(tuning STREQUAL arm AND avx2 IN_LIST tiers)
        list(APPEND settings PRIMLET_MAX_ISA=baseline)
    endif()
    set(command ${CMAKE_COMMAND} -E env ${settings} ${tests} --test-suite=${swept_suites})
    if(PRIMLET_SANITIZE AND NOT tuning STREQUAL intel) # Each row takes a minute there.
        primlet_test(tuning.${tuning} LABEL full_sanitize COMMAND ${command} --quick)
    else()
        primlet_sweep(tuning.${tuning} COMMAND ${command})
    endif()
endforeach()
