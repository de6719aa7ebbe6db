# Programs that host the library. What a process has done cannot be undone, so each suite gets a process of its own.
include_directories(..)

add_test_program(primlet-tbb-host LIBRARIES primlet::primlet TBB::tbb SOURCES tbb.cpp)
foreach(suite fork limit)
    primlet_test(host.tbb.${suite} COUNTS_THREADS COMMAND $<TARGET_FILE:primlet-tbb-host> --test-suite=${suite})
endforeach()
foreach(suite fork_beside_creation bound_later narrow_streams)
    primlet_test(host.tbb.${suite} COMMAND $<TARGET_FILE:primlet-tbb-host> --test-suite=${suite})
endforeach()

find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
    add_test_program(primlet-openmp-host LIBRARIES primlet::primlet OpenMP::OpenMP_CXX SOURCES openmp.cpp)
    target_include_directories(primlet-openmp-host PRIVATE ${PROJECT_BINARY_DIR}/tests/manual)
    set(openmp_host $<TARGET_FILE:primlet-openmp-host>)
    primlet_test(host.openmp COUNTS_THREADS COMMAND ${openmp_host} --test-suite=executor)
    primlet_test(host.openmp.bound COMMAND ${CMAKE_COMMAND} -E env OMP_PROC_BIND=close ${openmp_host} --test-suite=bound)
else()
    primlet_test(host.openmp NEEDS false REASON "CMake found no OpenMP" COMMAND false)
endif()

add_executable(primlet-exiting-host exit.cpp)
primlet_compile_options(primlet-exiting-host)
target_link_libraries(primlet-exiting-host PRIVATE primlet::primlet Threads::Threads)
primlet_test(host.exit COMMAND $<TARGET_FILE:primlet-exiting-host>)

if(PRIMLET_SHARED)
    add_executable(primlet-loading-host late_load.cpp)
    primlet_compile_options(primlet-loading-host)
    target_include_directories(primlet-loading-host PRIVATE ${PROJECT_SOURCE_DIR}/include)
    target_link_libraries(primlet-loading-host PRIVATE ${CMAKE_DL_LIBS})
    primlet_test(host.late_load COMMAND $<TARGET_FILE:primlet-loading-host> $<TARGET_FILE:primlet>)

    # A function's static is made under a lock that a fork can inherit, and a thread_local dies before exit handlers.
    primlet_test(host.statics COMMAND sh -c [[symbols=$("$0" -D -u "$1") && ! echo "$symbols" | grep -E 'cxa_(guard|thread_atexit)']]
        ${CMAKE_NM} $<TARGET_FILE:primlet>)
endif()
