# Compiles primlet's backend into llama.cpp. Name this file, where it is installed, in that build's
# CMAKE_PROJECT_INCLUDE. See docs/llama-cpp.md.
include_guard(GLOBAL)
if(CMAKE_VERSION VERSION_LESS 3.22)
    message(FATAL_ERROR "primlet's ggml backend needs CMake 3.22.")
endif()
cmake_policy(PUSH) # project() gives this file no scope of its own, and the host's policies must stay.
cmake_policy(VERSION 3.22)

function(primlet_refuse_host reason)
    message(FATAL_ERROR "primlet's ggml backend ${reason}")
endfunction()

# ggml's interface also changes within a version, so this looks for the newest parts that the backend uses.
function(primlet_check_ggml sources)
    file(READ ${sources}/ggml-backend-impl.h interface)
    file(READ ${sources}/../include/ggml.h operations)
    string(REGEX MATCH "define GGML_BACKEND_API_VERSION +([0-9]+)" found "${interface}")
    set(version "${CMAKE_MATCH_1}")
    set(advice "Use the llama.cpp of llama-cpp-python 0.3.38, or build without primlet.")
    if(NOT version EQUAL 3)
        primlet_refuse_host("needs version 3 of ggml's backend interface, and this ggml has '${version}'. ${advice}")
    endif()
    foreach(name add_alloc_dep ggml_prec_get_src GGML_TENSOR_FLAG_COMPUTE)
        if(NOT interface MATCHES ${name} AND NOT operations MATCHES ${name})
            primlet_refuse_host("needs ${name}, which this ggml lacks. ${advice}")
        endif()
    endforeach()
endfunction()

# GCC 12's intrinsic claims to read only 8 bytes of an AMX configuration, so the stores of the rest are dropped, and
# ggml's own AMX kernels then trap. Those still run the types that primlet declines.
function(primlet_mend_amx sources)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14)
        set_property(SOURCE ${sources}/ggml-cpu/amx/mmq.cpp TARGET_DIRECTORY ggml-cpu APPEND
            PROPERTY COMPILE_OPTIONS -fno-dse -fno-tree-dse)
    endif()
endfunction()

function(primlet_add_ggml_backend)
    if(NOT TARGET llama OR NOT TARGET ggml-base)
        primlet_refuse_host("belongs in a build of llama.cpp with its own ggml, and ${PROJECT_NAME} is none.")
    endif()
    get_target_property(ggml_sources ggml-base SOURCE_DIR)
    primlet_check_ggml(${ggml_sources})
    if(GGML_BACKEND_DL OR NOT TARGET ggml-cpu)
        primlet_refuse_host("needs ggml's CPU backend built in: set GGML_CPU=ON and GGML_BACKEND_DL=OFF.")
    endif()
    if(NOT GGML_OPENMP_ENABLED)
        primlet_refuse_host("runs on ggml's OpenMP threads: install your compiler's OpenMP, and set GGML_OPENMP=ON.")
    endif()

    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    find_package(primlet CONFIG REQUIRED HINTS ${here}/..)
    find_package(OpenMP REQUIRED COMPONENTS CXX)
    # These are named, since an older installation may have left others here.
    set(sources attention buffer device experts graph mapped_pages norm products settings tensors threads weights)
    list(TRANSFORM sources REPLACE .+ ${here}/\\0.cpp)
    add_library(primlet-ggml OBJECT ${sources})
    set_target_properties(primlet-ggml PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
    target_compile_options(primlet-ggml PRIVATE -Wall -Wextra)
    target_include_directories(primlet-ggml SYSTEM PRIVATE ${ggml_sources} ${ggml_sources}/../include)
    target_link_libraries(primlet-ggml PRIVATE ggml primlet::primlet OpenMP::OpenMP_CXX)

    # LINK_ONLY keeps C++20 and OpenMP away from llama.cpp's own sources.
    target_sources(llama PRIVATE $<TARGET_OBJECTS:primlet-ggml>)
    target_link_libraries(llama PRIVATE primlet-ggml-dependencies)
    add_library(primlet-ggml-dependencies INTERFACE)
    target_link_libraries(primlet-ggml-dependencies INTERFACE $<LINK_ONLY:primlet::primlet> $<LINK_ONLY:OpenMP::OpenMP_CXX>)
    set_target_properties(llama PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    # Nothing calls the backend by name, so a program would not otherwise take it from a static llama.
    target_link_options(llama INTERFACE LINKER:--undefined=primlet_ggml_is_registered)
    primlet_mend_amx(${ggml_sources})
    message(STATUS "Including primlet's backend")
endfunction()

# The host's targets exist only once it has been read to its end.
cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL primlet_add_ggml_backend)
cmake_policy(POP)
