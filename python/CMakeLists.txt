find_package(Python 3.10 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module NumPy)
primlet_require(Python_Development.Module_FOUND "Python's headers" python3-dev)
primlet_require(Python_NumPy_FOUND "NumPy 2 in ${Python_EXECUTABLE}" "it with pip")
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS NOMINSIZE
    src/arrays.cpp
    src/call.cpp
    src/description.cpp
    src/fingerprint.cpp
    src/functions.cpp
    src/lease.cpp
    src/module.cpp
    src/names.cpp
    src/numpy.cpp
    src/packed.cpp
    src/primitive_cache.cpp
    src/program.cpp
    src/streams.cpp
    src/torch.cpp
    src/torch_pool.cpp)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # Not ours to lint.
primlet_compile_options(_core)
target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>) # It sees some in nanobind.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # GCC would clear each view with `rep stos`, whose start takes a twentieth of a small call.
    target_compile_options(_core PRIVATE -mstringop-strategy=unrolled_loop)
endif()
target_link_libraries(_core PRIVATE primlet::primlet Python::NumPy ${CMAKE_DL_LIBS})
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
install(TARGETS _core LIBRARY DESTINATION .)

# A wheel has no symbolic links, so each versioned name would be a whole copy.
set_property(TARGET primlet PROPERTY VERSION)
set_property(TARGET primlet PROPERTY SOVERSION)
