# The real kernels as plain C++, in a folder with a copy of the library. LD_LIBRARY_PATH picks that folder.
get_target_property(kernels primlet_gpu PRIMLET_KERNELS)
list(TRANSFORM kernels PREPEND ${PROJECT_SOURCE_DIR}/src/gpu/)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
primlet_add_module(primlet-emulator blocks.cpp runtime.cpp tensor_cores.cpp ${kernels})
set_target_properties(primlet-emulator PROPERTIES
    OUTPUT_NAME primlet-rocm LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/emulator)
target_compile_definitions(primlet-emulator PRIVATE PRIMLET_GPU_PLATFORM="${CMAKE_CURRENT_SOURCE_DIR}/platform.hpp")
# A misaligned vector faults on a GPU, so it does here.
target_compile_options(primlet-emulator PRIVATE
    -O1 -fno-strict-aliasing -fsanitize=alignment -fsanitize-undefined-trap-on-error)
# These two take most of a test's time, and little of the build's.
set_source_files_properties(blocks.cpp tensor_cores.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(primlet-emulator PRIVATE Boost::context)

add_custom_target(primlet-emulator-library ALL DEPENDS primlet primlet-emulator
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_SONAME_FILE:primlet> $<TARGET_FILE_DIR:primlet-emulator>)
